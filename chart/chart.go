// Package chart loads, checks and saves Helm charts, and works out the values
// that a chart and its subcharts are rendered with.
//
// A Chart comes from a directory, an archive, an fs.FS or files in memory. It
// never changes, so one can serve any number of goroutines and releases.
package chart

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Files and directories with a meaning of their own.
const (
	metadataFile     = "Chart.yaml"
	lockFile         = "Chart.lock"
	valuesFile       = "values.yaml"
	schemaFile       = "values.schema.json"
	requirementsFile = "requirements.yaml"
	requirementsLock = "requirements.lock"
	ignoreFile       = ".helmignore"
	templatesDir     = "templates/"
	chartsDir        = "charts/"
	crdsDir          = "crds/"
)

// File is a file of a chart. The Data that a Chart hands out is shared, and
// must not be modified.
type File struct {
	Name string `json:"name"` // relative to the chart, with forward slashes
	Data []byte `json:"data"`
}

// Chart is a loaded chart. It is immutable and safe for concurrent use.
type Chart struct {
	*content
	subcharts []*Chart

	digestOnce sync.Once
	digest     string
}

// content is a chart without its subcharts.
type content struct {
	opts     LoadOptions
	files    []File // all of them, sorted by compareNames
	metadata Metadata
	lock     *Lock
	values   values.Values
	defaults map[string]any // values as a tree; shared, so never written to
	schema   schemaCache
}

// own returns the chart's content, which is empty for a nil or zero Chart.
func (c *Chart) own() *content {
	if !c.loaded() {
		return &content{}
	}
	return c.content
}

func (c *Chart) loaded() bool { return c != nil && c.content != nil }

// Metadata returns a copy of Chart.yaml, with the dependencies of
// requirements.yaml if there is one.
func (c *Chart) Metadata() Metadata { return c.own().metadata.clone() }

// Lock returns a copy of Chart.lock or requirements.lock, or nil.
func (c *Chart) Lock() *Lock {
	if c.own().lock == nil {
		return nil
	}
	lock := *c.lock
	lock.Dependencies = cloneDependencies(lock.Dependencies)
	return &lock
}

// Values returns the chart's own values.yaml.
func (c *Chart) Values() values.Values { return c.own().values }

// Schema returns values.schema.json, or nil.
func (c *Chart) Schema() []byte {
	data, _ := c.File(schemaFile)
	return data
}

// File returns any of the chart's own files as it was loaded, such as
// "Chart.yaml", "values.yaml" or "README.md".
func (c *Chart) File(name string) ([]byte, bool) { return c.own().file(name) }

func (c *content) file(name string) ([]byte, bool) {
	i, ok := slices.BinarySearchFunc(c.files, name, func(f File, name string) int { return compareNames(f.Name, name) })
	if !ok {
		return nil, false
	}
	return c.files[i].Data, true
}

// Templates returns the files under templates/.
func (c *Chart) Templates() []File {
	return c.filter(func(name string) bool { return strings.HasPrefix(name, templatesDir) })
}

// Files returns what templates see as .Files: everything but templates,
// subcharts, Chart.yaml, Chart.lock, values.yaml and the schema.
func (c *Chart) Files() []File {
	return c.filter(func(name string) bool {
		switch name {
		case metadataFile, lockFile, valuesFile, schemaFile:
			return false
		case requirementsFile, requirementsLock:
			return c.metadata.APIVersion == APIVersionV1
		}
		return !strings.HasPrefix(name, templatesDir)
	})
}

func (c *Chart) filter(keep func(name string) bool) []File {
	var files []File
	for _, f := range c.own().files {
		if keep(f.Name) {
			files = append(files, f)
		}
	}
	return files
}

// Subcharts returns the charts under charts/, enabled or not.
func (c *Chart) Subcharts() []*Chart {
	if c == nil {
		return nil
	}
	return slices.Clone(c.subcharts)
}

// Digest identifies the chart's content, subcharts included, as "sha256:" and
// hex digits. It does not depend on how the chart was stored, and so is not
// the digest of any archive.
func (c *Chart) Digest() string {
	if !c.loaded() {
		return ""
	}
	c.digestOnce.Do(func() {
		h := sha256.New()
		for _, f := range c.files {
			_, _ = fmt.Fprintf(h, "file %q %d\n", f.Name, len(f.Data))
			h.Write(f.Data)
		}
		for _, sub := range c.subcharts {
			_, _ = fmt.Fprintf(h, "chart %s\n", sub.Digest())
		}
		c.digest = "sha256:" + hex.EncodeToString(h.Sum(nil))
	})
	return c.digest
}

// CheckKubeVersion returns a *KubeVersionError unless the chart's kubeVersion
// allows a version such as "v1.34.3". A vendor's suffix, as in "v1.34.3-gke.100",
// is not taken for a pre-release. As under Helm, the kubeVersion of subcharts is
// not checked.
func (c *Chart) CheckKubeVersion(version string) error {
	if !c.loaded() {
		return errNoChart
	}
	m := &c.own().metadata
	core, _, _ := strings.Cut(strings.TrimSuffix(version, "+"), "-")
	if m.KubeVersion == "" || inRange(version, m.KubeVersion) || inRange(core, m.KubeVersion) {
		return nil
	}
	return &KubeVersionError{Chart: m.Name, Required: m.KubeVersion, Actual: version}
}

// WithMetadata returns the chart with Chart.yaml written anew from m.
func (c *Chart) WithMetadata(m Metadata) (*Chart, error) {
	if !c.loaded() {
		return nil, errNoChart
	}
	_, split := c.file(requirementsFile)
	split = split || m.APIVersion == APIVersionV1 && len(m.Dependencies) > 0
	documents := map[string]any{}
	if split {
		documents[requirementsFile] = map[string]any{"dependencies": m.Dependencies}
		m.Dependencies = nil
	}
	documents[metadataFile] = m
	files := slices.Clone(c.files)
	for name, document := range documents {
		data, err := yamltree.Encode(document)
		if err != nil {
			return nil, &FileError{File: name, Err: err}
		}
		files = append(files, File{Name: name, Data: data})
	}
	changed, err := newLoader(c.opts).root(files)
	if err != nil {
		return nil, err
	}
	changed.subcharts = c.subcharts
	return changed, nil
}

// WithSubcharts returns the chart with subs in place of all its subcharts.
func (c *Chart) WithSubcharts(subs ...*Chart) (*Chart, error) {
	if !c.loaded() {
		return nil, errNoChart
	}
	if slices.ContainsFunc(subs, func(sub *Chart) bool { return !sub.loaded() }) {
		return nil, errors.New("a subchart is nil or was not loaded")
	}
	return &Chart{content: c.content, subcharts: sortCharts(slices.Clone(subs))}, nil
}

func sortCharts(charts []*Chart) []*Chart {
	slices.SortStableFunc(charts, func(a, b *Chart) int {
		return cmp.Or(cmp.Compare(a.metadata.Name, b.metadata.Name), cmp.Compare(a.metadata.Version, b.metadata.Version))
	})
	return charts
}

// compareNames orders paths as a walk of their directory meets them.
func compareNames(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}
