package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/render"
)

// postRenderFlags change what a source renders.
type postRenderFlags struct {
	program, id string
	args        []string
	skipHooks   bool

	labels, annotations, moves map[string]string
	pin                        bool
	ownerFile                  string
}

func (f *postRenderFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.program, "post-renderer", "", "program that reads the rendered manifests from stdin and prints those to use")
	flags.StringArrayVar(&f.args, "post-renderer-args", nil, "an argument for the post-renderer (repeatable)")
	flags.BoolVar(&f.skipHooks, "post-renderer-skip-hooks", false, "keep hooks from the post-renderer, as Helm 3 does")
	flags.StringVar(&f.id, "post-renderer-id", "", "a name that changes whenever the post-renderer's effect does; with one, an unchanged release is not rendered again")
	flags.StringToStringVar(&f.labels, "common-labels", nil, "labels to add to every object: a=b,c=d")
	flags.StringToStringVar(&f.annotations, "common-annotations", nil, "annotations to add to every object: a=b,c=d")
	flags.StringToStringVar(&f.moves, "move-images", nil, "move images to other registries: docker.io=mirror.example/hub,*=mirror.example")
	flags.BoolVar(&f.pin, "pin-images", false, "add to each image the digest that its registry has for it")
	flags.StringVar(&f.ownerFile, "owner", "", "file with an object, as kubectl get -o yaml prints it, that becomes the owner of the objects")
}

func (f *postRenderFlags) wrap(t *tool, source render.Source, plainHTTP bool) (render.Source, error) {
	if f.program != "" {
		// A program can read any file, so only the user can say that it is unchanged.
		post := render.PostRenderer{Text: f.run, SkipHooks: f.skipHooks}
		if f.id != "" {
			post.ID = fmt.Sprintf("%s-%.4x", f.id, sha256.Sum256(fmt.Appendf(nil, "%q %q", f.program, f.args)))
		}
		source = render.PostRender(source, post)
	} else if len(f.args) > 0 || f.skipHooks || f.id != "" {
		return nil, errors.New("the --post-renderer-* flags need --post-renderer")
	}
	if len(f.moves) > 0 {
		source = render.PostRender(source, render.MoveImages(f.moves))
	}
	if f.pin {
		resolver, err := oci.NewImageResolver(oci.Options{Remote: t.network(), PlainHTTP: plainHTTP, ConfigFiles: t.paths.Options().RegistryConfigFiles})
		if err != nil {
			return nil, err
		}
		source = render.PostRender(source, render.PinImages(resolver))
	}
	if len(f.labels) > 0 {
		source = render.PostRender(source, render.Labels(f.labels))
	}
	if len(f.annotations) > 0 {
		source = render.PostRender(source, render.Annotations(f.annotations))
	}
	if f.ownerFile != "" {
		owner, err := readOwner(f.ownerFile)
		if err != nil {
			return nil, fmt.Errorf("--owner: %w", err)
		}
		source = render.PostRender(source, render.OwnedBy(owner, owner.GroupVersionKind()))
	}
	return source, nil
}

func readOwner(file string) (*metav1.PartialObjectMetadata, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	owner := &metav1.PartialObjectMetadata{}
	return owner, yaml.Unmarshal(data, owner)
}

func (f *postRenderFlags) run(ctx context.Context, manifests []byte) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, f.program, f.args...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(manifests), &stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("running %s: %w\n%s", f.program, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return output, nil
}
