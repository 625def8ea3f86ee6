package render

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// anyRegistry is the key of MoveImages that matches every image.
const anyRegistry = "*"

// MoveImages returns a post-renderer that moves the images which [Result.Images] finds
// to other registries. Each key is a registry, with or without a path, and is replaced
// by its value. The longest key that matches is used. The key "*" stands for the
// registry of any other image that is not yet below one of the values.
//
// Short names are expanded first, so {"docker.io": "mirror.example/hub"} turns
// nginx:1.27 into mirror.example/hub/library/nginx:1.27. Tags and digests are kept.
func MoveImages(registries map[string]string) PostRenderer {
	moves, invalid := parseMoves(registries)
	return PostRenderer{ID: idOf("move-images", registries), Func: func(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		if invalid != nil {
			return nil, invalid
		}
		for _, use := range validImages(ctx, objects) {
			moved := moveImage(use.name, moves)
			if !strings.Contains(moved.repository, "/") { // it would be read as an image on Docker Hub
				return nil, fmt.Errorf("%w: cannot move %s to %s, which is a registry without a path", ErrInvalidInput, use.name.repository, moved.repository)
			} else if moved != use.name {
				use.parent[use.key] = moved.String()
			}
		}
		return objects, nil
	}}
}

func parseMoves(registries map[string]string) (map[string]string, error) {
	moves := make(map[string]string, len(registries))
	for _, key := range slices.Sorted(maps.Keys(registries)) {
		from, validFrom := parseImagePrefix(key)
		if key == anyRegistry {
			from, validFrom = key, true
		}
		to, validTo := parseImagePrefix(registries[key])
		if !validFrom || !validTo {
			return nil, fmt.Errorf("%w: cannot move images from %q to %q: each must be a registry's host, with or without a path", ErrInvalidInput, key, registries[key])
		}
		if other, again := moves[from]; again && other != to {
			return nil, fmt.Errorf("%w: cannot move images from %s to both %s and %s", ErrInvalidInput, from, other, to)
		}
		moves[from] = to
	}
	return moves, nil
}

func moveImage(name imageName, moves map[string]string) imageName {
	longest, isThere := "", false
	for from, to := range moves {
		if name.isBelow(from) && len(from) > len(longest) {
			longest = from
		}
		isThere = isThere || name.isBelow(to)
	}
	if longest != "" {
		// A target may be below its own key, and then holds images that need not move.
		if to := moves[longest]; !name.isBelow(to) || len(to) < len(longest) {
			name.repository = to + name.repository[len(longest):]
		}
	} else if to, ok := moves[anyRegistry]; ok && !isThere {
		_, path, _ := strings.Cut(name.repository, "/")
		name.repository = to + "/" + path
	}
	return name
}

// ImageResolver asks registries for the digests of images. Package chart/oci has one.
type ImageResolver interface {
	// ResolveImage takes a full name with a tag, such as "docker.io/library/nginx:1.27",
	// and returns a digest such as "sha256:HEX". It may be called concurrently.
	ResolveImage(ctx context.Context, image string) (digest string, err error)
}

// resolverCalls is how many images are resolved at once.
const resolverCalls = 8

// PinImages returns a post-renderer that adds a digest to each image which
// [Result.Images] finds without one, as in nginx:1.27@sha256:HEX. An image that
// cannot be resolved fails the render.
//
// The post-renderer has no ID, so every deploy asks again, and upgrades the release if
// a tag has moved. Set its ID to keep the digests until other inputs change.
func PinImages(resolver ImageResolver) PostRenderer {
	pin := &imagePinner{resolver}
	return PostRenderer{Func: pin.all}
}

type imagePinner struct{ resolver ImageResolver }

func (p *imagePinner) all(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	if p.resolver == nil {
		return nil, fmt.Errorf("%w: the image resolver is nil", ErrInvalidInput)
	}
	uses := map[string][]imageUse{}
	for _, use := range validImages(ctx, objects) {
		if use.name.digest == "" {
			use.name.tag = cmp.Or(use.name.tag, "latest")
			uses[use.name.String()] = append(uses[use.name.String()], use)
		}
	}
	images := slices.Sorted(maps.Keys(uses))
	digests := make([]string, len(images))
	err := parallel.Each(ctx, len(images), resolverCalls, func(i int) (err error) {
		if digests[i], err = p.resolve(ctx, images[i]); err != nil {
			return fmt.Errorf("resolving the image %s of %s: %w", images[i], uses[images[i]][0].object, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, image := range images {
		for _, use := range uses[image] {
			use.parent[use.key] = use.text() + "@" + digests[i]
		}
	}
	return objects, nil
}

// resolve gives all renders of one deploy the same digest.
func (p *imagePinner) resolve(ctx context.Context, image string) (string, error) {
	type call struct {
		pinner *imagePinner
		image  string
	}
	return repeat(postRunOf(ctx).input.Draws, call{p, image}, func() (string, error) {
		digest, err := p.resolver.ResolveImage(ctx, image)
		if err == nil && !imagePatterns().digest.MatchString(digest) {
			err = fmt.Errorf("%w: the resolver returned %q, which is not a digest", ErrInvalidInput, shorten(digest))
		}
		return digest, err
	})
}

type imageUse struct {
	imageField
	name   imageName
	object string
}

// validImages returns the uses of images, and warns of those with invalid names.
func validImages(ctx context.Context, objects []*unstructured.Unstructured) (uses []imageUse) {
	for _, u := range objects {
		for _, f := range imageFields(u) {
			label := Object{Unstructured: u}.label()
			if name, valid := parseImage(f.text()); valid {
				uses = append(uses, imageUse{f, name, label})
			} else {
				postRunOf(ctx).warnf("%s: %s is not a valid image name, and is left as it is", label, f.path)
			}
		}
	}
	return uses
}
