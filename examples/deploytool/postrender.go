package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/render"
)

// postRenderFlags change what a source renders.
type postRenderFlags struct {
	program, id string
	args        []string
	skipHooks   bool
}

func (f *postRenderFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.program, "post-renderer", "", "program that reads the rendered manifests from stdin and prints those to use")
	flags.StringArrayVar(&f.args, "post-renderer-args", nil, "an argument for the post-renderer (repeatable)")
	flags.BoolVar(&f.skipHooks, "post-renderer-skip-hooks", false, "keep hooks from the post-renderer, as Helm 3 does")
	flags.StringVar(&f.id, "post-renderer-id", "", "a name that changes whenever the post-renderer's effect does; with one, an unchanged release is not rendered again")
}

func (f *postRenderFlags) wrap(source render.Source) (render.Source, error) {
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
	return source, nil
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
