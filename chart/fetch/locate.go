package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// locator finds a request's archive, and passes it to obtain. If that fails, it
// may try another. Making a locator uses no network.
type locator func(ctx context.Context, obtain func(*location) error) error

// once is a locator with one place to look.
func once(find func(context.Context) (*location, error)) locator {
	return func(ctx context.Context, obtain func(*location) error) error {
		l, err := find(ctx)
		if err != nil {
			return err
		}
		return obtain(l)
	}
}

func failed(err error) locator {
	return func(context.Context, func(*location) error) error { return err }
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
	return once(func(ctx context.Context) (*location, error) {
		source, err := b.byURL(r.Ref, r.Access)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(r.Ref, oci.Scheme) {
			return inRegistry(ctx, r.Ref, r.Version, b.registryOptions(source.Access, r.PlainHTTP))
		}
		return b.atURL(source)
	})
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
		return once(func(ctx context.Context) (*location, error) {
			return inRegistry(ctx, strings.TrimRight(source.URL, "/")+"/"+name, r.Version, b.registryOptions(source.Access, r.PlainHTTP))
		})
	}
	return b.inRepository(source, name, r)
}

func onDisk(file string, info fs.FileInfo, limit int64) locator {
	l := &location{source: file, local: true, fileName: filepath.Base(file)}
	l.download = func(context.Context) ([]byte, error) {
		if !info.Mode().IsRegular() {
			return nil, &remote.ReferenceError{Reference: file, Reason: "only an archive has a digest or signature to check"}
		}
		return transfer.ReadFile(file, limit)
	}
	l.provenance = func(context.Context) ([]byte, error) {
		data, err := transfer.ReadFile(file+".prov", transfer.MaxSmallBytes)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, remote.ErrNotFound
		}
		return data, err
	}
	return once(func(context.Context) (*location, error) { return l, nil })
}

func (b *batch) atURL(source repo.Repository) (*location, error) {
	client, err := repo.New(source, b.opts.Remote)
	if err != nil {
		return nil, err
	}
	return b.fileLocation(client, repo.Entry{URLs: []string{source.URL}}, source.URL)
}

func (b *batch) fileLocation(client *repo.Client, entry repo.Entry, address string) (*location, error) {
	u, err := transfer.ParseURL(address, b.opts.Remote)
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
	return func(ctx context.Context, obtain func(*location) error) error {
		from := func(x *repo.Index) error {
			l, err := b.listed(ctx, index, x, name, r)
			if err != nil {
				return err
			}
			return obtain(l)
		}
		if saved := index.saved(ctx); saved != nil {
			if err := from(saved); !suggestsStaleIndex(err) {
				return err
			}
		}
		live, err := index.live(ctx)
		if err != nil {
			return err
		}
		return from(live)
	}
}

// suggestsStaleIndex reports whether the server's index may succeed where a saved
// one failed: a version was added, published again or moved, or its signed URL
// has expired.
func suggestsStaleIndex(err error) bool {
	return errors.Is(err, remote.ErrNotFound) || errors.Is(err, remote.ErrUnauthorized) || errors.As(err, new(*remote.DigestError))
}

// listed follows the entry that x, read from index, has for a request.
func (b *batch) listed(ctx context.Context, index *sharedIndex, x *repo.Index, name string, r Request) (*location, error) {
	entry, err := x.Find(name, r.Version)
	if err != nil {
		return nil, err
	}
	var warnings []string
	for _, skipped := range x.Skipped {
		if skipped.Name == name && entry.Version != r.Version && len(warnings) < 3 {
			warnings = append(warnings, "an invalid index entry was skipped: "+skipped.String())
		}
	}
	address, err := index.client.URL(entry)
	if err != nil {
		return nil, err
	}
	var l *location
	if strings.HasPrefix(address, oci.Scheme) {
		l, err = b.listedInRegistry(ctx, index.source, entry, address, r.PlainHTTP)
	} else if l, err = b.fileLocation(index.client, entry, address); err == nil {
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
