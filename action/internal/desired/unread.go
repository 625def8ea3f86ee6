package desired

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/spelling"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/render"
)

const (
	// maxSuspects bounds the keys that are searched for in a chart's files.
	maxSuspects = 20
	// maxCompared bounds the names that are compared in search of near misses.
	maxCompared = 100_000
	maxKey      = 128
)

// suspect is a key of the user's values that the chart does not declare.
type suspect struct {
	path  []string
	meant string // the nearest declared key beside it, if any is near
}

// unreadValues warns of the user's values that no template reads. Unlike lint, it
// looks only at a chart's outermost keys and at near misses, which takes no second
// render unless there is such a key that no template names.
func unreadValues(ctx context.Context, rendered *render.Result, given map[string]any) (warnings []string) {
	if len(given) == 0 || rendered.Chart.Chart == nil {
		return nil
	}
	var s search
	s.chart(rendered.Chart, given, nil)
	if len(s.suspects) == 0 {
		return nil
	}
	texts := strings.Join(redact.Scalars(given), "\n") // tpl may run them
	suspects := slices.DeleteFunc(s.suspects, func(k suspect) bool {
		name := k.path[len(k.path)-1]
		return strings.Contains(texts, "."+name) || mentions(rendered.Chart.Chart, name)
	})
	if len(suspects) == 0 {
		return nil
	}
	reads, _ := rendered.ValuesRead(ctx) // without them, nothing is certain
	for _, k := range suspects {
		if len(reads) == 0 || slices.ContainsFunc(reads, func(r render.ValueRead) bool {
			n := min(len(r.Path), len(k.path))
			return slices.Equal(r.Path[:n], k.path[:n]) && (r.Whole || n == len(k.path))
		}) {
			continue
		}
		warning := "no template reads the value " + valuepath.Format(k.path)
		if k.meant != "" {
			warning += "; did you mean " + valuepath.Format(append(slices.Clip(k.path[:len(k.path)-1]), k.meant)) + "?"
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

type search struct {
	suspects []suspect
	compared int
}

func (s *search) chart(c *chart.Resolved, given map[string]any, path []string) {
	own := maps.Clone(given)
	for _, sub := range c.Subcharts {
		if section, _ := given[sub.Metadata.Name].(map[string]any); len(section) > 0 {
			s.chart(sub, section, append(slices.Clip(path), sub.Metadata.Name))
		}
	}
	for _, sub := range c.Chart.Subcharts() {
		delete(own, sub.Metadata().Name)
	}
	for _, d := range c.Chart.Metadata().Dependencies {
		delete(own, cmp.Or(d.Alias, d.Name))
		for condition := range strings.SplitSeq(d.Condition, ",") {
			first, _, _ := strings.Cut(strings.TrimSpace(condition), ".")
			delete(own, first)
		}
	}
	// By custom, keys with these prefixes only hold YAML anchors.
	maps.DeleteFunc(own, func(key string, _ any) bool {
		return key == "global" || key == "tags" || key == "enabled" || strings.HasPrefix(key, "x-") || strings.IndexAny(key, "._") == 0
	})
	if len(own) > 0 {
		s.keys(c.Chart.Values().Map(), own, path, true)
	}
}

func (s *search) keys(declared, given map[string]any, path []string, outermost bool) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		at := append(slices.Clip(path), key)
		if value, known := declared[key]; known {
			below, _ := value.(map[string]any)
			if inner, _ := given[key].(map[string]any); len(below) > 0 {
				s.keys(below, inner, at, false)
			}
			continue
		}
		if s.compared += len(declared); s.compared > maxCompared || len(s.suspects) == maxSuspects || len(key) > maxKey {
			continue
		}
		if meant := spelling.Closest(key, slices.Collect(maps.Keys(declared))); meant != "" || outermost {
			s.suspects = append(s.suspects, suspect{at, meant})
		}
	}
}

// mentions reports whether a template may read a key of that name in a branch
// that was not taken.
func mentions(c *chart.Chart, name string) bool {
	for _, f := range c.Templates() {
		for _, form := range []string{"." + name, `"` + name + `"`} {
			for rest := f.Data; ; {
				before, after, found := bytes.Cut(rest, []byte(form))
				if rest = after; !found {
					break
				}
				inAction := bytes.LastIndex(before, []byte("{{")) >= bytes.LastIndex(before, []byte("}}"))
				if inAction && (len(after) == 0 || bytes.ContainsAny(after[:1], " \t\r\n.)|}-,")) {
					return true
				}
			}
		}
	}
	return slices.ContainsFunc(c.Subcharts(), func(sub *chart.Chart) bool { return sub.Metadata().Type == chart.TypeLibrary && mentions(sub, name) })
}
