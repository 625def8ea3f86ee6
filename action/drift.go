package action

import (
	"context"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/planner"
	"github.com/fairlead-sdk/fairlead/action/internal/sensitive"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
)

// DriftOptions configure [Client.Drift].
type DriftOptions struct {
	// Additions also lists what the live objects and their pods have beyond the
	// manifest. None of that is drift.
	Additions bool
	// ShowSecrets leaves the values of Secrets unmasked.
	ShowSecrets bool
}

// Drift is how the cluster differs from a release's deployed revision.
type Drift struct {
	Key      release.Key `json:"release"`
	Revision int         `json:"revision"`
	// Objects are those that have drifted.
	Objects   []DriftedObject `json:"objects"`
	Additions []Addition      `json:"additions,omitempty"`
	Warnings  []string        `json:"warnings,omitempty"`
}

// DriftedObject is one object that is not as deployed.
type DriftedObject struct {
	Object apply.Ref `json:"object"`
	Source string    `json:"source,omitempty"`
	// Missing is set if the object has been deleted. If it was a subchart's CRD that the
	// record does not store, its name is given as "Kind.group".
	Missing bool `json:"missing,omitempty"`
	// Extra is set if a failed attempt created the object.
	Extra  bool           `json:"extra,omitempty"`
	Fields []DriftedField `json:"fields,omitempty"`
}

// DriftedField is one field that is not as deployed. A nil value is an absent field.
type DriftedField struct {
	Path     merge.Path `json:"path"`
	Deployed any        `json:"deployed"`
	Live     any        `json:"live"`
	// By are the field's owners: who set it, and when they last wrote to the
	// object. The server does not record who removed a field.
	By []merge.Owner `json:"by,omitempty"`
}

// Empty reports whether nothing has drifted.
func (d *Drift) Empty() bool { return d == nil || len(d.Objects) == 0 }

// Drift compares the live objects with the deployed revision, and writes
// nothing. Defaults, status and what admission or controllers add are not drift.
func (c *Client) Drift(ctx context.Context, key release.Key, opts DriftOptions) (*Drift, error) {
	if err := c.readyFor(ctx, key); err != nil {
		return nil, err
	}
	if !opts.Additions {
		if drift := c.unchangedDrift(ctx, key); drift != nil {
			return drift, nil
		}
	}
	h, err := c.load(ctx, request{key: key})
	if err != nil {
		return nil, err
	}
	state, compared, err := c.compareLive(ctx, h, c.planner.Cluster)
	if err != nil {
		return nil, err
	}
	secrets := secretsOf(h, state, compared)()
	drift := driftReport(state, compared, secrets, opts.ShowSecrets)
	if opts.Additions {
		drift.Additions, err = c.additions(ctx, compared.Objects, opts.ShowSecrets)
	}
	for i, a := range drift.Additions {
		if !opts.ShowSecrets {
			drift.Additions[i].Path, drift.Additions[i].Value = sensitive.Path(secrets, a.Path), secrets.Tree(a.Value)
		}
	}
	return drift, err
}

// compareLive compares the deployed revision with what it reads through cluster.
func (c *Client) compareLive(ctx context.Context, h *history.History, cluster planner.Cluster) (*desired.State, *plan.Plan, error) {
	state, err := desired.ForRepair(h, plan.Options{OnConflict: apply.ForceAll})
	if err == nil {
		state.ReportOnly = true
		err = state.AddDeletedCRDs(ctx, cluster)
	}
	if err != nil {
		return nil, nil, err
	}
	p := c.planner
	p.Cluster = cluster
	compared, err := p.Compare(ctx, h, state)
	return state, compared, publicError(err)
}

func driftReport(state *desired.State, compared *plan.Plan, secrets *redact.Set, showSecrets bool) *Drift {
	drift := &Drift{Key: compared.History.Key, Revision: state.Record.Revision, Warnings: redact.Fields(secrets, compared.Warnings)}
	for _, kind := range state.LostKinds {
		drift.Objects = append(drift.Objects, DriftedObject{Object: apply.Ref{Group: kinds.CRD.Group, Kind: kinds.CRD.Kind, Name: kind}, Missing: true})
	}
	for _, o := range compared.Objects {
		if !o.Changes() {
			continue
		}
		if object := driftOf(o, secrets, showSecrets); object.Missing || object.Extra || len(object.Fields) > 0 {
			drift.Objects = append(drift.Objects, object)
		}
	}
	return drift
}

func driftOf(o *plan.Object, secrets *redact.Set, showSecrets bool) DriftedObject {
	object := DriftedObject{Object: o.Ref, Source: o.From.Source, Extra: o.Change.Action == apply.Delete}
	gone := o.Live == nil || o.Change.Action == apply.Create // perhaps since it was read
	if object.Missing = gone || o.Live.GetDeletionTimestamp() != nil && !object.Extra; object.Missing || object.Extra {
		return object
	}
	// The plan leads from the live object back to the deployed one, and drift the other way.
	change := &apply.Change{Object: o.Ref, Action: o.Change.Action, Live: o.Change.Result, Result: o.Change.Live}
	for _, field := range o.Change.Fields {
		field.Before, field.After = field.After, field.Before
		change.Fields = append(change.Fields, field)
	}
	if !showSecrets {
		change = sensitive.Change(secrets, change)
	}
	ownership, err := merge.ReadOwnership(o.Live.Object)
	for _, field := range change.Fields {
		drifted := DriftedField{Path: field.Path, Deployed: field.Before, Live: field.After}
		if err == nil && field.Kind != merge.Added {
			drifted.By = ownership.Owners(field.Path)
		}
		object.Fields = append(object.Fields, drifted)
	}
	return object
}
