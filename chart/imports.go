package chart

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// valueImport is one entry of import-values, as paths in the parent's values.
type valueImport struct {
	from, to []string
}

// gatherDefaults folds the defaults of subcharts, and what is imported from
// them, into the defaults of each chart that declares dependencies.
func (s *resolver) gatherDefaults(r *Resolved) {
	for _, sub := range r.Subcharts {
		s.gatherDefaults(sub)
	}
	if r.Metadata.Dependencies == nil {
		return
	}
	gathered := s.settle(r, nil, keepNulls)
	var imported map[string]any
	for i := range r.Metadata.Dependencies {
		d := &r.Metadata.Dependencies[i]
		entries := d.ImportValues
		d.ImportValues = nil
		for _, entry := range entries {
			child, parent, ok := importPaths(entry)
			if !ok {
				s.fail(&FileError{File: r.Path() + "/" + metadataFile,
					Err: fmt.Errorf("import-values of %s: an entry must be a name, or a map with child and parent", d.Name)})
				return
			}
			d.ImportValues = append(d.ImportValues, map[string]any{"child": child, "parent": parent})
			imp := valueImport{from: strings.Split(d.Name+"."+child, ".")}
			if parent != "." {
				imp.to = strings.Split(parent, ".")
			}
			table, ok := nested.Value(gathered, imp.from...).(map[string]any)
			if !ok || !s.spend(len(imp.to)) {
				continue
			}
			for _, key := range slices.Backward(imp.to) {
				table = map[string]any{key: table}
			}
			r.imports = append(r.imports, imp)
			imported = s.overlay(imported, table, keepNulls)
		}
	}
	r.defaults = s.overlay(gathered, imported, keepNulls)
}

func importPaths(entry any) (child, parent string, ok bool) {
	if name, ok := entry.(string); ok {
		return "exports." + name, ".", true
	}
	child, childOK := nested.Value(entry, "child").(string)
	parent, parentOK := nested.Value(entry, "parent").(string)
	return child, parent, childOK && parentOK
}
