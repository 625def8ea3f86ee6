package action

import (
	"context"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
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
	// Missing is set if the object has been deleted. A subchart's CRD is then
	// named by the kind that it defined, as "Kind.group".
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
	r := c.repair(key, RepairOptions{})
	h, err := c.load(ctx, r)
	if err != nil {
		return nil, err
	}
	state, err := r.desire(ctx, h)
	if err != nil {
		return nil, err
	}
	state.ReportOnly = true
	compared, err := c.planner.Compare(ctx, h, state)
	if err != nil {
		return nil, publicError(err)
	}
	secrets := secretsOf(h, state, compared)()
	drift := &Drift{Key: h.Key, Revision: state.Record.Revision, Warnings: redact.Fields(secrets, compared.Warnings)}
	for _, kind := range state.LostKinds {
		drift.Objects = append(drift.Objects, DriftedObject{Object: apply.Ref{Group: kinds.CRD.Group, Kind: kinds.CRD.Kind, Name: kind}, Missing: true})
	}
	for _, o := range compared.Objects {
		if !o.Changes() {
			continue
		}
		if object := driftOf(o, secrets, opts.ShowSecrets); object.Missing || object.Extra || len(object.Fields) > 0 {
			drift.Objects = append(drift.Objects, object)
		}
	}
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

func driftOf(o *plan.Object, secrets *redact.Set, showSecrets bool) DriftedObject {
	object := DriftedObject{Object: o.Ref, Source: o.From.Source, Extra: o.Change.Action == apply.Delete}
	if object.Missing = o.Live == nil || o.Live.GetDeletionTimestamp() != nil && !object.Extra; object.Missing || object.Extra {
		return object
	}
	change := o.Change
	if !showSecrets {
		change = sensitive.Change(secrets, change)
	}
	ownership, err := merge.ReadOwnership(o.Live.Object)
	for _, field := range change.Fields {
		drifted := DriftedField{Path: field.Path, Deployed: field.After, Live: field.Before}
		if err == nil && field.Kind != merge.Added {
			drifted.By = ownership.Owners(field.Path)
		}
		object.Fields = append(object.Fields, drifted)
	}
	return object
}
