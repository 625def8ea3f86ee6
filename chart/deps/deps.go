// Package deps fetches the dependencies that a chart declares.
//
// [Update] and [Build] fill a chart directory's charts/ and keep a Chart.lock
// that Helm accepts; both change everything or nothing. [Resolve] completes a
// chart in memory and writes no file.
package deps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// Options says where dependencies come from. The zero value fetches from public
// repositories and registries.
type Options struct {
	// Client fetches the charts. Its repositories resolve "@name" and "alias:name",
	// and supply credentials. Nil means a client with no settings.
	Client *fetch.Client
	// Access is for every server that the chart names. If it has credentials,
	// the dependencies must all be on one server: see [ErrSeveralServers].
	Access remote.Access
	// PlainHTTP reaches registries without TLS.
	PlainHTTP bool
	// SkipRefresh uses the client's saved indexes where possible.
	SkipRefresh bool
	// Keyring, if set, must hold the key that signed each downloaded chart.
	Keyring *provenance.Keyring
	// Dir is the chart's directory, from which [Resolve] finds file://
	// dependencies. Without it they are refused. Update and Build set it.
	Dir string
	// Load limits local charts.
	Load chart.LoadOptions
	// OnWarning is called for problems that do not stop the operation.
	OnWarning func(string)
}

func (o Options) warnf(format string, args ...any) {
	if o.OnWarning != nil {
		o.OnWarning(fmt.Sprintf(format, args...))
	}
}

var (
	// ErrStaleLock means that the dependencies have changed since the lock file
	// was written. [Update] writes a new one.
	ErrStaleLock = errors.New("the lock file is out of sync with the declared dependencies; update them")
	// ErrTooMany means that there are more dependencies than Options.Load.MaxCharts.
	ErrTooMany = errors.New("too many dependencies")
	// ErrSeveralServers means that Options.Access has credentials, and the
	// dependencies are on more than one server.
	ErrSeveralServers = errors.New("credentials were given, but the dependencies are on several servers; configure them for each repository or registry instead")
)

// Error is a dependency that cannot be supplied.
type Error struct {
	Name string
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("dependency %s: %v", e.Name, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Result says what [Update] or [Build] did.
type Result struct {
	// Lock is the lock file as it now stands; nil for a chart with no dependencies.
	Lock *chart.Lock
	// Saved and Removed are names of archives under charts/.
	Saved, Removed []string
}

// Update fetches the newest version in range of each dependency of the chart in
// dir, in parallel, saves them under charts/, and writes the lock file. It
// removes the archives that they replace, and those of dependencies that were
// locked and are no longer declared. If anything fails, nothing has changed.
func Update(ctx context.Context, dir string, opts Options) (*Result, error) {
	return fill(ctx, dir, opts, false)
}

// Build is like [Update], but fetches the versions in the lock file, and fails
// with [ErrStaleLock] if that is out of sync with Chart.yaml. With no lock file
// it updates.
func Build(ctx context.Context, dir string, opts Options) (*Result, error) {
	return fill(ctx, dir, opts, true)
}

func fill(ctx context.Context, dir string, opts Options, useLock bool) (*Result, error) {
	opts.Dir = dir
	d, err := openDirectory(dir, opts.Load)
	if err != nil {
		return nil, err
	}
	g := newGatherer(opts)
	declared, err := g.expandNames(d.metadata.Dependencies)
	if err != nil {
		return nil, err
	}
	wanted, useLock := declared, useLock && d.lock != nil
	if useLock {
		if wanted, err = pinned(d.metadata, declared, d.lock); err != nil {
			return nil, err
		}
	}
	for _, dependency := range declared {
		if state := d.status(dependency).State; dependency.Repository == "" && state != Present && state != Unpacked {
			return nil, &Error{dependency.Name, fmt.Errorf("it has no repository, so it must be under charts/, where its state is %q", state)}
		}
	}
	supplies, err := g.gather(ctx, wanted)
	if err != nil {
		return nil, err
	}
	lock := d.lock
	if !useLock {
		if lock, err = newLock(publishable(d.metadata, declared), supplies); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return d.replace(supplies, lock, opts)
}

func newLock(declared []chart.Dependency, supplies []supply) (_ *chart.Lock, err error) {
	if len(declared) == 0 {
		return nil, nil
	}
	lock := &chart.Lock{Generated: time.Now().UTC()}
	for i, d := range declared {
		locked := chart.Dependency{Name: d.Name, Version: d.Version, Repository: d.Repository}
		if s := supplies[i]; s.chart != nil {
			locked.Version = s.version
		}
		lock.Dependencies = append(lock.Dependencies, locked)
	}
	lock.Digest, err = digest([2][]chart.Dependency{declared, lock.Dependencies})
	return lock, err
}

// Resolve returns c with the dependencies that it lacks, or holds in a version
// out of range. It takes the versions in the chart's lock file, and otherwise the
// newest in range; a lock file that is out of sync gives a warning. A complete
// chart is returned as it is, without using the network.
func Resolve(ctx context.Context, c *chart.Chart, opts Options) (*chart.Chart, error) {
	if c == nil {
		return nil, errors.New("no chart")
	}
	return newGatherer(opts).complete(ctx, c)
}

func (g gatherer) complete(ctx context.Context, c *chart.Chart) (*chart.Chart, error) {
	metadata, subcharts := c.Metadata(), c.Subcharts()
	satisfied := func(d chart.Dependency) bool {
		return slices.ContainsFunc(subcharts, func(sub *chart.Chart) bool { return satisfies(sub.Metadata(), d) })
	}
	if !slices.ContainsFunc(metadata.Dependencies, func(d chart.Dependency) bool { return !satisfied(d) }) {
		return c, nil
	}
	declared, err := g.expandNames(metadata.Dependencies)
	if err != nil {
		return nil, err
	}
	wanted := declared
	if lock := c.Lock(); lock != nil {
		if wanted, err = pinned(metadata, declared, lock); err != nil {
			g.opts.warnf("the lock file of %s is out of sync with its dependencies; only its versions that are still in range are used", metadata.Name)
			wanted = stillPinned(declared, lock)
		}
	}
	var lacking []chart.Dependency
	for i, d := range declared {
		switch {
		case satisfied(d):
		case d.Repository == "":
			return nil, &Error{d.Name, fmt.Errorf("it has no repository, and charts/ has no version in the range %q", d.Version)}
		default:
			lacking = append(lacking, wanted[i])
		}
	}
	supplies, err := g.gather(ctx, lacking)
	if err != nil {
		return nil, err
	}
	// A version that no dependency accepts would be rendered beside the new one.
	kept := slices.DeleteFunc(slices.Clone(subcharts), func(sub *chart.Chart) bool {
		m := sub.Metadata()
		return named(declared, m.Name) && !slices.ContainsFunc(declared, func(d chart.Dependency) bool { return satisfies(m, d) })
	})
	distinct, err := byFile(supplies)
	if err != nil {
		return nil, err
	}
	for _, s := range distinct {
		kept = append(kept, s.chart)
	}
	return c.WithSubcharts(kept...)
}

func named(dependencies []chart.Dependency, name string) bool {
	return slices.ContainsFunc(dependencies, func(d chart.Dependency) bool { return d.Name == name })
}
