package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"strings"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// PushOptions tunes [Push].
type PushOptions struct {
	Options
	// Provenance is the chart's provenance file, if it is signed.
	Provenance []byte
	// Created is recorded in the manifest unless it is zero. Without it, the
	// same archive always gives the same manifest digest.
	Created time.Time
	// Load limits the archive.
	Load chart.LoadOptions
}

// Push uploads a chart archive. As with Helm, the chart's name is added to
// base, such as oci://registry.example/charts, and its version is the tag.
func Push(ctx context.Context, base string, archive []byte, opts PushOptions) (*Artifact, error) {
	c, err := chart.LoadArchive(bytes.NewReader(archive), opts.Load)
	if err != nil {
		return nil, err
	}
	metadata := c.Metadata()
	if _, path, _ := strings.Cut(strings.TrimPrefix(base, Scheme), "/"); strings.ContainsAny(path, ":@") {
		return nil, &remote.ReferenceError{Reference: base, Reason: "leave out the tag or digest: the chart's name and version are added"}
	}
	r, err := Open(strings.TrimRight(base, "/")+"/"+metadata.Name+":"+metadata.Version, opts.Options)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	manifest := ocispec.Manifest{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   ocispec.MediaTypeImageManifest,
		Annotations: annotations(metadata, opts.Created),
	}
	artifact := &Artifact{Reference: r.ref, Signed: len(opts.Provenance) > 0}
	uploads := []func() error{
		func() (err error) { manifest.Config, err = r.upload(ctx, configType, config); return err },
		func() (err error) { artifact.archive, err = r.upload(ctx, chartType, archive); return err },
	}
	if artifact.Signed {
		uploads = append(uploads, func() (err error) {
			artifact.provenance, err = r.upload(ctx, provenanceType, opts.Provenance)
			return err
		})
	}
	if err := parallel.First(ctx, uploads...); err != nil {
		return nil, err
	}
	if manifest.Layers = append(manifest.Layers, artifact.archive); artifact.Signed {
		manifest.Layers = append(manifest.Layers, artifact.provenance)
	}
	data, err := json.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	described := content.NewDescriptorFromBytes(manifest.MediaType, data)
	err = r.conn.do(ctx, r.ref.String(), func() error {
		return r.oras.PushReference(ctx, described, bytes.NewReader(data), tagOf(r.ref.Tag))
	})
	if err != nil {
		return nil, err
	}
	artifact.Reference.Digest, artifact.ArchiveDigest = described.Digest.String(), artifact.archive.Digest.String()
	return artifact, nil
}

func (r *Repository) upload(ctx context.Context, mediaType string, data []byte) (ocispec.Descriptor, error) {
	blob := content.NewDescriptorFromBytes(mediaType, data)
	return blob, r.conn.do(ctx, r.ref.String(), func() error {
		// A failed look is no obstacle: the upload will tell what is wrong.
		if there, _ := r.oras.Blobs().Exists(ctx, blob); there {
			return nil
		}
		return r.oras.Blobs().Push(ctx, blob, bytes.NewReader(data))
	})
}

func annotations(m chart.Metadata, created time.Time) map[string]string {
	var authors []string
	for _, maintainer := range m.Maintainers {
		author := maintainer.Name
		if maintainer.Email != "" {
			author += " (" + maintainer.Email + ")"
		}
		authors = append(authors, author)
	}
	result := map[string]string{
		ocispec.AnnotationDescription: m.Description,
		ocispec.AnnotationURL:         m.Home,
		ocispec.AnnotationAuthors:     strings.Join(authors, ", "),
	}
	if len(m.Sources) > 0 {
		result[ocispec.AnnotationSource] = m.Sources[0]
	}
	if !created.IsZero() {
		result[ocispec.AnnotationCreated] = created.UTC().Format(time.RFC3339)
	}
	maps.Copy(result, m.Annotations)
	result[ocispec.AnnotationTitle], result[ocispec.AnnotationVersion] = m.Name, m.Version
	maps.DeleteFunc(result, func(_, value string) bool { return strings.TrimSpace(value) == "" })
	return result
}
