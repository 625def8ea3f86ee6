package stack

import (
	"context"
	"errors"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
)

// Drift is how the cluster differs from a stack's deployed revisions.
type Drift struct {
	// Releases has the drift of each deployed release, by ID.
	Releases map[string]*action.Drift `json:"releases"`
	// Missing are the releases that have no deployed revision.
	Missing []release.Key `json:"missing,omitempty"`
	// Departed are the releases that have left a named stack.
	Departed []Departed `json:"departed,omitempty"`
}

// Empty reports whether every release is deployed, and none has drifted or left.
func (d *Drift) Empty() bool {
	if d == nil {
		return true
	}
	for _, drift := range d.Releases {
		if !drift.Empty() {
			return false
		}
	}
	return len(d.Missing)+len(d.Departed) == 0
}

// Drift compares the live objects of all releases with their deployed revisions.
// It needs no sources, and writes nothing.
func (s Stack) Drift(ctx context.Context, opts action.DriftOptions) (*Drift, error) {
	all, err := s.members(ctx)
	if err != nil {
		return nil, err
	}
	drifts := make([]*action.Drift, len(all))
	err = parallel.Each(ctx, len(all), concurrency, func(i int) (err error) {
		if drifts[i], err = all[i].Client.Drift(ctx, all[i].Key, opts); errors.Is(err, action.ErrNotFound) {
			return nil
		}
		return all[i].failed(err)
	})
	if err != nil {
		return nil, err
	}
	drift := &Drift{Releases: map[string]*action.Drift{}}
	for i, m := range all {
		if drifts[i] == nil {
			drift.Missing = append(drift.Missing, m.Key)
		} else {
			drift.Releases[m.ID] = drifts[i]
		}
	}
	drift.Departed, err = s.departed(ctx, all)
	return drift, err
}
