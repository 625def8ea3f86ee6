package action

import (
	"context"
	"errors"
	"slices"

	"github.com/fairlead-sdk/fairlead/apply"
)

// tracedFields bounds the refused fields of one run that are traced to their
// templates, since each costs a render.
const tracedFields = 10

// preflight finds all that would stop the work, before any of it is done.
func (w *work) preflight(ctx context.Context) error {
	if !w.idle() && !w.apply.NoPreflight {
		// The rights that are needed depend on which hooks tryHooks finds in the cluster.
		if err := w.tryHooks(ctx); err != nil {
			return err
		}
		missing, err := w.checkPermissions(ctx)
		if err != nil {
			return err
		}
		if missing != nil {
			w.problems = append(w.problems, missing)
		}
		if err := w.tryDeletions(ctx); err != nil {
			return err
		}
		for _, hook := range slices.Concat(w.pre, w.post) {
			if hook.refusal != nil && w.cure(&hook.step, hook.refusal) == nil {
				w.problems = append(w.problems, w.sourced(ctx, &hook.step, hook.refusal))
			}
		}
	}
	w.judge(ctx)
	return nil
}

// judge sorts the steps' refusals into the deferred and the problems.
func (w *work) judge(ctx context.Context) {
	var conflicts []apply.Conflict
	for _, s := range slices.Concat(w.sharedSteps(), w.steps) {
		var conflict *apply.ConflictError
		var foreign *OwnershipError
		switch {
		case s.refusal == nil || s.stored != nil:
		case w.undoing && errors.As(s.refusal, &foreign):
			s.change.Action, s.refusal, s.skipped = apply.Unchanged, nil, "it is no longer this release's"
		case errors.As(s.refusal, &conflict):
			conflicts = append(conflicts, conflict.Conflicts...)
		case reasonOf(s.refusal) == apply.ReasonNamespaceMissing && w.namespace != nil && w.namespace.change == nil:
			// Reported once, for the release.
		case reasonOf(s.refusal) == apply.ReasonForbidden && w.listsAsMissing(s):
		default:
			if c := w.cure(s, s.refusal); c != nil {
				s.deferred = c.reason
			} else {
				w.problems = append(w.problems, w.sourced(ctx, s, s.refusal))
			}
		}
		if s.skipped != "" {
			w.warnf("%s is left as it is: %s", s.ref, s.skipped)
		}
		if s.change != nil {
			for _, warning := range s.change.Warnings {
				w.warnf("%s: %s", s.ref, warning)
			}
		}
	}
	if len(conflicts) > 0 {
		w.problems = append(w.problems, &apply.ConflictError{Conflicts: conflicts})
	}
}

// reasonOf classifies a refusal, and is empty for any other error.
func reasonOf(err error) apply.Reason {
	var refused *apply.RefusedError
	switch {
	case errors.As(err, &refused):
		return refused.Reason
	case errors.As(err, new(*apply.UnknownKindError)):
		return apply.ReasonUnknownKind
	}
	return ""
}

// sourced ties an error to the template lines and values behind the object.
func (w *work) sourced(ctx context.Context, s *step, err error) error {
	out := &ObjectError{Object: s.ref, Source: s.from.Source, Err: err}
	if w.rendered == nil || s.from.Unstructured == nil {
		return out
	}
	var fields []string
	if refused := new(*apply.RefusedError); errors.As(err, refused) {
		for _, cause := range (*refused).Causes {
			fields = append(fields, cause.Field)
		}
	}
	if reasonOf(err) == apply.ReasonUnknownKind {
		fields = append(fields, "apiVersion")
	}
	for _, field := range slices.Compact(fields) {
		if field == "" || w.traced.Add(1) > tracedFields {
			continue
		}
		// A field that cannot be traced only makes the message shorter.
		if explanation, err := w.rendered.Explain(ctx, s.from, field); err == nil {
			out.Fields = append(out.Fields, explanation)
		}
	}
	return out
}
