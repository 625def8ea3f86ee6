package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/kustomize"
)

// loadOther loads a SOURCE that is plain manifests or a Kustomize directory. It
// reports false for what must be a chart.
func (t *tool) loadOther(ctx context.Context, ref string, f *chartFlags) (source render.Source, isOther bool, err error) {
	if ref == "-" {
		data, err := t.readStdin(ctx)
		if err == nil {
			source, err = render.ReadManifests("stdin", bytes.NewReader(data), render.ManifestOptions{})
		}
		return source, true, err
	}
	holds := func(name string) bool {
		_, err := os.Lstat(filepath.Join(ref, name))
		return err == nil
	}
	info, statErr := os.Stat(ref)
	switch extension := strings.ToLower(filepath.Ext(ref)); {
	case statErr != nil, f.repository != "", holds("Chart.yaml"):
		return nil, false, nil
	case !info.IsDir() && extension != ".yaml" && extension != ".yml" && extension != ".json":
		return nil, false, nil
	case holds("kustomization.yaml"), holds("kustomization.yml"), holds("Kustomization"):
		source, err = kustomize.LoadPath(ref, kustomize.Options{})
	default:
		source, err = render.ManifestsPath(ref, render.ManifestOptions{})
	}
	return source, true, err
}
