// Package oci pushes charts to OCI registries and pulls them, in the format
// that Helm uses. Errors are those of package remote.
package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	orasremote "oras.land/oras-go/v2/registry/remote"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

const (
	configType      = "application/vnd.cncf.helm.config.v1+json"
	chartType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartType = "application/tar+gzip"
	provenanceType  = "application/vnd.cncf.helm.chart.provenance.v1.prov"

	maxTags = 200_000
)

// ErrNotAChart means that a reference names something else, such as a
// container image.
var ErrNotAChart = errors.New("not a Helm chart")

var errNotOpen = errors.New("the repository was not made by oci.Open")

// Repository holds the versions of one chart. It is safe for concurrent use.
type Repository struct {
	ref  Reference
	conn *connection
	oras *orasremote.Repository
}

// Open returns the repository that ref names. It reads the certificate files
// that opts names, and does no other I/O.
func Open(ref string, opts Options) (*Repository, error) {
	parsed, err := ParseReference(ref)
	if err != nil {
		return nil, err
	}
	conn, err := connect(parsed.Registry, parsed.Repository, opts)
	if err != nil {
		return nil, err
	}
	return &Repository{ref: parsed, conn: conn, oras: conn.repository()}, nil
}

func (r *Repository) name() string {
	return Reference{Registry: r.ref.Registry, Repository: r.ref.Repository}.String()
}

// Versions lists the tags that are semantic versions, newest first. Tags such as
// v1.2.0, and after them such as 1.2 or 2025.04.09, count only if there are no
// others, since a container image of the same name is often tagged that way.
func (r *Repository) Versions(ctx context.Context) ([]string, error) {
	if r == nil || r.conn == nil {
		return nil, errNotOpen
	}
	var plain, prefixed, loose []string
	err := r.conn.do(ctx, r.name(), func() error {
		plain, prefixed, loose = nil, nil, nil
		count := 0
		return r.oras.Tags(ctx, "", func(page []string) error {
			if count += len(page); count > maxTags {
				return fmt.Errorf("more than %d tags", maxTags)
			}
			for _, tag := range page {
				switch version := versionOf(tag); {
				case !strings.Contains(tag, ".") || !isTag(tag) || !versions.Valid(version):
				case !versions.Exact(version):
					loose = append(loose, version)
				case strings.HasPrefix(tag, "v"):
					prefixed = append(prefixed, version)
				default:
					plain = append(plain, version)
				}
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	for _, found := range [][]string{plain, prefixed, loose} {
		if found != nil {
			versions.Sort(found, func(v string) string { return v })
			return found, nil
		}
	}
	return nil, nil
}

// Artifact is one version of a chart in a registry.
type Artifact struct {
	// Reference holds the manifest's digest, and the tag if there was one.
	Reference Reference
	// ArchiveDigest is the digest of the chart archive, as "sha256:HEX".
	ArchiveDigest string
	// Signed reports whether there is a provenance file.
	Signed bool

	archive, provenance ocispec.Descriptor
}

// Resolve finds a version, and reads its manifest. A tag that is spelled like
// version wins; otherwise version is a range, or empty for the newest that is
// not a prerelease. A tag or digest in the repository's reference takes its place.
func (r *Repository) Resolve(ctx context.Context, version string) (*Artifact, error) {
	if r == nil || r.conn == nil {
		return nil, errNotOpen
	}
	ref := r.ref
	within, rangeErr := versions.Parse(version)
	if ref.Tag != "" && version != "" && version != ref.Tag && (rangeErr != nil || !within.Contains(ref.Tag)) {
		return nil, &remote.ReferenceError{Reference: ref.String(), Reason: fmt.Sprintf("its tag does not match the version %q", version)}
	}
	if ref.Digest != "" {
		return r.manifest(ctx, ref)
	}
	isRange := ref.Tag == "" && rangeErr == nil && !versions.Exact(version)
	if version = cmp.Or(ref.Tag, version); !isRange && !isTag(version) {
		return nil, &remote.ReferenceError{Reference: version, Reason: "not a version, a version range or a tag"}
	}
	var missing error
	if isTag(version) {
		ref.Tag = version
		artifact, err := r.manifest(ctx, ref)
		switch {
		case isRange && (errors.Is(err, remote.ErrNotFound) || errors.Is(err, remote.ErrUnauthorized) || errors.Is(err, ErrNotAChart)):
			// No chart has the tag 2.1, so it means 2.1.x.
		case errors.Is(err, remote.ErrNotFound) && versions.Exact(version):
			missing = err // 1.0.0 may be there as 1.0.0+a; if not, name its neighbours
		default:
			return artifact, err
		}
	}
	available, err := r.Versions(ctx)
	if err != nil {
		return nil, cmp.Or(missing, err)
	}
	if ref.Tag, err = versions.Pick(r.name(), available, version); err != nil {
		return nil, err
	}
	return r.manifest(ctx, ref)
}

// Download returns the chart archive of a resolved artifact, after checking its
// digest.
func (r *Repository) Download(ctx context.Context, a *Artifact) ([]byte, error) {
	if err := r.usable(a); err != nil {
		return nil, err
	}
	opts := r.conn.transfer.Options
	return r.blob(ctx, a, a.archive, transfer.Body{Limit: opts.MaxArchiveBytes, OnProgress: opts.OnProgress})
}

// Provenance returns the provenance file of a resolved artifact. For an
// unsigned chart the error matches [remote.ErrNotFound].
func (r *Repository) Provenance(ctx context.Context, a *Artifact) ([]byte, error) {
	if err := r.usable(a); err != nil {
		return nil, err
	}
	if !a.Signed {
		return nil, fmt.Errorf("provenance file of %s: %w", a.Reference, remote.ErrNotFound)
	}
	return r.blob(ctx, a, a.provenance, transfer.Body{Limit: transfer.MaxSmallBytes})
}

func (r *Repository) usable(a *Artifact) error {
	if r == nil || r.conn == nil {
		return errNotOpen
	}
	if a == nil || a.archive.Digest == "" {
		return errors.New("the artifact was not made by Resolve or Push")
	}
	return nil
}

func (r *Repository) blob(ctx context.Context, a *Artifact, layer ocispec.Descriptor, settings transfer.Body) (data []byte, err error) {
	shown := a.Reference
	if shown.Tag != "" {
		shown.Digest = ""
	}
	settings.URL, settings.Total = shown.String(), layer.Size
	if layer.Size > settings.Limit {
		return nil, &remote.TooLargeError{URL: settings.URL, Limit: settings.Limit}
	}
	err = r.conn.do(ctx, settings.URL, func() error {
		reader, err := r.oras.Blobs().Fetch(ctx, layer)
		if err != nil {
			return err
		}
		defer reader.Close()
		body := settings
		body.Reader = reader
		data, err = body.Bytes()
		return err
	})
	if err == nil {
		err = checkDigest(settings.URL, layer, data)
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

func checkDigest(shown string, promised ocispec.Descriptor, data []byte) error {
	if got := promised.Digest.Algorithm().FromBytes(data); got != promised.Digest {
		return &remote.DigestError{URL: shown, Want: promised.Digest.String(), Got: got.String()}
	}
	return nil
}
