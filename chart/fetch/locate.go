package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

// location is one archive, with what its source promises about it. The
// promises and the file name may be empty.
type location struct {
	source                string
	local                 bool
	name, version, digest string
	fileName              string
	warnings              []string
	download, provenance  func(context.Context) ([]byte, error)
}

// locator finds a request's archive. Making one uses no network.
type locator func(context.Context) (*location, error)

func failed(err error) locator {
	return func(context.Context) (*location, error) { return nil, err }
}

func (b *batch) locator(r Request) locator {
	switch {
	case r.Ref == "":
		return failed(&remote.ReferenceError{Reason: "no chart was named"})
	case r.Repository != "" && strings.Contains(r.Ref, "://"):
		return failed(&remote.ReferenceError{Reference: r.Ref, Reason: "with a repository, give only the chart's name"})
	case strings.HasPrefix(r.Repository, oci.Scheme):
		r.Ref = strings.TrimRight(r.Repository, "/") + "/" + r.Ref
	case r.Repository != "":
		source, err := b.byURL(r.Repository, r.Access)
		if err != nil {
			return failed(err)
		}
		return b.inRepository(source, r.Ref, r)
	case !strings.Contains(r.Ref, "://"):
		return b.pathOrName(r)
	}
	return func(ctx context.Context) (*location, error) {
		source, err := b.byURL(r.Ref, r.Access)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(r.Ref, oci.Scheme) {
			return b.inRegistry(ctx, r.Ref, r.Version, source.Access, r.PlainHTTP)
		}
		return b.atURL(source)
	}
}

// pathOrName prefers a path that exists to "repository/chart", as Helm does.
func (b *batch) pathOrName(r Request) locator {
	var pathErr error = &remote.ReferenceError{Reference: r.Ref, Reason: "local paths are not allowed"}
	if !b.opts.RemoteOnly {
		var info fs.FileInfo
		if info, pathErr = os.Stat(r.Ref); pathErr == nil {
			return onDisk(r.Ref, info, b.opts.Remote.MaxArchiveBytes)
		}
	}
	repository, name, ok := strings.Cut(r.Ref, "/")
	if !ok || repository == "" || name == "" || repository[0] == '.' || strings.Contains(name, "/") || strings.HasSuffix(name, ".tgz") {
		return failed(pathErr)
	}
	config, err := b.config()
	if err != nil {
		return failed(err)
	}
	source, err := config.Get(repository)
	if err != nil {
		return failed(fmt.Errorf("%w, and %w", pathErr, err))
	}
	source.Access = overlay(source.Access, r.Access)
	if strings.HasPrefix(source.URL, oci.Scheme) {
		return func(ctx context.Context) (*location, error) {
			return b.inRegistry(ctx, strings.TrimRight(source.URL, "/")+"/"+name, r.Version, source.Access, r.PlainHTTP)
		}
	}
	return b.inRepository(source, name, r)
}

func onDisk(file string, info fs.FileInfo, limit int64) locator {
	l := &location{source: file, local: true, fileName: filepath.Base(file)}
	l.download = func(context.Context) ([]byte, error) {
		switch {
		case !info.Mode().IsRegular():
			return nil, &remote.ReferenceError{Reference: file, Reason: "only an archive has a digest or signature to check"}
		case info.Size() > limit:
			return nil, &remote.TooLargeError{URL: file, Limit: limit}
		}
		return os.ReadFile(file)
	}
	l.provenance = func(context.Context) ([]byte, error) {
		data, err := os.ReadFile(file + ".prov")
		if errors.Is(err, fs.ErrNotExist) {
			return nil, remote.ErrNotFound
		}
		return data, err
	}
	return func(context.Context) (*location, error) { return l, nil }
}

func (b *batch) atURL(source repo.Repository) (*location, error) {
	client, err := repo.New(source, b.opts.Remote)
	if err != nil {
		return nil, err
	}
	return httpLocation(client, repo.Entry{URLs: []string{source.URL}}, source.URL)
}

func httpLocation(client *repo.Client, entry repo.Entry, address string) (*location, error) {
	u, err := transfer.ParseURL(address)
	if err != nil {
		return nil, err
	}
	l := &location{
		source:     transfer.Display(u),
		download:   func(ctx context.Context) ([]byte, error) { return client.Download(ctx, entry) },
		provenance: func(ctx context.Context) ([]byte, error) { return client.Provenance(ctx, entry) },
	}
	// The server chooses this name, and callers save files under it.
	if name := path.Base(u.Path); strings.HasSuffix(name, ".tgz") && !strings.ContainsAny(name, `\:`) && name[0] != '.' {
		l.fileName = name
	}
	return l, nil
}

func (b *batch) inRepository(source repo.Repository, name string, r Request) locator {
	if _, err := versions.Parse(r.Version); err != nil {
		return failed(err)
	}
	index, err := b.index(source, name, r.Index == Saved || r.Index == SavedIfNamed && r.Repository == "")
	if err != nil {
		return failed(err)
	}
	return func(ctx context.Context) (*location, error) {
		entry, warnings, err := index.find(ctx, name, r.Version)
		if err != nil {
			return nil, err
		}
		address, err := index.client.URL(entry)
		if err != nil {
			return nil, err
		}
		var l *location
		if strings.HasPrefix(address, oci.Scheme) {
			l, err = b.listedInRegistry(ctx, source, entry, address, r.PlainHTTP)
		} else if l, err = httpLocation(index.client, entry, address); err == nil {
			if l.digest = transfer.NormalDigest(entry.Digest); l.digest == "" && r.Digest == "" && r.Keyring == nil {
				warnings = append(warnings, fmt.Sprintf("the index has no digest for %s %s, so the download cannot be checked", name, entry.Version))
			}
		}
		if err != nil {
			return nil, err
		}
		l.name, l.version, l.warnings = name, entry.Version, warnings
		return l, nil
	}
}

// listedInRegistry follows an index entry whose URL starts with oci://.
func (b *batch) listedInRegistry(ctx context.Context, source repo.Repository, entry repo.Entry, address string, plainHTTP bool) (*location, error) {
	access := source.Access.Anonymous()
	access.CA, access.CAFile = nil, "" // they would shut out a public registry
	if source.Access.PassCredentials || sameServer(source.URL, address, plainHTTP) {
		access = source.Access
	}
	registry, err := b.byURL(address, access)
	if err != nil {
		return nil, err
	}
	version := entry.Version
	if ref, err := oci.ParseReference(address); err == nil && ref.Tag != "" {
		version = ""
	}
	l, err := b.inRegistry(ctx, address, version, registry.Access, plainHTTP)
	if err != nil {
		return nil, err
	}
	// Publishers put either the archive's digest or the manifest's in the index.
	if want := transfer.NormalDigest(entry.Digest); want != "" && want != l.digest && !strings.HasSuffix(l.source, "@"+want) {
		return nil, &remote.DigestError{URL: l.source, Want: want, Got: l.digest}
	}
	return l, nil
}

func sameServer(repository, registry string, plainHTTP bool) bool {
	scheme := "https://"
	if plainHTTP {
		scheme = "http://"
	}
	a, errA := url.Parse(repository)
	b, errB := url.Parse(scheme + strings.TrimPrefix(registry, oci.Scheme))
	return errA == nil && errB == nil && transfer.Origin(a) == transfer.Origin(b)
}

func (b *batch) inRegistry(ctx context.Context, ref, version string, access remote.Access, plainHTTP bool) (*location, error) {
	repository, err := oci.Open(ref, oci.Options{
		Remote: b.opts.Remote, Access: access, PlainHTTP: plainHTTP,
		ConfigFiles: b.opts.RegistryConfigFiles, Credentials: b.opts.RegistryCredentials,
	})
	if err != nil {
		return nil, err
	}
	artifact, err := repository.Resolve(ctx, version)
	if err != nil {
		return nil, err
	}
	l := &location{
		source:     artifact.Reference.String(),
		name:       path.Base(artifact.Reference.Repository),
		digest:     artifact.ArchiveDigest,
		download:   func(ctx context.Context) ([]byte, error) { return repository.Download(ctx, artifact) },
		provenance: func(ctx context.Context) ([]byte, error) { return repository.Provenance(ctx, artifact) },
	}
	if !strings.Contains(ref, "@") { // beside a digest, a tag decides nothing
		l.version = artifact.Reference.Tag
	}
	return l, nil
}
