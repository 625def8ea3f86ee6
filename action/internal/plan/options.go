package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/apply"
)

// Options are all the choices that the planner and the executor know of. A
// saved plan holds this struct as it is, so an option that has an effect is
// saved too. Package action documents them.
type Options struct {
	Method      apply.Method `json:"method,omitempty"`
	Adopt       bool         `json:"adopt,omitempty"`
	Recreate    bool         `json:"recreate,omitempty"`
	Always      bool         `json:"always,omitempty"`
	NoPreflight bool         `json:"noPreflight,omitempty"`
	// OnConflict is saved as the answers that it gave.
	OnConflict func(apply.Conflict) apply.Resolution `json:"-"`

	AdoptOnly    []apply.Selector   `json:"adoptOnly,omitempty"`
	RecreateOnly []apply.Selector   `json:"recreateOnly,omitempty"`
	Ignore       []apply.IgnoreRule `json:"ignore,omitempty"`

	ForceReplace     bool             `json:"forceReplace,omitempty"`
	ForceReplaceOnly []apply.Selector `json:"forceReplaceOnly,omitempty"`

	// Explain changes only what a plan says.
	Explain bool `json:"-"`

	Wait           string           `json:"wait,omitempty"`
	Timeout        time.Duration    `json:"timeoutNanoseconds,omitempty"`
	NoHooks        bool             `json:"noHooks,omitempty"`
	OnFailure      string           `json:"onFailure,omitempty"`
	MaxHistory     int              `json:"maxHistory,omitempty"`
	TakeOver       bool             `json:"takeOver,omitempty"`
	Description    string           `json:"description,omitempty"`
	DeleteContents bool             `json:"deleteContents,omitempty"`
	Keep           []apply.Selector `json:"keep,omitempty"`

	Readiness  apply.ReadinessPolicy `json:"readiness,omitzero"`
	StreamLogs bool                  `json:"streamLogs,omitempty"`

	CRDs            string `json:"crds,omitempty"`
	CreateNamespace bool   `json:"createNamespace,omitempty"`

	KeepHistory bool   `json:"keepHistory,omitempty"`
	Cascade     string `json:"cascade,omitempty"`
	DeleteHooks bool   `json:"deleteHooks,omitempty"`
}

// The values of the options, beside the empty default.
const (
	WaitReady       = "ready"
	WaitJobs        = "jobs"
	WaitOrdered     = "ordered"
	WaitOrderedJobs = "ordered-jobs"

	CleanUpOnFailure  = "clean-up"
	RollBackOnFailure = "roll-back"

	CreateCRDs = "create"
	ForceCRDs  = "force"
	SkipCRDs   = "skip"

	CascadeForeground = "foreground"
	CascadeOrphan     = "orphan"
)

// ErrInvalidOptions is documented in package action.
var ErrInvalidOptions = errors.New("invalid options")

// Validate refuses a value that means nothing.
func (o Options) Validate() error {
	if o.Timeout < 0 {
		return fmt.Errorf("%w: the timeout %v is negative", ErrInvalidOptions, o.Timeout)
	}
	if err := o.Readiness.Validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidOptions, err)
	}
	for _, rule := range o.Ignore {
		if err := rule.Validate(); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidOptions, err)
		}
	}
	for _, selector := range slices.Concat(o.AdoptOnly, o.RecreateOnly, o.ForceReplaceOnly, o.Keep) {
		if err := selector.Validate(); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidOptions, err)
		}
	}
	return cmp.Or(
		OneOf("wait policy", o.Wait, WaitReady, WaitJobs, WaitOrdered, WaitOrderedJobs),
		OneOf("failure policy", o.OnFailure, CleanUpOnFailure, RollBackOnFailure),
		OneOf("method", o.Method, apply.ServerSide, apply.ClientSide),
		OneOf("CRD policy", o.CRDs, CreateCRDs, ForceCRDs, SkipCRDs),
		OneOf("cascade", o.Cascade, CascadeForeground, CascadeOrphan))
}

// OneOf refuses a value that is neither empty nor allowed.
func OneOf[T ~string](what string, got T, allowed ...T) error {
	if got == "" || slices.Contains(allowed, got) {
		return nil
	}
	return fmt.Errorf("%w: the %s %q is not one of %q", ErrInvalidOptions, what, got, allowed)
}

// Adopts reports whether an object may be taken over.
func (o Options) Adopts(object apply.Ref) bool { return apply.Chosen(object, o.Adopt, o.AdoptOnly) }

// WaitLimit returns the timeout of each wait.
func (o Options) WaitLimit() time.Duration { return cmp.Or(o.Timeout, 5*time.Minute) }

// HistoryLimit returns the number of revisions to keep, or less than 0 for all.
func (o Options) HistoryLimit() int { return cmp.Or(o.MaxHistory, 10) }

// Waits reports whether the run waits for its objects.
func (o Options) Waits() bool { return o.Wait != "" || o.OnFailure == RollBackOnFailure }

// WithoutWaiting returns the options without those that make the run wait for its objects.
func (o Options) WithoutWaiting() Options {
	o.Wait, o.OnFailure = "", ""
	return o
}

// WaitsForJobs reports whether all Jobs must complete.
func (o Options) WaitsForJobs() bool { return o.Wait == WaitJobs || o.Wait == WaitOrderedJobs }

// Ordered reports whether objects are written in the order that they ask for.
func (o Options) Ordered() bool { return o.Wait == WaitOrdered || o.Wait == WaitOrderedJobs }
