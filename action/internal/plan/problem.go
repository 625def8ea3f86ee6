package plan

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// The errors of this file have twins in package action, which documents them.
// Their messages are written here, since a failed record holds them too.

// Problem is something that stands in a plan's way. Object is zero if it
// concerns no one object.
type Problem struct {
	Object apply.Ref
	Source string
	Fields []*render.Explanation
	Err    error
}

func (p *Problem) Error() string {
	text := p.Err.Error()
	if p.Source != "" {
		text = p.Source + ": " + text
	}
	for _, f := range p.Fields {
		text += "\n" + strings.TrimRight(f.String(), "\n")
	}
	return text
}

func (p *Problem) Unwrap() error { return p.Err }

// Problems are the final refusals of a run.
type Problems []Problem

func (problems Problems) Error() string {
	texts := make([]string, len(problems))
	for i := range problems {
		texts[i] = problems[i].Error()
	}
	return strings.Join(texts, "\n")
}

// OwnershipError reports an object that exists and is not the release's.
type OwnershipError struct {
	Object apply.Ref
	Owner  release.Key
}

func (e *OwnershipError) Error() string {
	if e.Owner == (release.Key{}) {
		return fmt.Sprintf("%s already exists and belongs to no release; the Adopt option takes ownership of it", e.Object)
	}
	return fmt.Sprintf("%s belongs to the release %s; the Adopt option takes ownership of it", e.Object, e.Owner)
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

// MissingPermissions lists what the user may not do.
type MissingPermissions []Permission

func (missing MissingPermissions) Error() string {
	names := make([]string, len(missing))
	for i, p := range missing {
		names[i] = p.String()
	}
	return "forbidden: the user may not " + strings.Join(names, ", ")
}

// HookError reports a hook that failed.
type HookError struct {
	Event  string
	Object apply.Ref
	Source string
	Logs   []apply.Log
	Err    error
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

// Reason returns who refused, as package preflight names it. It is empty for an
// error that is no refusal but a failure to ask.
func Reason(err error) string {
	if refused, ok := errors.AsType[*apply.RefusedError](err); ok {
		return string(refused.Reason)
	}
	switch {
	case errors.As(err, new(*apply.UnknownKindError)):
		return preflight.UnknownKind
	case errors.As(err, new(*apply.DiscoveryError)):
		return preflight.Unavailable
	case errors.As(err, new(*apply.ConflictError)), errors.As(err, new(*OwnershipError)):
		return preflight.Owned
	case apierrors.IsForbidden(err):
		return preflight.Forbidden
	}
	return ""
}
