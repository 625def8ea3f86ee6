package action

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/planfile"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

var (
	// ErrNotFound means that the store answered, and holds no such release or
	// revision. It is never returned for a request that failed.
	ErrNotFound = storage.ErrNotFound
	// ErrExists means that Install was given a name that is in use.
	ErrExists = errors.New("the name is in use")
	// ErrNoNamespace means that the release's namespace does not exist.
	ErrNoNamespace = storage.ErrNoNamespace
	// ErrInvalidOptions means that an argument or option is invalid.
	ErrInvalidOptions = plan.ErrInvalidOptions
	// ErrStalePlan means that the release or its objects changed after the plan
	// was made. Nothing was written: plan again.
	ErrStalePlan = errors.New("the plan is stale")
	// ErrOtherCluster means that a plan was made against another cluster.
	// Nothing was written.
	ErrOtherCluster = errors.New("the plan was made against another cluster")
	// ErrBadPlan means that a saved plan is damaged, or of a newer format.
	ErrBadPlan = planfile.ErrBad
	// ErrOvertaken means that Helm, which does not take the lock, rolled back or
	// uninstalled the release during the operation.
	ErrOvertaken = history.ErrOvertaken
)

// PreflightError lists every problem that prevents a plan from being executed.
// Use [errors.As] to find the problems in it: [*apply.ConflictError],
// [*apply.RefusedError], [*apply.UnknownKindError], [*OwnershipError] and
// [*PermissionError], each inside an [*ObjectError] where its source is known.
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

// ObjectError adds to an error the template or file that the failing object came from.
type ObjectError struct {
	Object apply.Ref
	// Source is the template or file that the object came from.
	Source string
	// Fields trace the refused fields to their template lines and values.
	Fields []*render.Explanation
	Err    error
}

func (e *ObjectError) Error() string { return (*plan.Problem)(e).Error() }

func (e *ObjectError) Unwrap() error { return e.Err }

// OwnershipError reports an object that exists and does not belong to the
// release. Set [ApplyOptions.Adopt] to take ownership of it.
type OwnershipError struct {
	Object apply.Ref
	// Owner is the release that owns the object, or zero if none does.
	Owner release.Key
}

func (e *OwnershipError) Error() string { return (*plan.OwnershipError)(e).Error() }

// PermissionError lists the permissions that an operation needs and the user lacks.
type PermissionError struct {
	Missing []Permission
}

// Permission is one RBAC verb on one resource.
type Permission struct {
	Verb, Group, Resource, Namespace string
}

func (p Permission) String() string { return plan.Permission(p).String() }

func (e *PermissionError) Error() string {
	missing := make(plan.MissingPermissions, len(e.Missing))
	for i, p := range e.Missing {
		missing[i] = plan.Permission(p)
	}
	return missing.Error()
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

func (e *HookError) Error() string { return (*plan.HookError)(e).Error() }

func (e *HookError) Unwrap() error { return e.Err }

// CycleError reports objects, or releases of a stack, that wait for one another.
type CycleError struct {
	// Path begins and ends with the same name. Each entry depends on the next.
	Path []string
}

func (e *CycleError) Error() string { return (&graph.CycleError[string]{Path: e.Path}).Error() }

// publicError replaces the errors of the planner and the executor by the
// documented types. They come bare, or joined.
//
//nolint:errorlint // a wrapped error keeps its wrapper, and holds none of them
func publicError(err error) error {
	switch e := err.(type) {
	case plan.Problems:
		return errors.Join(publicProblems(e)...)
	case *plan.Problem:
		if e.Object == (apply.Ref{}) {
			return publicError(e.Err)
		}
		return &ObjectError{Object: e.Object, Source: e.Source, Fields: e.Fields, Err: publicError(e.Err)}
	case *plan.HookError:
		return &HookError{Event: e.Event, Object: e.Object, Source: e.Source, Logs: e.Logs, Err: publicError(e.Err)}
	case *plan.OwnershipError:
		return (*OwnershipError)(e)
	case *graph.CycleError[apply.Ref]:
		cycle := &CycleError{}
		for _, ref := range e.Path {
			cycle.Path = append(cycle.Path, ref.String())
		}
		return cycle
	case plan.MissingPermissions:
		missing := &PermissionError{}
		for _, p := range e {
			missing.Missing = append(missing.Missing, Permission(p))
		}
		return missing
	case interface{ Unwrap() []error }:
		if errors.As(err, new(plan.Problems)) || errors.As(err, new(*plan.Problem)) || errors.As(err, new(*plan.HookError)) {
			var parts []error
			for _, part := range e.Unwrap() {
				parts = append(parts, publicError(part))
			}
			return errors.Join(parts...)
		}
	}
	return err
}

func publicProblems(problems []plan.Problem) []error {
	errs := make([]error, len(problems))
	for i := range problems {
		errs[i] = publicError(&problems[i])
	}
	return errs
}
