package chart

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// Origins lists the places that set the value at path in r.Values: the winner
// first, then those it overrode. It covers the user's files and flags, the
// values.yaml of every chart on the way, globals and imports. A chart's file is
// named like its templates, as in "shop/charts/db/values.yaml". A list index is
// given as "0" or "[0]".
func (r *Resolved) Origins(path []string) []values.Origin {
	if r == nil {
		return nil
	}
	path = append(r.keys(), path...)
	root := r.root()
	var origins []values.Origin
	for _, source := range root.sources(path) {
		origins = append(origins, root.user.Origins(source)...)
		origins = append(origins, root.defaultOrigins(source)...)
	}
	if i := slices.Index(path, globalKey); len(origins) == 0 && i >= 0 && len(path) > i+3 {
		origins = root.pooledOrigins(root, path[i:])
	}
	// An import can lead to a place that was already reached.
	type place struct {
		file, flag string
		line       int
	}
	seen := map[place]bool{}
	return slices.DeleteFunc(origins, func(o values.Origin) bool {
		p := place{o.File, o.Flag, o.Line}
		repeated := seen[p] && o.Line > 0
		seen[p] = true
		return repeated
	})
}

// sources lists the paths that feed the value at path, the strongest first: for
// a subchart's global, the same global in each chart above it; then path itself.
func (r *Resolved) sources(path []string) [][]string {
	depth := 0
	for at := r; depth < len(path); depth++ {
		if at = at.subchart(path[depth]); at == nil {
			break
		}
	}
	var sources [][]string
	if depth < len(path) && path[depth] == globalKey {
		for level := range depth {
			sources = append(sources, slices.Concat(path[:level], path[depth:]))
		}
	}
	return append(sources, path)
}

// defaultOrigins lists the places in r and below that set path, imports last.
func (r *Resolved) defaultOrigins(path []string) []values.Origin {
	origins := r.writtenOrigins(path)
	for _, imp := range r.imports {
		if len(path) >= len(imp.to) && slices.Equal(path[:len(imp.to)], imp.to) && len(path) > 0 {
			for _, source := range r.sources(slices.Concat(imp.from, path[len(imp.to):])) {
				origins = append(origins, r.writtenOrigins(source)...)
			}
		}
	}
	return origins
}

// writtenOrigins is defaultOrigins without r's own imports.
func (r *Resolved) writtenOrigins(path []string) []values.Origin {
	origins := r.Chart.Values().Origins(path)
	for i := range origins {
		origins[i].File = r.Path() + "/" + valuesFile
	}
	if len(path) > 0 {
		if sub := r.subchart(path[0]); sub != nil {
			origins = append(origins, sub.defaultOrigins(path[1:])...)
		}
	}
	return origins
}

// pooledOrigins finds the subchart that added a deep global for all to see.
func (r *Resolved) pooledOrigins(root *Resolved, global []string) []values.Origin {
	if nested.Value(root.final, global...) == nil {
		return nil
	}
	var origins []values.Origin
	for _, sub := range r.Subcharts {
		path := append(sub.keys(), global...)
		origins = slices.Concat(origins, root.user.Origins(path), root.defaultOrigins(path), sub.pooledOrigins(root, global))
	}
	return origins
}

func (r *Resolved) root() *Resolved {
	for r.parent != nil {
		r = r.parent
	}
	return r
}

// defaultExcerpt is Values.Excerpt for an origin in the values.yaml of r or of
// a chart below it.
func (r *Resolved) defaultExcerpt(o values.Origin) string {
	if o.File == r.Path()+"/"+valuesFile {
		return r.Chart.Values().Excerpt(values.Origin{File: valuesFile, Line: o.Line})
	}
	for _, sub := range r.Subcharts {
		if text := sub.defaultExcerpt(o); text != "" {
			return text
		}
	}
	return ""
}
