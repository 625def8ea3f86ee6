package main

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/kustomize"
)

// loadOther loads a SOURCE that is plain manifests or a Kustomize directory. It
// reports false for what must be a chart.
func (t *tool) loadOther(ctx context.Context, ref string, f *chartFlags) (source render.Source, isOther bool, err error) {
	holds := func(name string) bool {
		_, err := os.Lstat(filepath.Join(ref, name))
		return err == nil
	}
	info, _ := os.Stat(ref) // what is not there may be a remote chart
	isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(ref)))
	if ref != "-" && (info == nil || f.repository != "" || holds("Chart.yaml") || !info.IsDir() && !isManifest) {
		return nil, false, nil
	}
	source, err = t.loadPlain(ctx, ref, holds("kustomization.yaml") || holds("kustomization.yml") || holds("Kustomization"))
	return source, true, err
}

// loadPlain loads a Kustomize directory, or manifests from a path or stdin.
func (t *tool) loadPlain(ctx context.Context, path string, isKustomize bool) (render.Source, error) {
	switch {
	case isKustomize:
		return kustomize.LoadPathContext(ctx, path, kustomize.Options{})
	case path != "-":
		return render.ManifestsPath(path, render.ManifestOptions{})
	}
	data, err := t.readStdin(ctx)
	if err != nil {
		return nil, err
	}
	return render.ReadManifests("stdin", bytes.NewReader(data), render.ManifestOptions{})
}

// topLevel lists a file system's files without its subdirectories.
type topLevel struct{ fs.FS }

func (t topLevel) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(t.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return isDir(t.FS, e) }), err
}

// hasSubdirectory ignores those whose name starts with a dot, which are never read.
func hasSubdirectory(path string) bool {
	entries, _ := os.ReadDir(path) // loading the path reports a failure
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name()[0] != '.' && isDir(os.DirFS(path), e) })
}

// isDir follows a symbolic link at the top of fsys.
func isDir(fsys fs.FS, e fs.DirEntry) bool {
	info, err := fs.Stat(fsys, e.Name())
	return err == nil && info.IsDir()
}
