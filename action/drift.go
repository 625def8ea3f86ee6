package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/apply"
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

// Drift is how the cluster departs from a release's deployed revision.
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
	// Missing is set if the object has been deleted.
	Missing bool `json:"missing,omitempty"`
	// Extra is set if a failed attempt made the object.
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
	r := repair(key, RepairOptions{})
	h, err := c.survey(ctx, r)
	if err != nil {
		return nil, err
	}
	g, err := r.aim(ctx, h)
	if err != nil {
		return nil, err
	}
	// Refusals do not matter here: a user who may only read gets local predictions.
	w := c.newWork(h, g)
	if err := w.compare(ctx); err != nil {
		return nil, err
	}
	drift := &Drift{Key: key, Revision: g.record.Revision, Warnings: w.warnings}
	for _, s := range slices.Concat(w.writing(), w.deletions) {
		if object := s.drift(opts.ShowSecrets); object.Missing || object.Extra || len(object.Fields) > 0 {
			drift.Objects = append(drift.Objects, object)
		}
	}
	if opts.Additions {
		drift.Additions, err = w.additions(ctx, opts.ShowSecrets)
	}
	return drift, err
}

func (s *step) drift(showSecrets bool) DriftedObject {
	object := DriftedObject{Object: s.ref, Source: s.from.Source, Extra: s.change.Action == apply.Delete}
	if object.Missing = s.live == nil || s.live.GetDeletionTimestamp() != nil && !object.Extra; object.Missing || object.Extra {
		return object
	}
	change := s.change
	if !showSecrets {
		change = change.Masked()
	}
	ownership, err := merge.ReadOwnership(s.live.Object)
	for _, field := range change.Fields {
		drifted := DriftedField{Path: field.Path, Deployed: field.After, Live: field.Before}
		if err == nil && field.Kind != merge.Added {
			drifted.By = ownership.Owners(field.Path)
		}
		object.Fields = append(object.Fields, drifted)
	}
	return object
}

// Repair puts the live objects back as the deployed revision has them. It runs
// no hook and adds no revision.
func (c *Client) Repair(ctx context.Context, key release.Key, opts RepairOptions) (*Result, error) {
	return c.perform(ctx, repair(key, opts))
}

// PlanRepair returns what [Client.Repair] would do, and writes nothing.
func (c *Client) PlanRepair(ctx context.Context, key release.Key, opts RepairOptions) (*Plan, error) {
	return c.preview(ctx, repair(key, opts))
}

func repair(key release.Key, opts RepairOptions) request {
	if opts.Apply.OnConflict == nil {
		opts.Apply.OnConflict = apply.ForceAll
	}
	return request{key: key, op: OpRepair, run: opts.Run, onEvent: opts.OnEvent,
		aim: func(_ context.Context, h *history) (*goal, error) {
			deployed := h.deployed()
			if deployed == nil || !h.installed() {
				return nil, fmt.Errorf("a deployed revision of release %s: %w", key, ErrNotFound)
			}
			how := opts.Apply
			if how.Method = cmp.Or(how.Method, methodOf(deployed)); how.Method != methodOf(deployed) {
				return nil, fmt.Errorf("%w: only an upgrade can change the method", ErrInvalidOptions)
			}
			objects, err := storedObjects(deployed, nil)
			return &goal{op: OpRepair, record: deployed, objects: objects, apply: how, run: opts.Run}, err
		}}
}
