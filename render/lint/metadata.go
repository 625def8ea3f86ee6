package lint

import (
	"fmt"
	"maps"
	"net/mail"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// description is Chart.yaml or requirements.yaml, as it was written.
type description struct {
	l     *linter
	file  string
	tree  map[string]any
	index *yamltree.Index
}

func (l *linter) describe(c *chart.Chart, prefix, name string) description {
	data, _ := c.File(name)
	d := description{l: l, file: prefix + "/" + name}
	parsed, _ := values.Parse(name, data) // the chart has loaded
	d.tree = parsed.Map()
	d.index, _ = yamltree.NewIndex(data)
	return d
}

func (d description) finding(severity Severity, rule Rule, field, message string) Finding {
	f := Finding{Severity: severity, Rule: rule, File: d.file, Field: field, Message: message}
	if d.index != nil {
		if span := d.index.Locate(field); span.Exact || strings.Contains(field, ".") {
			f.Line = span.Line
		}
	}
	return f
}

func (d description) addf(severity Severity, rule Rule, field, format string, args ...any) {
	d.l.add(d.finding(severity, rule, field, fmt.Sprintf(format, args...)))
}

// checkFiles checks all of a chart that does not depend on values.
func (l *linter) checkFiles(c *chart.Chart, prefix string) {
	d, m := l.describe(c, prefix, "Chart.yaml"), c.Metadata()
	d.checkKeys("", d.tree, reflect.TypeFor[chart.Metadata]())
	d.checkVersions(m)
	d.checkContacts(m)
	if _, err := semver.NewConstraint(m.KubeVersion); m.KubeVersion != "" && err != nil {
		d.addf(Error, RuleKubeVersion, "kubeVersion", "kubeVersion %q is not a valid version range, so it matches no cluster", m.KubeVersion)
	} else if !strings.Contains(prefix, "/") && c.CheckKubeVersion(l.kubeVersion) != nil { // subcharts are not asked
		d.addf(l.onTarget, RuleKubeVersion, "kubeVersion", "kubeVersion %q does not allow Kubernetes %s", m.KubeVersion, l.kubeVersion)
	}
	if m.Deprecated {
		d.addf(Info, RuleMetadata, "deprecated", "the chart is deprecated")
	}
	if _, split := c.File("requirements.yaml"); split {
		d = l.describe(c, prefix, "requirements.yaml")
		if m.APIVersion == chart.APIVersionV2 {
			d.addf(Warning, RuleDependency, "dependencies", "with apiVersion v2, dependencies belong in Chart.yaml")
		}
	}
	d.checkList("dependencies", reflect.TypeFor[chart.Dependency]())
	d.checkDependencies(c)
	l.checkLayout(c, prefix)
}

// checkKeys reports the keys that a struct of package chart has no field for.
func (d description) checkKeys(prefix string, entries map[string]any, t reflect.Type) {
	var known []string
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		known = append(known, name)
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if !slices.Contains(known, key) {
			field := joinField(prefix, key)
			d.l.add(d.finding(Warning, RuleMetadata, field, "unknown field "+field).suggesting(nearest(key, known)))
		}
	}
}

func (d description) checkList(name string, t reflect.Type) {
	items, _ := d.tree[name].([]any)
	for i, item := range items {
		entries, _ := item.(map[string]any)
		d.checkKeys(fmt.Sprintf("%s[%d]", name, i), entries, t)
	}
}

func (d description) checkVersions(m chart.Metadata) {
	switch {
	case d.tree["apiVersion"] == nil, m.APIVersion != chart.APIVersionV1 && m.APIVersion != chart.APIVersionV2:
		d.addf(Error, RuleMetadata, "apiVersion", "apiVersion must be v2, or v1 for a Helm 2 chart")
	case m.APIVersion == chart.APIVersionV1:
		if m.Type != "" {
			d.addf(Error, RuleMetadata, "type", "type needs apiVersion v2")
		}
		if list, _ := d.tree["dependencies"].([]any); len(list) > 0 {
			d.addf(Error, RuleMetadata, "dependencies", "with apiVersion v1, dependencies belong in requirements.yaml")
		}
	}
	for _, field := range []string{"version", "appVersion"} {
		if _, isText := d.tree[field].(string); !isText && d.tree[field] != nil {
			d.addf(Error, RuleMetadata, field, "%s must be in quotes: as a number, 1.10 is read as 1.1", field)
		}
	}
	if _, err := semver.StrictNewVersion(m.Version); err != nil {
		d.addf(Warning, RuleMetadata, "version", "version %q is not strictly a semantic version such as 1.2.3", m.Version)
	}
}

// checkContacts quotes no URL, since one may hold credentials.
func (d description) checkContacts(m chart.Metadata) {
	checkURL := func(severity Severity, field, text string) {
		if u, err := url.Parse(text); text != "" && (err != nil || u.Scheme == "") {
			d.addf(severity, RuleMetadata, field, "%s is not an absolute URL", field)
		}
	}
	if m.Icon == "" {
		d.addf(Info, RuleMetadata, "icon", "an icon is recommended")
	}
	checkURL(Error, "icon", m.Icon)
	for i, source := range m.Sources {
		checkURL(Error, fmt.Sprintf("sources[%d]", i), source)
	}
	checkURL(Info, "home", m.Home)
	d.checkList("maintainers", reflect.TypeFor[chart.Maintainer]())
	for i, p := range m.Maintainers {
		field := fmt.Sprintf("maintainers[%d]", i)
		if p.Name == "" {
			d.addf(Error, RuleMetadata, field, "%s has no name", field)
		}
		if _, err := mail.ParseAddress(p.Email); p.Email != "" && err != nil {
			d.addf(Error, RuleMetadata, field+".email", "%s.email is not an email address", field)
		}
		if !strings.Contains(p.URL, "://") && p.URL != "" {
			p.URL = "https://" + p.URL // Helm accepts a bare host here
		}
		checkURL(Error, field+".url", p.URL)
	}
}

// vendored returns the subcharts that have a dependency's name.
func vendored(c *chart.Chart, d chart.Dependency) []*chart.Chart {
	return slices.DeleteFunc(slices.Clone(c.Subcharts()), func(sub *chart.Chart) bool { return sub.Metadata().Name != d.Name })
}

func (d description) checkDependencies(c *chart.Chart) {
	declared := map[string]bool{}
	for i, dep := range c.Metadata().Dependencies {
		field, subs := fmt.Sprintf("dependencies[%d]", i), vendored(c, dep)
		declared[dep.Name] = true
		allowed, err := semver.NewConstraint(dep.Version)
		fits := func(sub *chart.Chart) bool {
			v, err := semver.NewVersion(sub.Metadata().Version)
			return err == nil && allowed.Check(v)
		}
		switch {
		case len(subs) == 0:
			d.addf(Warning, RuleDependency, field, "dependency %s is missing from charts/, and was not checked", dep.Name)
		case dep.Version == "" && dep.Alias == "":
		case err != nil:
			d.addf(Warning, RuleDependency, field+".version", "dependency %s: %q is not a version range", dep.Name, dep.Version)
		case !slices.ContainsFunc(subs, fits):
			d.addf(Warning, RuleDependency, field+".version", "dependency %s asks for version %s, but charts/ holds %s", dep.Name, dep.Version, subs[0].Metadata().Version)
		}
	}
	for _, sub := range c.Subcharts() {
		if name := sub.Metadata().Name; !declared[name] {
			d.addf(Error, RuleDependency, "dependencies", "charts/ holds %s, which is not among the dependencies", name)
		}
	}
}

func (l *linter) checkLayout(c *chart.Chart, prefix string) {
	add := func(severity Severity, file, message string) {
		l.add(Finding{Severity: severity, Rule: RuleLayout, File: prefix + "/" + file, Message: message})
	}
	if _, ok := c.File("values.yaml"); !ok {
		add(Info, "values.yaml", "the file does not exist")
	}
	if len(c.Templates()) == 0 && len(c.Metadata().Dependencies) == 0 && !slices.ContainsFunc(c.Files(), func(f chart.File) bool { return strings.HasPrefix(f.Name, "crds/") }) {
		add(Warning, "templates", "the chart has no templates, dependencies or CRDs")
	}
	for _, f := range c.Templates() {
		if !slices.Contains([]string{".yaml", ".yml", ".tpl", ".txt"}, path.Ext(f.Name)) {
			add(Error, f.Name, "a template's name must end in .yaml, .yml, .tpl or .txt")
		}
	}
}
