package chart

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Resolved is a chart under one set of values: which subcharts are enabled,
// under which names, and what values each of them sees.
type Resolved struct {
	Chart *Chart
	// Metadata has the alias, if any, as its name, and lists only the enabled
	// dependencies.
	Metadata Metadata
	// Values is this chart's view, and is the caller's to change. A subchart's
	// map is the very one under its name in its parent's.
	Values map[string]any
	// Subcharts are the enabled ones.
	Subcharts []*Resolved
	// Warnings name those of them that are there only because their version is
	// outside the declared range.
	Warnings []string

	// missed are the dependencies of its name that its version does not meet, if it meets none.
	missed  []Dependency
	parent  *Resolved
	user    values.Values
	imports []valueImport
	// These trees share parts with the chart, and are never written to.
	defaults map[string]any // with subcharts' defaults and imports
	final    map[string]any // what Values is a copy of
}

// Resolve applies a user's values to the chart: conditions, tags, aliases,
// imports, globals, and nulls that remove defaults.
//
// It fails with a *MissingDependencyError if charts/ lacks a dependency, even a
// disabled one, with a *values.Error if a subchart's values are not a map, and
// with a *LimitError. It does not check the schema: see Resolved.Validate.
func (c *Chart) Resolve(user values.Values) (*Resolved, error) {
	if !c.loaded() {
		return nil, errNoChart
	}
	if missing := c.missingDependencies(); len(missing) > 0 {
		return nil, &MissingDependencyError{Chart: c.metadata.Name, Names: missing}
	}
	s := newResolver(c.opts)
	root := s.instance(c, nil, c.metadata.Name)
	root.user = user
	given := user.Map()
	if c.metadata.Dependencies != nil {
		s.nameSubcharts(root)
		view := s.settle(root, given, dropNulls)
		tags, _ := view["tags"].(map[string]any)
		s.selectSubcharts(root, view, tags)
	}
	s.gatherDefaults(root)
	final := s.settle(root, given, dropNulls)
	if s.err != nil {
		return nil, s.err
	}
	if err := c.opts.treeLimits().Check(final); err != nil {
		return nil, err
	}
	root.share(final, yamltree.CopyMap(final))
	return root, nil
}

func (c *Chart) missingDependencies() []string {
	var missing []string
	for _, d := range c.metadata.Dependencies {
		named := func(sub *Chart) bool { return sub.metadata.Name == d.Name }
		if !slices.ContainsFunc(c.subcharts, named) && !slices.Contains(missing, d.Name) {
			missing = append(missing, d.Name)
		}
	}
	return missing
}

// instance makes the tree of a chart with all its subcharts, under their own names.
func (s *resolver) instance(c *Chart, parent *Resolved, name string) *Resolved {
	r := &Resolved{Chart: c, Metadata: c.metadata.clone(), parent: parent, defaults: c.defaults}
	r.Metadata.Name = name
	for _, sub := range c.subcharts {
		if s.fail(s.instances.take(1)) {
			break
		}
		r.Subcharts = append(r.Subcharts, s.instance(sub, r, sub.metadata.Name))
	}
	return r
}

// nameSubcharts gives each of r's dependencies a subchart under its alias or
// name. Subcharts that no dependency asks for stay, and come first.
func (s *resolver) nameSubcharts(r *Resolved) {
	available := r.Subcharts
	claimed := map[*Resolved]bool{}
	var declared []*Resolved
	for _, d := range r.Metadata.Dependencies {
		first := true
		for _, sub := range available {
			if m := &sub.Chart.metadata; m.Name != d.Name || !inRange(m.Version, d.Version) {
				continue
			}
			switch {
			case !first:
			case !claimed[sub]:
				sub.Metadata.Name = d.localName()
				declared = append(declared, sub)
			case !s.fail(s.instances.take(1)):
				declared = append(declared, s.instance(sub.Chart, r, d.localName()))
			}
			claimed[sub], first = true, false
		}
	}
	r.Subcharts = slices.DeleteFunc(available, func(sub *Resolved) bool { return claimed[sub] })
	for _, sub := range r.Subcharts {
		sub.missed = slices.DeleteFunc(slices.Clone(r.Metadata.Dependencies), func(d Dependency) bool { return d.Name != sub.Metadata.Name })
	}
	r.Subcharts = append(r.Subcharts, declared...)
}

// warnOfMissedRanges reports each subchart that is on under its own name, and
// would not be if it were in the range that r declares.
func (r *Resolved) warnOfMissedRanges() {
	for _, sub := range r.Subcharts {
		if len(sub.missed) == 0 {
			continue
		}
		m := sub.Metadata
		wanted := slices.ContainsFunc(sub.missed, func(d Dependency) bool { return d.localName() == m.Name })
		hasTwin := slices.ContainsFunc(r.Subcharts, func(other *Resolved) bool { return other != sub && other.Metadata.Name == m.Name })
		if !wanted || hasTwin {
			r.Warnings = append(r.Warnings, fmt.Sprintf(
				"subchart %s is rendered only because its version, %s, is outside the declared range %q, so that the dependency's alias, condition and tags do not apply to it",
				sub.Path(), m.Version, sub.missed[0].Version))
		}
	}
}

// selectSubcharts drops the disabled dependencies of r and of those below it.
// view is r's part of the values as they are before any subchart is dropped.
func (s *resolver) selectSubcharts(r *Resolved, view, tags map[string]any) {
	var enabled []Dependency
	for _, d := range r.Metadata.Dependencies {
		d.Name, d.Enabled = d.localName(), isEnabled(d, view, tags)
		if d.Enabled {
			enabled = append(enabled, d)
			continue
		}
		r.Subcharts = slices.DeleteFunc(r.Subcharts, func(sub *Resolved) bool { return sub.Metadata.Name == d.Name })
	}
	r.Metadata.Dependencies = enabled
	r.warnOfMissedRanges()
	for _, sub := range r.Subcharts {
		// As under Helm, nothing is selected or renamed below a chart that
		// has no list of dependencies, not even an empty one.
		if sub.Metadata.Dependencies != nil {
			subView, _ := view[sub.Metadata.Name].(map[string]any)
			ownTags, _ := sub.defaults["tags"].(map[string]any)
			s.nameSubcharts(sub)
			s.selectSubcharts(sub, subView, s.overlay(tags, ownTags, dropNulls))
		}
	}
}

func isEnabled(d Dependency, view, tags map[string]any) bool {
	for condition := range strings.SplitSeq(strings.TrimSpace(d.Condition), ",") {
		if on, ok := nested.Value(view, strings.Split(condition, ".")...).(bool); ok {
			return on
		}
	}
	anyOff := false
	for _, tag := range d.Tags {
		on, ok := tags[tag].(bool)
		if on {
			return true
		}
		anyOff = anyOff || ok
	}
	return !anyOff
}

// share hands r and its subcharts their parts of the final values.
func (r *Resolved) share(final, fresh map[string]any) {
	r.final, r.Values = final, fresh
	for _, sub := range r.Subcharts {
		subFinal, _ := final[sub.Metadata.Name].(map[string]any)
		subFresh, _ := fresh[sub.Metadata.Name].(map[string]any)
		sub.share(subFinal, subFresh)
	}
}

func (r *Resolved) subchart(name string) *Resolved {
	for _, sub := range r.Subcharts {
		if sub.Metadata.Name == name {
			return sub
		}
	}
	return nil
}

// keys returns the path of r's values within the outermost chart's.
func (r *Resolved) keys() []string {
	if r.parent == nil {
		return nil
	}
	return append(r.parent.keys(), r.Metadata.Name)
}

// Path is the prefix of the names of this chart's templates, such as
// "shop/charts/db".
func (r *Resolved) Path() string {
	switch {
	case r == nil:
		return ""
	case r.parent == nil:
		return r.Metadata.Name
	}
	return r.parent.Path() + "/" + chartsDir + r.Metadata.Name
}

// Defaults returns a fresh copy of the chart's values without the user's, as a
// release records them. If the chart has enabled dependencies, their defaults
// and what is imported from them are included.
func (r *Resolved) Defaults() map[string]any {
	if r == nil {
		return nil
	}
	return yamltree.CopyMap(r.defaults)
}

// CRDs returns the YAML and JSON files under crds/ of the chart and its enabled
// subcharts, with names such as "shop/charts/db/crds/backup.yaml".
func (r *Resolved) CRDs() []File {
	if r == nil {
		return nil
	}
	files := r.Chart.filter(func(name string) bool {
		return strings.HasPrefix(name, crdsDir) && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
	})
	for i := range files {
		files[i].Name = r.Path() + "/" + files[i].Name
	}
	for _, sub := range r.Subcharts {
		files = append(files, sub.CRDs()...)
	}
	return files
}
