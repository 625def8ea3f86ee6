package chart

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

const globalKey = "global"

// resolver combines value trees for one call of Resolve. It never writes to a
// map that it is given: results share whatever did not change, so that the
// only full copy is the last one.
type resolver struct {
	instances quota
	maxBytes  int64
	work      int64 // map entries that may still be visited or copied
	err       error // the first failure; results after it are meaningless
}

func newResolver(opts LoadOptions) *resolver {
	return &resolver{
		instances: quota{what: "subcharts", max: int64(opts.MaxCharts)},
		maxBytes:  opts.Values.TreeBytes,
		work:      opts.Values.TreeBytes / 8,
	}
}

// fail records err, and reports whether anything has failed.
func (s *resolver) fail(err error) bool {
	if s.err == nil {
		s.err = err
	}
	return s.err != nil
}

func (s *resolver) spend(entries int) bool {
	if s.work -= int64(entries); s.work < 0 && s.err == nil {
		s.err = &LimitError{Limit: "bytes of values", Max: s.maxBytes}
	}
	return s.err == nil
}

func publicLimit(err error) error {
	if limit, ok := errors.AsType[*yamltree.LimitError](err); ok {
		return &LimitError{Limit: limit.Limit, Max: limit.Max}
	}
	return err
}

// draft is a map that is copied when it is first changed.
type draft struct {
	entries map[string]any
	owned   bool
}

func (d *draft) own(extra int) map[string]any {
	if !d.owned {
		entries := make(map[string]any, len(d.entries)+extra)
		maps.Copy(entries, d.entries)
		d.entries, d.owned = entries, true
	}
	return d.entries
}

// setMap stores a map, unless that very map is there already.
func (d *draft) setMap(key string, value map[string]any) {
	if old, ok := d.entries[key].(map[string]any); !ok || !sameMap(old, value) {
		d.own(1)[key] = value
	}
}

func sameMap(a, b map[string]any) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// nulls says what a null does to the default below it.
type nulls bool

const (
	dropNulls nulls = false // both go
	keepNulls nulls = true  // the null stays, to act on a subchart's default later
)

// overlay returns top with whatever it lacks taken from base, at any depth.
func (s *resolver) overlay(top, base map[string]any, mode nulls) map[string]any {
	return s.overlayFor(nil, top, base, mode)
}

// overlayFor is overlay that keeps the nulls meant for the subcharts of r.
func (s *resolver) overlayFor(r *Resolved, top, base map[string]any, mode nulls) map[string]any {
	if len(top) == 0 && base != nil {
		return base
	}
	if mode == keepNulls && sameMap(top, base) || !s.spend(len(top)+len(base)) {
		return top
	}
	out := draft{entries: top}
	for key, below := range base {
		above, ok := top[key]
		switch {
		case !ok:
			out.own(len(base))[key] = below
		case above == nil && mode == dropNulls:
			delete(out.own(0), key)
		default:
			aboveMap, ok := above.(map[string]any)
			belowMap, ok2 := below.(map[string]any)
			if ok && ok2 {
				out.setMap(key, s.overlay(aboveMap, belowMap, mode || r != nil && r.subchart(key) != nil))
			}
		}
	}
	return out.entries
}

// settle returns r's view: given over r's defaults, with the view of each
// subchart under its name.
func (s *resolver) settle(r *Resolved, given map[string]any, mode nulls) map[string]any {
	out := draft{entries: s.overlayFor(r, given, r.defaults, mode)}
	for _, sub := range r.Subcharts {
		name := sub.Metadata.Name
		value, present := out.entries[name]
		subGiven, ok := value.(map[string]any)
		if !ok && present && value != nil {
			s.fail(notMapError(sub))
		}
		if !s.spend(len(subGiven)) {
			break
		}
		out.setMap(name, s.settle(sub, s.withGlobals(subGiven, out.entries), mode))
	}
	return out.entries
}

func notMapError(sub *Resolved) error {
	e := &values.Error{Err: fmt.Errorf("%s holds the values of a subchart, and so must be a map", strings.Join(sub.keys(), "."))}
	if origins := sub.parent.Origins([]string{sub.Metadata.Name}); len(origins) > 0 {
		e.File, e.Line, e.Flag = origins[0].File, origins[0].Line, origins[0].Flag
	}
	return e
}

// withGlobals returns a subchart's values with its parent's globals over its
// own. Where only one side has a map, the subchart's side stays.
func (s *resolver) withGlobals(child, parent map[string]any) map[string]any {
	own, ownOK := globalsOf(child)
	inherited, inheritedOK := globalsOf(parent)
	if !ownOK || !inheritedOK || !s.spend(len(own)+len(inherited)) {
		return child
	}
	globals := draft{entries: own}
	for key, value := range inherited {
		old, present := own[key]
		oldMap, wasMap := old.(map[string]any)
		newMap, isMap := value.(map[string]any)
		switch {
		case isMap && wasMap:
			globals.setMap(key, s.overlay(newMap, oldMap, keepNulls))
		case !present, !isMap && !wasMap:
			globals.own(len(inherited))[key] = value
		}
	}
	out := draft{entries: child}
	out.setMap(globalKey, globals.entries)
	return out.entries
}

// globalsOf reports false if "global" is set to something other than a map.
func globalsOf(tree map[string]any) (map[string]any, bool) {
	value, present := tree[globalKey]
	if !present {
		return map[string]any{}, true
	}
	globals, ok := value.(map[string]any)
	return globals, ok
}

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
	if len(r.Metadata.Dependencies) == 0 {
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
			table, ok := valueAt(gathered, imp.from).(map[string]any)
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
	child, childOK := valueAt(entry, []string{"child"}).(string)
	parent, parentOK := valueAt(entry, []string{"parent"}).(string)
	return child, parent, childOK && parentOK
}
