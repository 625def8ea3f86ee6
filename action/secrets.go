package action

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/sensitive"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/release"
)

// secretsOf returns what must not show of an operation. They are collected when
// first needed, which a plan with nothing to say never does. planned may be nil.
func secretsOf(h *history.History, state *desired.State, planned *plan.Plan) func() *redact.Set {
	sources := sensitive.Sources{Records: append(h.Records(), state.Record)}
	if state.Rendered != nil {
		sources.Defaults = state.Rendered.Chart.Values
	}
	if planned != nil {
		for _, o := range planned.Objects {
			sources.Objects = append(sources.Objects, o.Desired, o.Live)
		}
		for _, hook := range planned.Hooks {
			sources.Objects = append(sources.Objects, hook.Desired, hook.Live)
		}
	}
	return sync.OnceValue(sources.Set)
}

// savedSecrets is secretsOf for a saved plan, which lacks the earlier records and
// lists what they would have hidden.
func savedSecrets(b planBody, changes []Change) func() *redact.Set {
	return sync.OnceValue(func() *redact.Set {
		sources := sensitive.Sources{Records: []*release.Release{b.Record}}
		for _, c := range changes {
			sources.Objects = append(sources.Objects, c.Live, c.Result)
		}
		set := sources.Set()
		for _, secret := range b.Hidden {
			set.Force(secret)
		}
		return set
	})
}

// hiddenIn returns the secrets that the plan's masks hide outside of Secrets.
func (p *Plan) hiddenIn(revealed *Plan) []string {
	if p.secrets().Empty() {
		return nil
	}
	changes := slices.Clone(revealed.Changes)
	for _, h := range revealed.Hooks {
		if h.Change != nil {
			changes = append(changes, *h.Change)
		}
	}
	var texts []string
	for _, c := range changes {
		for _, object := range []*unstructured.Unstructured{c.Live, c.Result} {
			if object != nil && c.Object.GroupKind() != kinds.Secret {
				texts = append(texts, redact.Scalars(object.Object)...)
			}
		}
	}
	return p.secrets().Found(texts...)
}
