package chart

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
)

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
		instances: quota{what: subchartCount, max: int64(opts.MaxCharts)},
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
		s.err = limit.Exceeded(valuesBytes, s.maxBytes)
	}
	return s.err == nil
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
		view := s.settle(sub, s.withGlobals(subGiven, out.entries), mode)
		out.setMap(name, view)
		out.entries = s.withPooledGlobals(out.entries, view)
	}
	return s.spreadPooledGlobals(r, out.entries)
}

func notMapError(sub *Resolved) error {
	e := &values.Error{Err: fmt.Errorf("%s holds the values of a subchart, and so must be a map", valuepath.Format(sub.keys()))}
	if origins := sub.parent.Origins([]string{sub.Metadata.Name}); len(origins) > 0 {
		e.File, e.Line, e.Flag = origins[0].File, origins[0].Line, origins[0].Flag
	}
	return e
}
