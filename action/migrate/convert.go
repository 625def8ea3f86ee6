package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
)

// ConvertOptions adjust a conversion.
type ConvertOptions struct {
	DryRun bool
	// MaxRevisions, if positive, converts only this many of the newest revisions. The
	// deployed one and those after it always are.
	MaxRevisions int
	// DeleteRecords deletes a release's Helm 2 records once it is converted,
	// those that MaxRevisions leaves out included.
	DeleteRecords bool
}

// lockPatience is how long to wait for a release's lock; a dead holder's expires sooner.
const lockPatience = time.Minute

// Convert writes a Helm 2 release's history to the new store, in the release's
// own namespace, and adds the release's ownership metadata to its live objects.
// Only their metadata changes, so nothing restarts.
//
// It fails with [storage.ErrNotFound] if Tiller has no such release, a
// *[release.KeyError] for a name that Helm 3 forbids, and [ErrConflict]. A
// damaged record gives a *[storage.CorruptError], and stays; if it is older than
// the deployed revision, the rest of the release is still converted.
func (m *Migrator) Convert(ctx context.Context, name string, opts ConvertOptions) ([]Step, error) {
	if name == "" {
		return nil, errors.New("converting a Helm 2 release needs its name")
	}
	return m.convertSome(ctx, name, opts)
}

// ConvertAll converts every release as [Migrator.Convert] does. One that fails
// does not stop the others, and the error joins them all.
func (m *Migrator) ConvertAll(ctx context.Context, opts ConvertOptions) ([]Step, error) {
	return m.convertSome(ctx, "", opts)
}

func (m *Migrator) convertSome(ctx context.Context, name string, opts ConvertOptions) ([]Step, error) {
	if m == nil || m.from == nil {
		return nil, errNotMade
	}
	releases, err := m.releases(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(releases) == 0 && name != "" {
		return nil, fmt.Errorf("release %q of the Tiller in namespace %s: %w", name, m.from.Namespace(), storage.ErrNotFound)
	}
	j := &journal{dryRun: opts.DryRun}
	var errs []error
	for _, records := range releases {
		if err := m.convert(ctx, j, records, opts); err != nil {
			errs = append(errs, fmt.Errorf("converting %q: %w", records[0].Release, err))
			if ctx.Err() != nil {
				break
			}
		}
	}
	return j.steps, errors.Join(errs...)
}

func (m *Migrator) convert(ctx context.Context, j *journal, records []helm2.Record, opts ConvertOptions) (err error) {
	l, err := m.read(ctx, records)
	if err != nil {
		return err
	}
	if !opts.DryRun {
		var unlock func() error
		if ctx, unlock, err = m.lock(ctx, l.key); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, unlock()) }()
	}
	p, err := m.compare(ctx, l)
	if err != nil {
		return err
	}
	// The newest record comes last, so that whoever finds it knows all is done.
	if !p.movedOn {
		if err := m.markObjects(ctx, j, l); err != nil {
			return err
		}
		if err := m.writeRevisions(ctx, j, l, p, opts.MaxRevisions); err != nil {
			return err
		}
	}
	if opts.DeleteRecords {
		err = m.deleteRecords(ctx, j, l)
	}
	return errors.Join(append(l.damage, err)...)
}

// lock returns a context that ends with ctx, or when the lock is lost.
func (m *Migrator) lock(ctx context.Context, key release.Key) (context.Context, func() error, error) {
	waiting, stopWaiting := context.WithTimeout(ctx, lockPatience)
	defer stopWaiting()
	held, unlock, err := m.to.Lock(waiting, key, "conversion from Helm 2")
	if err != nil {
		return nil, nil, err
	}
	both, end := context.WithCancelCause(ctx)
	stop := context.AfterFunc(held, func() { end(context.Cause(held)) })
	return both, func() error {
		stop()
		end(nil)
		return unlock(held)
	}, nil
}

func (m *Migrator) writeRevisions(ctx context.Context, j *journal, l *legacy, p progress, limit int) error {
	first := 0
	if limit > 0 {
		first = min(len(l.revisions)-limit, l.current)
	}
	for i, r := range l.revisions {
		status, stored := p.stored[r.Revision]
		write := m.to.Create
		switch {
		case stored && status != r.Status: // Tiller went on after an earlier conversion
			write = m.to.Update
		case stored || i < first:
			continue
		}
		subject := fmt.Sprintf("release %s revision %d (%s)", l.key, r.Revision, r.Status)
		if r.Key != l.key {
			j.leave(subject, "it was installed in namespace %s", r.Namespace)
		} else if err := j.do(Convert, subject, func() error { return write(ctx, r) }); err != nil {
			return err
		}
	}
	return nil
}
