package lint

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/render"
)

// maxUnused bounds the findings about unused values; each needs a search.
const maxUnused = 200

// maxComparisons bounds the names that are compared in search of near misses.
const maxComparisons = 2_000_000

// key is a value that a chart knows of.
type key struct {
	below    map[string]*key
	use      use
	declared bool // in values.yaml or the schema
	walked   bool // the render read keys below it, one by one
	open     bool // the render used all of it, or the schema allows any key
	isChart  bool // it holds all the values of a chart
}

// at returns the key at path, and adds it if it is new.
func (k *key) at(path ...string) *key {
	for _, name := range path {
		if k.below[name] == nil {
			if k.below == nil {
				k.below = map[string]*key{}
			}
			k.below[name] = &key{}
		}
		k = k.below[name]
	}
	return k
}

func (k *key) addDefaults(tree any) {
	entries, _ := tree.(map[string]any)
	for name, value := range entries {
		k.at(name).declared = true
		k.at(name).addDefaults(value)
	}
}

// knowledge is all that a chart and its subcharts know of values.
type knowledge struct {
	root     *key
	loose    map[string]use
	compared *int
}

// checkUnused reports the user's values that nothing reads. result is nil if
// the render failed, which a mistyped key may well have caused.
func (l *linter) checkUnused(ctx context.Context, c *chart.Chart, result *render.Result) {
	given := l.opts.Input.Values.Map()
	if len(given) == 0 {
		return
	}
	known := knowledge{&key{}, map[string]use{}, new(int)}
	known.addChart(ctx, known.root, c, given, given["global"] != nil)
	// Without a result or a trace, the syntax of the templates has to do.
	reads, _ := result.ValuesRead(ctx)
	for _, read := range reads {
		k := known.root
		for _, name := range read.Path {
			k.walked, k = true, k.at(name)
		}
		k.open = k.open || read.Whole
	}
	count := 0
	known.visit(known.root, given, nil, doubt{}, func(path []string, parent *key) {
		if count++; count > maxUnused || ctx.Err() != nil {
			return
		}
		f := Finding{Severity: Warning, Rule: RuleUnusedValue, Field: valuepath.Format(path)}
		f.Message = "no template reads the value " + f.Field
		l.add(f.suggesting(known.meant(path, parent)).setAt(l.opts.Input.Values.Origins(path)))
	})
}

// localNames returns the keys under which c may hold the values of sub.
func localNames(c, sub *chart.Chart) []string {
	var names []string
	name := sub.Metadata().Name
	for _, d := range c.Metadata().Dependencies {
		if d.Name == name {
			names = append(names, cmp.Or(d.Alias, name))
		}
	}
	if names == nil {
		return []string{name}
	}
	return names
}

// addChart adds what c knows below k. Subcharts count whether or not they are
// enabled, but are only read if the user gives them something.
func (n knowledge) addChart(ctx context.Context, k *key, c *chart.Chart, given map[string]any, hasGlobals bool) {
	k.isChart = true
	defaults, m := c.Values().Map(), &mentions{k, n.loose}
	k.addDefaults(defaults)
	k.addSchema(c.Schema(), given)
	m.scanValues(defaults)
	m.scanValues(given)
	m.scanChart(ctx, c)
	for _, d := range c.Metadata().Dependencies {
		for condition := range strings.SplitSeq(d.Condition, ",") {
			k.at(strings.Split(strings.TrimSpace(condition), ".")...)
		}
		if len(vendored(c, d)) == 0 {
			k.at(cmp.Or(d.Alias, d.Name)).open, k.at("global").open = true, true
		}
	}
	n.addTags(c)
	for _, sub := range c.Subcharts() {
		for _, name := range localNames(c, sub) {
			own := k.at(name)
			own.declared = true
			if section, _ := given[name].(map[string]any); len(section) > 0 || hasGlobals {
				own.at("global")
				own.below["global"] = k.at("global") // one map is passed all the way down
				n.addChart(ctx, own, sub, section, hasGlobals || section["global"] != nil)
			}
		}
	}
	k.at("global")
}

func (n knowledge) addTags(c *chart.Chart) {
	for _, d := range c.Metadata().Dependencies {
		for _, tag := range d.Tags {
			n.root.at("tags", tag)
		}
	}
	for _, sub := range c.Subcharts() {
		n.addTags(sub)
	}
}

// scanChart scans what may run with c's values: its templates, the files that
// they may give to tpl, and its libraries.
func (m *mentions) scanChart(ctx context.Context, c *chart.Chart) {
	for _, f := range slices.Concat(c.Templates(), c.Files()) {
		if ctx.Err() == nil && !strings.HasPrefix(f.Name, "crds/") && !strings.HasSuffix(f.Name, ".md") {
			m.scan(string(f.Data))
		}
	}
	for _, sub := range c.Subcharts() {
		if sub.Metadata().Type == chart.TypeLibrary || !slices.ContainsFunc(sub.Templates(), func(f chart.File) bool { return !isPartial(f.Name) }) {
			m.root.addDefaults(nestedExports(sub))
			m.scanChart(ctx, sub)
		}
	}
}

// nestedExports returns the defaults that a library offers for import.
func nestedExports(c *chart.Chart) map[string]any {
	all := map[string]any{}
	exports, _ := c.Values().Map()["exports"].(map[string]any)
	for _, export := range exports {
		entries, _ := export.(map[string]any)
		maps.Copy(all, entries)
	}
	return all
}

// doubt is why an unknown key may be read all the same.
type doubt struct {
	handed bool // it is within a value that a named template was given
	shared bool // it is within globals, or a chart's values that are used whole
}

// visit calls unused for the outermost keys of given that nothing knows.
func (n knowledge) visit(k *key, given map[string]any, path []string, d doubt, unused func([]string, *key)) {
	name := ""
	if len(path) > 0 {
		name = path[len(path)-1]
	}
	if k.open || !k.isChart && (len(k.below) == 0 || k.use == whole || d.handed && n.loose[name] == whole) {
		return
	}
	d.handed = d.handed || k.use >= handed
	d.shared = d.shared || k.use == whole || name == "global"
	slipsOnly := d.shared || d.handed && !k.walked
	for _, name := range slices.Sorted(maps.Keys(given)) {
		own := append(slices.Clip(path), name)
		_, isNamed := n.loose[name]
		switch child := k.below[name]; {
		case child != nil:
			entries, _ := given[name].(map[string]any)
			n.visit(child, entries, own, d, unused)
		case d.handed && isNamed:
		case len(path) == 0 && (strings.HasPrefix(name, "x-") || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_")):
			// By custom, these only hold YAML anchors.
		case !slipsOnly || n.isSlip(name, k):
			unused(own, k)
		}
	}
}

func (n knowledge) isSlip(name string, parent *key) bool {
	*n.compared += len(parent.below)
	return *n.compared <= maxComparisons && slip(name, parent.names()) != ""
}

func (k *key) names() []string { return slices.Collect(maps.Keys(k.below)) }

// meant guesses the real key: the same with its dots as levels, a sibling with
// a similar name, or the same name at another level.
func (n knowledge) meant(path []string, parent *key) string {
	above, name := path[:len(path)-1], path[len(path)-1]
	if first, _, dotted := strings.Cut(name, "."); dotted && parent.below[first] != nil {
		return valuepath.Format(slices.Concat(above, strings.Split(name, ".")))
	}
	sibling := slip(name, parent.names())
	if sibling == "" || !parent.below[sibling].declared {
		if found := parent.find(name, 2); found != nil {
			return valuepath.Format(slices.Concat(above, found))
		}
		sibling = nearest(name, parent.names())
	}
	if sibling != "" {
		return valuepath.Format(slices.Concat(above, []string{sibling}))
	}
	return valuepath.Format(n.root.find(name, 3))
}

// find returns the shortest path to a declared key of that name, if it has at
// most depth keys and no other is as short.
func (k *key) find(name string, depth int) []string {
	type found struct {
		*key
		path []string
	}
	level := []found{{k, nil}}
	for range depth {
		var next []found
		var matches [][]string
		for _, f := range level {
			for childName, child := range f.below {
				next = append(next, found{child, append(slices.Clip(f.path), childName)})
				if childName == name && child.declared {
					matches = append(matches, next[len(next)-1].path)
				}
			}
		}
		if len(matches) == 1 {
			return matches[0]
		} else if len(matches) > 1 {
			return nil
		}
		level = next
	}
	return nil
}
