package action

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

var (
	// ErrNotFound means that the store answered, and holds no such release or
	// revision. A look-up that failed never gives it.
	ErrNotFound = storage.ErrNotFound
	// ErrExists means that Install was given a name that is in use.
	ErrExists = errors.New("the name is in use")
	// ErrNoNamespace means that the release's namespace does not exist.
	ErrNoNamespace = storage.ErrNoNamespace
	// ErrInvalidOptions means that an argument or option makes no sense.
	ErrInvalidOptions = errors.New("invalid options")
	// ErrStalePlan means that the release or its objects changed after the plan
	// was made. Nothing was written: plan again.
	ErrStalePlan = errors.New("the plan is stale")
	// ErrBadPlan means that a saved plan is damaged, or of a newer format.
	ErrBadPlan = errors.New("cannot read the saved plan")
	// ErrOvertaken means that Helm, which knows no lock, rolled back or
	// uninstalled the release during the operation.
	ErrOvertaken = errors.New("another tool changed the release's history during the operation")
)

func notFound(key release.Key) error { return fmt.Errorf("release %s: %w", key, ErrNotFound) }

// PreflightError lists all that stands in a plan's way. Use [errors.As] to
// find the problems in it: [*apply.ConflictError], [*apply.RefusedError],
// [*apply.UnknownKindError], [*OwnershipError] and [*PermissionError], each
// inside an [*ObjectError] where its source is known.
type PreflightError struct {
	Problems []error
}

func (e *PreflightError) Error() string {
	if len(e.Problems) == 1 {
		return e.Problems[0].Error()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d problems:", len(e.Problems))
	for _, p := range e.Problems {
		b.WriteString("\n- " + strings.ReplaceAll(p.Error(), "\n", "\n  "))
	}
	return b.String()
}

func (e *PreflightError) Unwrap() []error { return e.Problems }

// ObjectError ties a failure to the source of the object that met it.
type ObjectError struct {
	Object apply.Ref
	// Source is the template or file that the object came from.
	Source string
	// Fields trace the refused fields to their template lines and values.
	Fields []*render.Explanation
	Err    error
}

func (e *ObjectError) Error() string {
	text := e.Err.Error()
	if e.Source != "" {
		text = e.Source + ": " + text
	}
	for _, f := range e.Fields {
		text += "\n" + strings.TrimRight(f.String(), "\n")
	}
	return text
}

func (e *ObjectError) Unwrap() error { return e.Err }

// OwnershipError reports an object that exists and is not the release's.
// [ApplyOptions.Adopt] takes it over.
type OwnershipError struct {
	Object apply.Ref
	// Owner is the release that has it, or zero if none does.
	Owner release.Key
}

func (e *OwnershipError) Error() string {
	if e.Owner == (release.Key{}) {
		return fmt.Sprintf("%s already exists and belongs to no release; adopt it to take ownership", e.Object)
	}
	return fmt.Sprintf("%s belongs to the release %s; adopt it to take ownership", e.Object, e.Owner)
}

// PermissionError lists the rights that an operation needs and the user lacks.
type PermissionError struct {
	Missing []Permission
}

// Permission is the right to use one verb on one resource.
type Permission struct {
	Verb, Group, Resource, Namespace string
}

func (p Permission) String() string {
	text := p.Verb + " " + strings.TrimSuffix(p.Resource+"."+p.Group, ".")
	if p.Namespace != "" {
		text += " in " + p.Namespace
	}
	return text
}

func (e *PermissionError) Error() string {
	names := make([]string, len(e.Missing))
	for i, p := range e.Missing {
		names[i] = p.String()
	}
	return "forbidden: the user may not " + strings.Join(names, ", ")
}

// Unwrap lets apimachinery's IsForbidden recognise the error, as it does a
// refusal by the server itself.
func (e *PermissionError) Unwrap() error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: e.Error()}}
}

// HookError reports a hook that failed.
type HookError struct {
	Event  string
	Object apply.Ref
	Source string
	// Logs are the last lines of the hook's containers, where they could be read.
	Logs []apply.Log
	Err  error
}

func (e *HookError) Error() string {
	text := fmt.Sprintf("%s hook %s (%s) failed: %v", e.Event, e.Object, e.Source, e.Err)
	for _, l := range e.Logs {
		if lines := strings.TrimSpace(l.Text); lines != "" && !strings.Contains(text, lines) {
			text += fmt.Sprintf("\nlog of %s, container %s:\n  %s", l.Pod, l.Container, strings.ReplaceAll(lines, "\n", "\n  "))
		}
	}
	return text
}

func (e *HookError) Unwrap() error { return e.Err }
