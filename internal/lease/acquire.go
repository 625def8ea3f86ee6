package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// candidate is a caller who waits for a lock. Its methods fail with ErrChanged
// when the lock is to be read again.
type candidate struct {
	locker *Locker
	key    release.Key
	want   Record

	sent  time.Time // when the last write of want was sent
	wrote bool      // that write may have taken effect
	rival *Record   // the last other holder that was seen
}

func (c *candidate) acquire(ctx context.Context) (record Record, err error) {
	if err := ctx.Err(); err != nil {
		return Record{}, err
	}
	for attempt := range retry.Attempts(ctx, 10*time.Millisecond, c.locker.timings.Heartbeat/4) {
		if attempt == 0 {
			record, err = c.create(ctx)
		} else {
			record, err = c.takeIfFree(ctx)
		}
		if !errors.Is(err, ErrChanged) {
			break
		}
	}
	if err = cmp.Or(ctx.Err(), err); err != nil && c.wrote {
		c.abandon(ctx)
	}
	return record, err
}

// takeIfFree reads the lock, and takes it if it is absent or has expired.
func (c *candidate) takeIfFree(ctx context.Context) (Record, error) {
	sent := time.Now()
	current, err := c.locker.backend.Read(ctx, c.key)
	switch {
	case errors.Is(err, ErrChanged):
		return c.create(ctx)
	case err != nil:
		return Record{}, err
	case current.Token == c.want.Token: // the reply to our write was lost or late
		return current, nil
	}
	c.rival, c.wrote = &current, false
	if !c.locker.expired(c.key, current, sent) {
		return Record{}, ErrChanged
	}
	switch err := c.locker.backend.Delete(ctx, c.key, current); {
	case isRefused(err):
		return c.overwrite(ctx, current)
	case err != nil:
		return Record{}, err
	}
	return c.create(ctx)
}

func (c *candidate) create(ctx context.Context) (Record, error) {
	record, err := c.write(ctx, c.locker.backend.Create, c.want)
	if !isRefused(err) && !errors.Is(err, storage.ErrNoNamespace) {
		return record, err
	}
	// Admission answers before the server looks whether the name is taken.
	switch _, readErr := c.locker.backend.Read(ctx, c.key); {
	case readErr == nil:
		return Record{}, ErrChanged
	case !errors.Is(readErr, ErrChanged):
		return Record{}, fmt.Errorf("%w; reading the lock failed too: %w", withoutNoNamespace(err), readErr)
	}
	c.wrote = false
	return Record{}, asLockRefused(err)
}

// withoutNoNamespace keeps a caller from concluding that nobody holds the lock.
func withoutNoNamespace(err error) error {
	if errors.Is(err, storage.ErrNoNamespace) {
		return errors.New(err.Error())
	}
	return err
}

// overwrite takes an expired lock that the caller may not delete.
func (c *candidate) overwrite(ctx context.Context, old Record) (Record, error) {
	next := c.want
	next.ID, next.Version, next.Labels = old.ID, old.Version, map[string]string{}
	maps.Copy(next.Labels, old.Labels)
	maps.Copy(next.Labels, c.want.Labels)
	record, err := c.write(ctx, c.locker.backend.Update, next)
	return record, asLockRefused(err)
}

// asLockRefused is for a write that failed while nobody held the lock.
func asLockRefused(err error) error {
	if isRefused(err) {
		return fmt.Errorf("%w: %w", storage.ErrLockRefused, err)
	}
	return err
}

func (c *candidate) write(ctx context.Context, send func(context.Context, release.Key, Record) (Record, error), r Record) (Record, error) {
	// A request that is cut off may still take effect, after abandon has looked
	// for it. So it gets a moment to end by itself.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cleanupTimeout, cancel) })()

	c.sent, c.wrote = time.Now(), true
	record, err := send(lingering, c.key, r)
	if err == nil && age(c.sent) >= c.locker.timings.Grace {
		err = ErrChanged // it may have expired since
	}
	return record, err
}

// abandon releases the lock if it is ours. Failing that, the lock expires.
func (c *candidate) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if own, err := c.locker.readOwn(ctx, c.key, c.want.Token); err == nil {
		_ = c.locker.release(ctx, c.key, own)
	}
}

// observation says since when a lock has been seen unchanged.
type observation struct {
	id, version string
	since       time.Time
}

// expired reports whether r has been unchanged for its whole expiry, as of a
// read that was sent at the given time.
func (l *Locker) expired(key release.Key, r Record, sent time.Time) bool {
	if r.Expiry == released {
		return true
	}
	stored, _ := l.observed.Load(key)
	if seen, ok := stored.(observation); ok && seen.id == r.ID && seen.version == r.Version {
		return sent.Sub(seen.since) >= cmp.Or(r.Expiry, l.timings.Expiry)
	}
	l.observed.Store(key, observation{r.ID, r.Version, time.Now()})
	return false
}
