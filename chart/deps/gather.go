package deps

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// supply is what was got for a dependency; zero for one with no repository.
type supply struct {
	chart   *chart.Chart
	version string // as the repository spells it
	archive []byte // nil for a local directory
}

func (s supply) fileName() string {
	m := s.chart.Metadata()
	return m.Name + "-" + m.Version + ".tgz"
}

func (s supply) bytes() ([]byte, error) {
	if s.archive != nil {
		return s.archive, nil
	}
	var archive bytes.Buffer
	err := s.chart.WriteArchive(&archive)
	return archive.Bytes(), err
}

// byFile drops the repeats that aliases cause.
func byFile(supplies []supply) ([]supply, error) {
	var distinct []supply
	for _, s := range supplies {
		if s.chart == nil {
			continue
		}
		i := slices.IndexFunc(distinct, func(other supply) bool { return other.fileName() == s.fileName() })
		if i < 0 {
			distinct = append(distinct, s)
		} else if distinct[i].chart.Digest() != s.chart.Digest() {
			return nil, &Error{s.chart.Metadata().Name, fmt.Errorf("two repositories give different charts for %s, and charts/ can hold only one", s.fileName())}
		}
	}
	return distinct, nil
}

type gatherer struct {
	opts Options
	// parents are the directories of the charts whose file:// dependencies led here.
	parents []string
	// seen counts the declared dependencies, those of file:// dependencies included.
	seen *int
}

// defaultMaxDependencies is the default of [chart.LoadOptions.MaxCharts].
const defaultMaxDependencies = 2000

func newGatherer(opts Options) gatherer { return gatherer{opts: opts, seen: new(int)} }

func (g gatherer) client() *fetch.Client {
	if g.opts.Client == nil {
		return fetch.New(fetch.Options{Load: g.opts.Load})
	}
	return g.opts.Client
}

// expandNames replaces "@name" and "alias:name" by the repository's URL.
func (g gatherer) expandNames(declared []chart.Dependency) ([]chart.Dependency, error) {
	limit := cmp.Or(g.opts.Load.MaxCharts, defaultMaxDependencies)
	if *g.seen += len(declared); *g.seen > limit {
		return nil, fmt.Errorf("%w: over %d, counting those of file:// dependencies", ErrTooMany, limit)
	}
	repositories := sync.OnceValues(g.client().Repositories)
	expanded := slices.Clone(declared)
	for i, d := range declared {
		name, ok := strings.CutPrefix(d.Repository, "@")
		if !ok {
			name, ok = strings.CutPrefix(d.Repository, "alias:")
		}
		if !ok {
			continue
		}
		config, err := repositories()
		if err != nil {
			return nil, err
		}
		repository, err := config.Get(name)
		if err != nil {
			return nil, &Error{d.Name, err}
		}
		expanded[i].Repository = repository.URL
	}
	return expanded, nil
}

// gather returns a supply for each dependency, in order.
func (g gatherer) gather(ctx context.Context, wanted []chart.Dependency) ([]supply, error) {
	supplies := make([]supply, len(wanted))
	index := fetch.Live
	if g.opts.SkipRefresh {
		index = fetch.Saved
	}
	var requests []fetch.Request
	answers := map[int]int{} // from a dependency to its request
	for i, d := range wanted {
		if path, ok := strings.CutPrefix(d.Repository, "file://"); ok {
			c, err := g.local(ctx, path, d)
			if err != nil {
				return nil, &Error{d.Name, err}
			}
			supplies[i] = supply{chart: c, version: c.Metadata().Version}
		} else if d.Repository != "" {
			answers[i] = slices.IndexFunc(requests, func(r fetch.Request) bool {
				return r.Ref == d.Name && r.Repository == d.Repository && r.Version == d.Version
			})
			if answers[i] < 0 {
				answers[i] = len(requests)
				requests = append(requests, fetch.Request{
					Ref: d.Name, Repository: d.Repository, Version: d.Version,
					Access: g.opts.Access, PlainHTTP: g.opts.PlainHTTP, Index: index, Keyring: g.opts.Keyring,
				})
			}
		}
	}
	results, err := g.download(ctx, requests)
	if err != nil {
		return nil, err
	}
	for i, request := range answers {
		result := results[request]
		supplies[i] = supply{chart: result.Chart, version: result.Version, archive: result.Archive}
	}
	return supplies, nil
}

func (g gatherer) download(ctx context.Context, requests []fetch.Request) ([]*fetch.Result, error) {
	if g.opts.Access.HasCredentials() {
		for _, r := range requests {
			if g.origin(r.Repository) != g.origin(requests[0].Repository) {
				return nil, ErrSeveralServers
			}
		}
	}
	results, err := g.client().GetAll(ctx, requests)
	if err != nil {
		return nil, nameFailures(err, requests)
	}
	for i, result := range results {
		if name := result.Chart.Metadata().Name; name != requests[i].Ref {
			return nil, &Error{requests[i].Ref, fmt.Errorf("%s holds the chart %s", result.Source, name)}
		}
		for _, warning := range result.Warnings {
			g.opts.warnf("%s", warning)
		}
	}
	return results, nil
}

// nameFailures makes an [*Error] of each failure that GetAll has joined.
func nameFailures(err error, requests []fetch.Request) error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return err
	}
	errs := slices.Clone(joined.Unwrap())
	for i, each := range errs {
		if failed, ok := errors.AsType[*transfer.BatchError](each); ok {
			errs[i] = &Error{requests[failed.Index].Ref, failed.Err}
		}
	}
	return errors.Join(errs...)
}

func (g gatherer) origin(repository string) string {
	u, err := url.Parse(repository)
	if err != nil {
		return repository
	}
	if u.Scheme == "oci" {
		if u.Scheme = "https"; g.opts.PlainHTTP {
			u.Scheme = "http"
		}
	}
	return transfer.Origin(u)
}

// localPath locates what follows "file://" in a dependency of the chart in dir.
func localPath(dir, path string) string {
	if path = filepath.FromSlash(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// local loads a file:// dependency, together with whatever it lacks itself.
func (g gatherer) local(ctx context.Context, path string, d chart.Dependency) (*chart.Chart, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if g.opts.Dir == "" {
		return nil, errors.New("a file:// repository needs the chart's directory")
	}
	path = localPath(g.opts.Dir, path)
	c, err := chart.LoadPath(path, g.opts.Load)
	if err != nil {
		return nil, err
	}
	switch m := c.Metadata(); {
	case m.Name != d.Name:
		return nil, fmt.Errorf("%s holds the chart %s", path, m.Name)
	case !satisfies(m, d):
		return nil, &remote.VersionNotFoundError{Chart: path, Version: d.Version, Nearest: []string{m.Version}}
	}
	real, err := filepath.EvalSymlinks(path)
	if err == nil {
		real, err = filepath.Abs(real)
	}
	if err != nil {
		return nil, err
	}
	if slices.Contains(g.parents, real) {
		return nil, fmt.Errorf("%s depends on itself", path)
	}
	// The credentials were meant for the servers that the outer chart names.
	g.opts.Dir, g.opts.Access = path, g.opts.Access.Anonymous()
	g.parents = append(slices.Clip(g.parents), real)
	return g.complete(ctx, c)
}
