package engine

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Values is the type of the top-level object, of .Values and of .Template.
type Values map[string]any

func isValuesMethod(name string) bool {
	return name == "AsMap" || name == "YAML" || name == "Table" || name == "PathValue"
}

// AsMap returns v as a plain map.
func (v Values) AsMap() map[string]any {
	if v == nil {
		return map[string]any{}
	}
	return v
}

// YAML returns v as a YAML document.
func (v Values) YAML() (string, error) {
	text, err := toYAML(v)
	return text + "\n", err
}

// Table returns the map at a dotted path.
func (v Values) Table(dotted string) (Values, error) {
	for key := range strings.SplitSeq(dotted, ".") {
		next, ok := asMap(v[key])
		if !ok {
			return nil, fmt.Errorf("%q is not a table", key)
		}
		v = next
	}
	return v, nil
}

// PathValue returns what is at a dotted path, unless that is a map.
func (v Values) PathValue(dotted string) (any, error) {
	dot := strings.LastIndexByte(dotted, '.')
	if dot >= 0 {
		v, _ = v.Table(dotted[:dot])
	}
	item, found := v[dotted[dot+1:]]
	if _, isMap := asMap(item); !found || isMap {
		return nil, fmt.Errorf("%q is not a value", dotted[dot+1:])
	}
	return item, nil
}

// Files is the type of .Files.
type Files map[string][]byte

// Get returns a file's text, which is empty if there is no such file.
func (f Files) Get(name string) string { return string(f[name]) }

// GetBytes is like [Files.Get].
func (f Files) GetBytes(name string) []byte {
	if data := f[name]; data != nil {
		return data
	}
	return []byte{}
}

// filesMethod returns a method of .Files that has to keep to the limits, or nil.
func (r *Run) filesMethod(f Files, method string) any {
	switch method {
	case "Glob":
		return func(pattern string) Files { return r.glob(f, pattern) }
	case "Lines":
		return func(name string) []string {
			r.needItems(float64(bytes.Count(f[name], []byte("\n"))))
			r.step(len(f[name]) / encoding.bytesPerStep)
			return f.Lines(name)
		}
	case "AsConfig", "AsSecrets":
		r.charge(r.engine.funcs["toYaml"], []any{f})
	}
	return nil
}

// Lines returns a file's lines.
func (f Files) Lines(name string) []string {
	if len(f[name]) == 0 {
		return []string{}
	}
	return strings.Split(strings.TrimSuffix(f.Get(name), "\n"), "\n")
}

// AsConfig returns the files as the data of a ConfigMap, keyed by base name.
func (f Files) AsConfig() string {
	return f.asData(func(data []byte) string { return string(data) })
}

// AsSecrets returns the files as the data of a Secret, keyed by base name.
func (f Files) AsSecrets() string { return f.asData(base64.StdEncoding.EncodeToString) }

func (f Files) asData(encode func([]byte) string) string {
	data := make(map[string]any, len(f))
	for _, name := range slices.Sorted(maps.Keys(f)) {
		data[path.Base(name)] = encode(f[name])
	}
	text, _ := toYAML(data)
	return text
}

// Capabilities is the type of .Capabilities.
type Capabilities struct {
	KubeVersion KubeVersion
	APIVersions VersionSet
	HelmVersion HelmVersion
}

// KubeVersion is the type of .Capabilities.KubeVersion.
type KubeVersion struct {
	Version, Major, Minor string
}

// String returns the version without a vendor's suffix.
func (v KubeVersion) String() string {
	if end := strings.IndexFunc(v.Version, func(c rune) bool { return !strings.ContainsRune("v.0123456789", c) }); end >= 0 {
		return v.Version[:end]
	}
	return v.Version
}

// GitVersion returns the whole version.
func (v KubeVersion) GitVersion() string { return v.Version }

// VersionSet is the type of .Capabilities.APIVersions.
type VersionSet []string

// Has reports whether the set holds a group/version or group/version/Kind.
func (s VersionSet) Has(version string) bool { return slices.Contains(s, version) }

// HelmVersion is the type of .Capabilities.HelmVersion.
type HelmVersion struct {
	Version           string `json:"version,omitempty"`
	GitCommit         string `json:"git_commit,omitempty"`
	GitTreeState      string `json:"git_tree_state,omitempty"`
	GoVersion         string `json:"go_version,omitempty"`
	KubeClientVersion string `json:"kube_client_version,omitempty"`
}
