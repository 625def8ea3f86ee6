package chart

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/Masterminds/semver/v3"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Values of Metadata.APIVersion and Metadata.Type.
const (
	APIVersionV1 = "v1" // dependencies are in requirements.yaml
	APIVersionV2 = "v2"

	TypeApplication = "application" // also meant by an empty type
	TypeLibrary     = "library"     // only provides named templates to other charts
)

// Metadata is the content of Chart.yaml. Its JSON form is Helm's.
type Metadata struct {
	Name         string            `json:"name,omitempty"`
	Home         string            `json:"home,omitempty"`
	Sources      []string          `json:"sources,omitempty"`
	Version      string            `json:"version,omitempty"`
	Description  string            `json:"description,omitempty"`
	Keywords     []string          `json:"keywords,omitempty"`
	Maintainers  []Maintainer      `json:"maintainers,omitempty"`
	Icon         string            `json:"icon,omitempty"`
	APIVersion   string            `json:"apiVersion,omitempty"`
	Condition    string            `json:"condition,omitempty"`
	Tags         string            `json:"tags,omitempty"`
	AppVersion   string            `json:"appVersion,omitempty"`
	Deprecated   bool              `json:"deprecated,omitempty"`
	Annotations  map[string]string `json:"annotations,omitempty"`
	KubeVersion  string            `json:"kubeVersion,omitempty"`
	Dependencies []Dependency      `json:"dependencies,omitempty"`
	Type         string            `json:"type,omitempty"`
}

// Maintainer is someone who looks after a chart.
type Maintainer struct {
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
	URL   string `json:"url,omitempty"`
}

// Dependency declares a subchart. The digest in a lock file depends on the
// order of these fields.
type Dependency struct {
	Name       string `json:"name"`
	Version    string `json:"version,omitempty"` // a version range
	Repository string `json:"repository"`
	// Condition is comma-separated value paths; the first boolean decides.
	Condition string   `json:"condition,omitempty"`
	Tags      []string `json:"tags,omitempty"`
	// Enabled is set by Resolve; what Chart.yaml says has no effect.
	Enabled bool `json:"enabled,omitempty"`
	// ImportValues holds names of exports, and maps with "child" and "parent".
	ImportValues []any  `json:"import-values,omitempty"`
	Alias        string `json:"alias,omitempty"`
}

// Lock is the content of Chart.lock or requirements.lock.
type Lock struct {
	Generated    time.Time    `json:"generated"`
	Digest       string       `json:"digest"`
	Dependencies []Dependency `json:"dependencies"`
}

// localName is the key of the dependency's values in its parent's.
func (d Dependency) localName() string {
	if d.Alias != "" {
		return d.Alias
	}
	return d.Name
}

// Validate reports the first thing that makes a chart with this metadata unusable.
func (m Metadata) Validate() error {
	_, err := m.check()
	return err
}

// check is Validate, and also returns the path of the field at fault.
func (m Metadata) check() (field string, err error) {
	switch {
	case m.Name == "":
		return "name", errors.New("name is required")
	case m.Name == "." || m.Name == ".." || strings.ContainsAny(m.Name, `/\`):
		return "name", fmt.Errorf("name %q must not be a path", m.Name)
	case m.Version == "":
		return "version", errors.New("version is required")
	case m.Type != "" && m.Type != TypeApplication && m.Type != TypeLibrary:
		return "type", fmt.Errorf("type %q must be application or library", m.Type)
	}
	if _, err := semver.NewVersion(m.Version); err != nil {
		return "version", fmt.Errorf("version %q is not a semantic version such as 1.2.3", m.Version)
	}
	seen := map[string]bool{}
	for i, d := range m.Dependencies {
		field := fmt.Sprintf("dependencies[%d]", i)
		switch {
		case d.Name == "":
			return field, errors.New("a dependency has no name")
		case strings.ContainsFunc(d.Alias, notInAlias):
			return field + ".alias", fmt.Errorf("alias %q may hold only letters, digits, _ and -", d.Alias)
		case seen[d.localName()]:
			return field, fmt.Errorf("more than one dependency has the name or alias %q", d.localName())
		}
		seen[d.localName()] = true
	}
	return "", nil
}

func notInAlias(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
}

// tidy makes the descriptive fields printable and one line long, which is how
// templates see them under Helm.
func (m *Metadata) tidy() {
	fields := []*string{&m.Name, &m.Home, &m.Description, &m.Icon, &m.Condition, &m.Tags, &m.AppVersion, &m.KubeVersion}
	lists := [][]string{m.Sources, m.Keywords}
	for i := range m.Maintainers {
		p := &m.Maintainers[i]
		fields = append(fields, &p.Name, &p.Email, &p.URL)
	}
	for i := range m.Dependencies {
		d := &m.Dependencies[i]
		fields = append(fields, &d.Name, &d.Version, &d.Repository, &d.Condition)
		lists = append(lists, d.Tags)
	}
	for _, list := range lists {
		for i := range list {
			fields = append(fields, &list[i])
		}
	}
	for _, field := range fields {
		*field = strings.Map(printable, *field)
	}
}

func printable(r rune) rune {
	switch {
	case unicode.IsSpace(r):
		return ' '
	case !unicode.IsPrint(r):
		return -1
	}
	return r
}

func (m Metadata) clone() Metadata {
	m.Sources = slices.Clone(m.Sources)
	m.Keywords = slices.Clone(m.Keywords)
	m.Maintainers = slices.Clone(m.Maintainers)
	m.Annotations = maps.Clone(m.Annotations)
	m.Dependencies = cloneDependencies(m.Dependencies)
	return m
}

func cloneDependencies(deps []Dependency) []Dependency {
	deps = slices.Clone(deps)
	for i := range deps {
		deps[i].Tags = slices.Clone(deps[i].Tags)
		deps[i].ImportValues, _ = yamltree.Copy(deps[i].ImportValues).([]any)
	}
	return deps
}

// inRange reports whether a version is in a range. Nothing is in a range that
// does not parse.
func inRange(version, constraint string) bool {
	v, err := semver.NewVersion(version)
	if err != nil {
		return false
	}
	c, err := semver.NewConstraint(constraint)
	return err == nil && c.Check(v)
}
