package oci

import (
	"context"
	"errors"
	"sync"

	"oras.land/oras-go/v2/registry"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// ImageResolver asks registries for the digests of container images, for
// render.PinImages. It is safe for concurrent use, and its zero value is anonymous.
type ImageResolver struct {
	opts        Options
	connections sync.Map // by repository
}

// NewImageResolver returns a resolver. It does no I/O.
//
// A chart can name any registry, so credentials must come from opts.Credentials or
// opts.ConfigFiles, which are asked for each one. Those in opts.Access are refused.
func NewImageResolver(opts Options) (*ImageResolver, error) {
	if opts.Access.HasCredentials() {
		return nil, errors.New("the credentials in Access would go to every registry that a chart names: use Credentials or ConfigFiles")
	}
	return &ImageResolver{opts: opts}, nil
}

// ResolveImage returns the digest of an image such as "docker.io/library/nginx:1.27".
// For an image of several platforms, that is the digest of its index.
func (r *ImageResolver) ResolveImage(ctx context.Context, image string) (digest string, err error) {
	if r == nil {
		return "", errors.New("the image resolver is nil")
	}
	ref, err := registry.ParseReference(image)
	if err != nil || ref.Reference == "" {
		return "", &remote.ReferenceError{Reference: image, Reason: "an image needs a registry, a path and a tag"}
	}
	key := ref.Registry + "/" + ref.Repository
	known, ok := r.connections.Load(key)
	if !ok {
		conn, err := connect(ref.Registry, ref.Repository, r.opts)
		if err != nil {
			return "", err
		}
		known, _ = r.connections.LoadOrStore(key, conn)
	}
	conn := known.(*connection)
	err = conn.do(ctx, image, func() error {
		described, err := conn.repository().Resolve(ctx, ref.Reference)
		digest = described.Digest.String()
		return err
	})
	return digest, err
}
