// Package fetch turns any reference to a chart into the chart, in memory:
//
//	./web                                   a directory
//	web-1.2.0.tgz                           an archive
//	https://charts.example/web-1.2.0.tgz    the URL of an archive
//	stable/web                              a chart in a named repository
//	oci://registry.example/charts/web       a chart in a registry
//
// URLs of other schemes, such as s3://, need a [remote.Fetcher].
//
// Digests are always checked, and signatures on request. Nothing is read from
// the environment or the home directory, and nothing is written, unless
// [Options] names it.
package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

const maxParallel = 8

// Options configures a [Client]. The zero value is ready to use.
type Options struct {
	// Remote holds the network settings, limits and progress callback.
	Remote remote.Options
	// Repositories resolve references of the form "name/chart". Their credentials
	// also serve any request for a URL at or below theirs, which may start with
	// oci://.
	Repositories []repo.Repository
	// RepositoryFile is a repositories.yaml with more of them. It is read by
	// each call that needs it.
	RepositoryFile string
	// IndexDir holds saved indexes of named repositories, as Helm's repository
	// cache does; see [IndexUse].
	IndexDir string
	// CacheDir keeps downloaded archives by their digest, in the layout of
	// Helm 4's content cache. Many processes can share it.
	CacheDir string
	// MaxCacheBytes limits the archives in CacheDir; the least recently used are
	// removed first. Zero means [DefaultMaxCacheBytes].
	MaxCacheBytes int64
	// RegistryConfigFiles and RegistryCredentials supply credentials for OCI
	// registries; see ConfigFiles and Credentials in the Options of package oci.
	RegistryConfigFiles []string
	RegistryCredentials func(ctx context.Context, registry string) (remote.Access, error)
	// RemoteOnly refuses local paths. Set it when references come from people
	// who must not read this machine's files.
	RemoteOnly bool
	// Load limits the charts.
	Load chart.LoadOptions
}

// Request asks for one chart.
type Request struct {
	// Ref is the reference, or the chart's name if Repository is set.
	Ref string
	// Repository is the URL of a repository, or an oci:// path, to look in.
	Repository string
	// Version is exact or a range; empty means the newest but for prereleases.
	// It does not apply to a local path.
	Version string
	// Digest, as "sha256:HEX", is what the archive must hash to.
	Digest string
	// Access is for the server that Repository or Ref names. Its credentials
	// replace those of a configured repository.
	Access remote.Access
	// PlainHTTP reaches a registry without TLS.
	PlainHTTP bool
	// Index chooses between the server's index and a saved one.
	Index IndexUse
	// Keyring, if set, must hold the key that signed the chart.
	Keyring *provenance.Keyring
	// Provenance gets the provenance file, if there is one, even with no Keyring.
	Provenance bool
}

// IndexUse says when to use an index saved in Options.IndexDir. If it lacks the
// requested version, or lists an archive that has since been replaced or moved,
// the server's index is used.
type IndexUse int

const (
	// SavedIfNamed uses it for "name/chart" but not for a repository's URL, as
	// Helm does.
	SavedIfNamed IndexUse = iota
	// Saved also uses it for the URL of a named repository.
	Saved
	// Live always asks the server.
	Live
)

// Result is a fetched chart.
type Result struct {
	Chart *chart.Chart
	// Archive is the chart as published, Digest its "sha256:HEX", and FileName
	// the name under which it was published and signed. All three are empty
	// for a local chart, unless the request had it checked.
	Archive          []byte
	Digest, FileName string
	// Version is the one that the index or the registry's tags offered, and can
	// be asked for again. It is empty for a path, a URL or a digest.
	Version string
	// Source is the path or URL that the chart came from, without credentials.
	// For a registry it ends in the manifest's digest.
	Source string
	// Cached reports that the archive came from Options.CacheDir, or from a [Memory].
	Cached bool
	// Provenance is the provenance file, if it was asked for and exists.
	Provenance []byte
	// Verification is set if the request had a Keyring.
	Verification *provenance.Verification
	// Warnings report invalid index entries, a missing digest or provenance file, or
	// a cache that could not be written.
	Warnings []string
}

// Client fetches charts. It is safe for concurrent use, and reuses connections.
type Client struct {
	opts Options
}

var errNoClient = errors.New("the fetch client was not made by fetch.New")

// New returns a client. It does no I/O.
func New(opts Options) *Client {
	opts.Remote = transfer.WithDefaults(opts.Remote)
	opts.MaxCacheBytes = cmp.Or(max(opts.MaxCacheBytes, 0), DefaultMaxCacheBytes)
	opts.Repositories = slices.Clone(opts.Repositories)
	opts.RegistryConfigFiles = slices.Clone(opts.RegistryConfigFiles)
	return &Client{opts: opts}
}

func (c *Client) usable() bool { return c != nil && c.opts.Remote.HTTPClient != nil }

// Get fetches one chart.
func (c *Client) Get(ctx context.Context, r Request) (*Result, error) {
	results, err := c.GetAll(ctx, []Request{r})
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// GetAll fetches charts in parallel, reading each repository's index once. The
// results are in the order of the requests. If any fails there are none, and
// the error joins every failure.
func (c *Client) GetAll(ctx context.Context, requests []Request) ([]*Result, error) {
	if !c.usable() {
		return nil, errNoClient
	}
	b := c.newBatch()
	locators := make([]locator, len(requests))
	for i, r := range requests {
		locators[i] = b.locator(r)
	}
	results := make([]*Result, len(requests))
	err := parallel.Each(ctx, len(requests), maxParallel, func(i int) error {
		err := locators[i](ctx, func(found *location) (err error) {
			results[i], err = c.obtain(ctx, found, requests[i])
			return err
		})
		if err != nil {
			return &transfer.BatchError{Index: i, Err: err}
		}
		return nil
	})
	// Evicting looks at every file in the cache, so it is done once for all.
	if i := slices.IndexFunc(results, func(r *Result) bool { return r != nil && r.Archive != nil && !r.Cached }); i >= 0 {
		if err := c.cache().evict(); err != nil {
			results[i].Warnings = append(results[i].Warnings, cacheWarning+err.Error())
		}
	}
	if err != nil {
		return nil, err
	}
	return results, nil
}

// ReadURL downloads a file of up to 16 MiB, such as a values file, with the
// client's retries and redirect rules.
func (c *Client) ReadURL(ctx context.Context, url string, access remote.Access) ([]byte, error) {
	if !c.usable() {
		return nil, errNoClient
	}
	u, err := transfer.ParseURL(url, c.opts.Remote)
	if err != nil {
		return nil, err
	}
	t, err := transfer.New(u, access, c.opts.Remote)
	if err != nil {
		return nil, err
	}
	return t.Get(ctx, transfer.Request{URL: u, Limit: transfer.MaxSmallBytes, Text: true, Quiet: true})
}

// obtain gets and checks a located chart. Only one that passes is cached.
func (c *Client) obtain(ctx context.Context, l *location, r Request) (result *Result, err error) {
	result = &Result{Source: l.source, Version: l.version, Warnings: l.warnings}
	pinned := transfer.NormalDigest(r.Digest)
	if l.local && r.Keyring == nil && pinned == "" && !r.Provenance {
		result.Chart, err = chart.LoadPath(l.source, c.opts.Load)
		return result, err
	}
	cache := c.cache()
	if l.local {
		cache.dir = ""
	}
	if result.Archive, result.Cached = cache.get(cmp.Or(l.digest, pinned)); !result.Cached {
		if result.Archive, err = l.download(ctx); err != nil {
			return nil, err
		}
	}
	if result.Digest = transfer.Digest(result.Archive); pinned != "" && pinned != result.Digest {
		return nil, &remote.DigestError{URL: l.source, Want: pinned, Got: result.Digest}
	}
	if result.Chart, err = chart.LoadArchive(bytes.NewReader(result.Archive), c.opts.Load); err != nil {
		return nil, fmt.Errorf("%s: %w", l.source, err)
	}
	metadata := result.Chart.Metadata()
	if result.FileName = l.fileName; result.FileName == "" {
		result.FileName = metadata.Name + "-" + metadata.Version + ".tgz"
	}
	if err := l.checkVersion(metadata, r.Version); err != nil {
		return nil, err
	}
	if err := verify(ctx, l, r, result); err != nil {
		return nil, err
	}
	if !result.Cached {
		if err := cache.put(result.Digest, result.Archive); err != nil {
			result.Warnings = append(result.Warnings, cacheWarning+err.Error())
		}
	}
	return result, nil
}

// checkVersion holds a URL or digest to the version asked for beside it. An
// index or a tag has made that choice already.
func (l *location) checkVersion(m chart.Metadata, version string) error {
	if l.local || l.version != "" || version == "" {
		return nil
	}
	_, err := versions.Pick(l.source, []string{m.Version}, version)
	return err
}

func verify(ctx context.Context, l *location, r Request, result *Result) (err error) {
	if r.Keyring == nil && !r.Provenance {
		return nil
	}
	result.Provenance, err = l.provenance(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return err
	case r.Keyring == nil:
		// Servers answer in many ways for a missing file: S3 with 403, for one.
		if err != nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("%s has no provenance file: %v", result.FileName, err))
		}
		return nil
	case err != nil && !errors.Is(err, remote.ErrNotFound):
		return fmt.Errorf("cannot verify %s without its provenance file: %w", result.FileName, err)
	}
	if result.Verification, err = r.Keyring.Verify(result.FileName, result.Archive, result.Provenance); err != nil {
		return err
	}
	// Indexes and tags are not signed, so they could offer another signed chart,
	// or an old version with known faults, in place of the one asked for.
	m := result.Chart.Metadata()
	if l.name != "" && l.name != m.Name || versions.Valid(l.version) && !versions.Covers(l.version, m.Version) {
		detail := fmt.Sprintf("asked for %s %s, got %s %s", l.name, l.version, m.Name, m.Version)
		return &provenance.Error{File: result.FileName, Reason: provenance.OtherFile, Detail: detail}
	}
	return nil
}
