package planner

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
	"github.com/fairlead-sdk/fairlead/render"
)

// tracedFields bounds the refused fields of one run that are traced to their
// templates, since each costs a render.
const tracedFields = 10

// tracer ties refusals to the template lines and values behind them.
type tracer struct {
	rendered *render.Result // nil for a stored manifest

	mu     sync.Mutex
	traced map[tracedField]*render.Explanation
}

type tracedField struct {
	object apply.Ref
	path   string
}

func (t *tracer) problem(ctx context.Context, o *plan.Object, err error) plan.Problem {
	problem := plan.Problem{Object: o.Ref, Source: o.From.Source, Err: err}
	var fields []string
	if refused, ok := errors.AsType[*apply.RefusedError](err); ok {
		for _, cause := range refused.Causes {
			fields = append(fields, cause.Field)
		}
	}
	if plan.Reason(err) == preflight.UnknownKind {
		fields = append(fields, "apiVersion")
	}
	for _, field := range slices.Compact(fields) {
		if explanation := t.explain(ctx, o, field); explanation != nil {
			problem.Fields = append(problem.Fields, explanation)
		}
	}
	return problem
}

func (t *tracer) explain(ctx context.Context, o *plan.Object, path string) *render.Explanation {
	t.mu.Lock()
	defer t.mu.Unlock()
	field := tracedField{o.Ref, path}
	if explanation, known := t.traced[field]; known || t.rendered == nil || path == "" || len(t.traced) == tracedFields {
		return explanation
	}
	if t.traced == nil {
		t.traced = map[tracedField]*render.Explanation{}
	}
	t.traced[field], _ = t.rendered.Explain(ctx, o.From, path) // a field that cannot be traced only makes the message shorter
	return t.traced[field]
}
