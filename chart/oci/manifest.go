package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

const (
	// maxManifestBytes is the size up to which the OCI specification asks
	// registries and clients to accept a manifest.
	maxManifestBytes = 4 << 20
	// maxManifests limits how many manifests below an image index are read.
	maxManifests = 64
)

// manifest is an image manifest or, with Manifests, an image index.
type manifest struct {
	Config    ocispec.Descriptor
	Layers    []ocispec.Descriptor
	Manifests []ocispec.Descriptor
}

// manifest reads what ref names: a chart's manifest, or an image index around one.
func (r *Repository) manifest(ctx context.Context, ref Reference) (*Artifact, error) {
	m, described, err := r.fetchManifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	ref.Digest = described.Digest.String()
	kind := cmp.Or(m.Config.MediaType, described.MediaType)
	var pending []ocispec.Descriptor
	for read := 0; m.Config.MediaType != configType; read++ {
		if pending = r.likeliestFirst(append(pending, m.Manifests...)); len(pending) == 0 || read == maxManifests {
			return nil, fmt.Errorf("%s is %w: its type is %q", ref, ErrNotAChart, kind)
		}
		child := Reference{Registry: ref.Registry, Repository: ref.Repository, Digest: pending[0].Digest.String()}
		// A mirror may hold only some of an index's manifests.
		if m, _, err = r.fetchManifest(ctx, child); err != nil && !errors.Is(err, remote.ErrNotFound) {
			return nil, err
		}
		pending = pending[1:]
	}
	artifact := &Artifact{Reference: ref}
	for _, layer := range slices.Backward(m.Layers) {
		switch layer.MediaType {
		case chartType, legacyChartType:
			artifact.archive, artifact.ArchiveDigest = layer, layer.Digest.String()
		case provenanceType:
			artifact.provenance, artifact.Signed = layer, true
		}
	}
	if artifact.archive.Digest.Validate() != nil || artifact.Signed && artifact.provenance.Digest.Validate() != nil {
		return nil, fmt.Errorf("%s is %w: its manifest lists no valid chart layer", ref, ErrNotAChart)
	}
	return artifact, nil
}

// likeliestFirst orders the manifests of an index, which may also hold container
// images, attestations and other charts, and keeps as many as may be read.
func (r *Repository) likeliestFirst(children []ocispec.Descriptor) []ocispec.Descriptor {
	rank := func(d ocispec.Descriptor) int {
		switch {
		case d.Platform == nil && d.Annotations[ocispec.AnnotationTitle] == path.Base(r.ref.Repository):
			return 0
		case d.ArtifactType == configType:
			return 1
		case d.Platform == nil:
			return 2
		}
		return 3
	}
	children = slices.DeleteFunc(children, func(d ocispec.Descriptor) bool { return d.Digest.Validate() != nil })
	slices.SortStableFunc(children, func(a, b ocispec.Descriptor) int { return rank(a) - rank(b) })
	return children[:min(len(children), maxManifests)]
}

// fetchManifest gives the zero manifest for content that is not one.
func (r *Repository) fetchManifest(ctx context.Context, ref Reference) (m manifest, promised ocispec.Descriptor, err error) {
	var data []byte
	err = r.conn.do(ctx, ref.String(), func() (err error) {
		var body io.ReadCloser
		if promised, body, err = r.oras.FetchReference(ctx, cmp.Or(ref.Digest, tagOf(ref.Tag))); err != nil {
			return err
		}
		defer body.Close()
		data, err = (&transfer.Body{Reader: body, URL: ref.String(), Total: promised.Size, Limit: maxManifestBytes}).Bytes()
		return err
	})
	if err == nil {
		err = checkDigest(ref.String(), promised, data)
	}
	if err != nil || json.Unmarshal(data, &m) != nil {
		return manifest{}, promised, err
	}
	return m, promised, nil
}
