package engine

import (
	"maps"
	"reflect"
	"slices"
)

// addCollections replaces those of Sprig's functions that are slow, unbounded
// on cyclic values, or give their results in random order.
func addCollections(m map[string]any) {
	m["dict"] = (*Run).dict
	list := func(_ *Run, items ...any) any { return append(make([]any, 0, len(items)), items...) }
	m["list"], m["tuple"] = list, list
	m["empty"] = empty
	m["default"] = func(_ *Run, fallback any, given ...any) any {
		if len(given) == 0 || empty(given[0]) {
			return fallback
		}
		return given[0]
	}
	m["keys"] = func(r *Run, dicts ...map[string]any) []string {
		keys := []string{}
		for _, d := range dicts {
			keys = append(keys, r.sortedKeys(d)...)
		}
		return keys
	}
	m["values"] = func(r *Run, d map[string]any) []any {
		items := make([]any, 0, len(d))
		for _, key := range r.sortedKeys(d) {
			items = append(items, d[key])
		}
		return items
	}
	slice := m["mustSlice"].(func(any, ...any) (any, error))
	m["slice"] = func(list any, bounds ...any) (any, error) {
		part, err := slice(list, bounds...)
		if items, ok := part.([]any); ok {
			return slices.Clone(items), nil // else it would keep the other items in memory
		}
		return part, err
	}
	m["mustSlice"] = m["slice"]
	dig := m["dig"].(func(...any) (any, error))
	m["dig"] = func(args ...any) (any, error) {
		if last := len(args) - 1; last >= 0 {
			if d, ok := asMap(args[last]); ok {
				args[last] = d
			}
		}
		return dig(args...)
	}
	m["deepCopy"], m["mustDeepCopy"] = copier(m["mustDeepCopy"]), copier(m["mustDeepCopy"])
	for name, overwrite := range map[string]bool{"merge": false, "mergeOverwrite": true} {
		general := m[mustName(name)].(func(map[string]any, ...map[string]any) (any, error))
		m[name] = merger{overwrite, general}.all
		m[mustName(name)] = m[name]
	}
}

func sortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

func (r *Run) sortedKeys(m map[string]any) []string {
	keys := sortedKeys(m)
	for _, key := range keys {
		r.tick(ticksPerStep + len(key)/bytesPerTick)
	}
	return keys
}

func asMap(v any) (map[string]any, bool) {
	switch c := v.(type) {
	case map[string]any:
		return c, true
	case Values:
		return c, true
	}
	return nil, false
}

func empty(v any) bool { return !truth(v) }

func (r *Run) dict(pairs ...any) any {
	d := make(map[string]any, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		if key := r.toString(pairs[i]); i+1 < len(pairs) {
			d[key] = pairs[i+1]
		} else {
			d[key] = ""
		}
	}
	return d
}

// copier returns the function deepCopy, which leaves all but trees to Sprig.
func copier(sprigCopy any) func(*Run, any) any {
	general := sprigCopy.(func(any) (any, error))
	return func(r *Run, v any) any {
		switch v.(type) {
		case map[string]any, Values, []any, string, float64, *Capabilities:
			return r.deepCopy(v)
		}
		r.measure(v)
		copied, err := general(v)
		r.check(err)
		return copied
	}
}

// deepCopy copies the maps and lists of a tree. Templates cannot change
// anything else.
func (r *Run) deepCopy(v any) any {
	w := walk{run: r}
	copied := w.copy(v, 0)
	r.allocated(w.items * entryBytes)
	return copied
}

func (w *walk) copy(v any, depth int) any {
	switch c := v.(type) {
	case Values:
		return Values(w.copy(map[string]any(c), depth).(map[string]any))
	case map[string]any:
		w.visit(len(c), depth)
		copied := maps.Clone(c)
		for key, item := range c {
			switch item.(type) {
			case map[string]any, Values, []any, []string, map[string]string:
				w.run.tick(len(key) / bytesPerTick)
				copied[key] = w.copy(item, depth+1)
			}
		}
		w.run.trace.copied(c, copied)
		return copied
	case []any:
		w.visit(len(c), depth)
		copied := slices.Clone(c)
		for i, item := range c {
			copied[i] = w.copy(item, depth+1)
		}
		return copied
	case []string:
		w.visit(len(c), depth)
		return slices.Clone(c) // sortAlpha sorts these in place
	case map[string]string:
		w.visit(len(c), depth)
		return maps.Clone(c)
	}
	return v
}

// merger is merge or mergeOverwrite.
type merger struct {
	overwrite bool
	general   func(map[string]any, ...map[string]any) (any, error) // Sprig's, for maps of other types
}

func (m merger) all(r *Run, dst map[string]any, sources ...map[string]any) any {
	w := walk{run: r}
	for i, src := range sources {
		if dst == nil && src != nil {
			dst = map[string]any{}
		}
		m.merge(&w, dst, value{src, r.argShadow(i + 1)}, 0)
	}
	r.allocated(w.items * entryBytes)
	return dst
}

func (m merger) merge(w *walk, dst map[string]any, from value, depth int) {
	src, _ := asMap(from.v)
	w.visit(len(src), depth)
	trace := w.run.trace
	for key, item := range src {
		w.run.tick(1 + len(key)/bytesPerTick)
		old := dst[key]
		if item == nil && !m.overwrite {
			continue
		}
		sh := trace.entry(from, key, item)
		if reflect.ValueOf(old).Kind() == reflect.Map && reflect.ValueOf(item).Kind() == reflect.Map {
			into, plainOld := asMap(old)
			if _, plainItem := asMap(item); !plainOld || !plainItem {
				w.run.measure(old, item)
				_, err := m.general(map[string]any{key: old}, map[string]any{key: item})
				w.run.check(err)
			} else if into != nil {
				m.merge(w, into, value{item, sh}, depth+1)
			}
			if !empty(old) {
				continue
			}
		}
		if m.overwrite || empty(old) {
			dst[key] = item
			trace.store(dst, key, sh)
		}
	}
}
