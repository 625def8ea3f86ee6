package chart

import "github.com/fairlead-sdk/fairlead/internal/nested"

const globalKey = "global"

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

// withPooledGlobals returns tree with each map at global.A.B replaced by the one
// at that place in source.
//
// Under Helm a chart and its subcharts hold one such map between them, so what
// a subchart adds to it, three or more levels below "global", reaches its
// parent and siblings. Charts can depend on that.
func (s *resolver) withPooledGlobals(tree, source map[string]any) map[string]any {
	own, _ := tree[globalKey].(map[string]any)
	if !s.spend(len(own)) {
		return tree
	}
	globals := draft{entries: own}
	for a, value := range own {
		entries, _ := value.(map[string]any)
		others := nested.Map(source, globalKey, a)
		if len(others) == 0 || !s.spend(len(entries)) {
			continue
		}
		group := draft{entries: entries}
		for b, value := range entries {
			_, isMap := value.(map[string]any)
			if pooled, ok := others[b].(map[string]any); ok && isMap {
				group.setMap(b, pooled)
			}
		}
		if group.owned {
			globals.setMap(a, group.entries)
		}
	}
	out := draft{entries: tree}
	if globals.owned {
		out.setMap(globalKey, globals.entries)
	}
	return out.entries
}

// spreadPooledGlobals hands the pooled maps in r's view to all charts below it.
func (s *resolver) spreadPooledGlobals(r *Resolved, view map[string]any) map[string]any {
	out := draft{entries: view}
	for _, sub := range r.Subcharts {
		if subView, ok := view[sub.Metadata.Name].(map[string]any); ok {
			out.setMap(sub.Metadata.Name, s.spreadPooledGlobals(sub, s.withPooledGlobals(subView, view)))
		}
	}
	return out.entries
}
