package kustomize

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// mounted shows an fs.FS to Kustomize, which reads through these two methods.
type mounted struct {
	filesys.FileSystem
	fsys fs.FS
}

func (m mounted) name(path string) string {
	return filepath.ToSlash(filepath.Join(".", filepath.Join(string(filepath.Separator), path)))
}

func (m mounted) ReadFile(path string) ([]byte, error) { return fs.ReadFile(m.fsys, m.name(path)) }

func (m mounted) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	info, err := fs.Stat(m.fsys, m.name(path))
	if path = filepath.Join(string(filepath.Separator), path); err != nil || info.IsDir() {
		return filesys.ConfirmedDir(path), "", err
	}
	return filesys.ConfirmedDir(filepath.Dir(path)), filepath.Base(path), nil
}

// snapshot remembers what was read, so that later builds see the same files.
// It is used under the library's lock.
type snapshot struct {
	filesys.FileSystem
	allowRemote bool
	content     map[string][]byte
	order       []string
	places      map[string][2]string // directory and file name
}

func newSnapshot(fsys filesys.FileSystem, allowRemote bool) *snapshot {
	return &snapshot{FileSystem: fsys, allowRemote: allowRemote, content: map[string][]byte{}, places: map[string][2]string{}}
}

func (s *snapshot) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if place, known := s.places[path]; known {
		return filesys.ConfirmedDir(place[0]), place[1], nil
	}
	dir, file, err := s.FileSystem.CleanedAbs(path)
	if err == nil {
		s.places[path] = [2]string{dir.String(), file}
	}
	return dir, file, err
}

func (s *snapshot) ReadFile(path string) ([]byte, error) {
	if data, known := s.content[path]; known {
		return data, nil
	}
	data, err := s.FileSystem.ReadFile(path)
	if err == nil {
		s.content[path], s.order = data, append(s.order, path)
	}
	return data, err
}

// view is one build's sight of a snapshot.
type view struct {
	*snapshot
	// edit may change a kustomization, and reports whether it did.
	edit    func(path string, kustomization map[string]any) bool
	refused error
	usage   usage
	// configs are the directories that yield generators and transformers.
	configs map[string]bool
}

func (s *snapshot) view(edit func(string, map[string]any) bool) *view {
	return &view{snapshot: s, edit: edit, configs: map[string]bool{}}
}

func isKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// firstMap returns the first document of a file that is a map, or nil.
func firstMap(data []byte) map[string]any {
	for doc := range yamltree.Documents(data) {
		tree, _ := yamltree.Decode(doc.Text, yamltree.Integers)
		if m, isMap := tree.(map[string]any); isMap {
			return m
		}
	}
	return nil
}

func (v *view) ReadFile(path string) ([]byte, error) {
	data, err := v.snapshot.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if v.refused == nil {
		if err := v.usage.add(data); err != nil {
			v.refused = fmt.Errorf("%s: %w", path, err)
		}
	}
	if !v.allowRemote && v.refused == nil {
		v.refused = v.checkLocal(path, data)
	}
	if v.refused != nil {
		return nil, v.refused
	}
	if isKustomization(path) {
		if tree := firstMap(data); tree != nil && v.edit(path, tree) {
			return json.Marshal(tree)
		}
	}
	return data, nil
}

// remote matches what Kustomize would download or clone.
var remote = regexp.MustCompile(`(?i)^([^=/]*=)?[a-z][a-z0-9+.-]*:(//|:)|^github\.com[/:]|^[a-z][\w.-]*@[^/]*:`)

// checkLocal refuses a file that would send Kustomize to the network, which has
// no switch for that.
func (v *view) checkLocal(path string, data []byte) error {
	found := ""
	if isKustomization(path) {
		tree := firstMap(data)
		found = remoteIn(tree, false)
		for key := range tree {
			role := strings.ToLower(key)
			if v.configs[filepath.Dir(path)] && !slices.Contains([]string{"apiversion", "kind", "metadata", "resources"}, role) {
				return fmt.Errorf("%w: %s edits generators or transformers, whose paths then cannot be checked", ErrRemote, path)
			}
			if v.configs[filepath.Dir(path)] || role == "generators" || role == "transformers" || role == "validators" {
				for _, name := range stringsIn(tree[key]) {
					if dir, file, err := v.CleanedAbs(filepath.Join(filepath.Dir(path), name)); err == nil && file == "" {
						v.configs[dir.String()] = true
					}
				}
			}
		}
	} else if strings.Contains(string(data), "builtin") {
		found = remoteInConfigs(data)
	}
	if found != "" {
		// Only the end, since a URL may begin with credentials.
		found, _, _ = strings.Cut(found[strings.LastIndex(found, "@")+1:], "?")
		return fmt.Errorf("%w: %s names %s", ErrRemote, path, found)
	}
	return nil
}

func remoteInConfigs(data []byte) string {
	for doc := range yamltree.Documents(data) {
		tree, _ := yamltree.Decode(doc.Text, yamltree.Integers)
		if config, _ := tree.(map[string]any); config["apiVersion"] == "builtin" || config["items"] != nil {
			if found := remoteIn(config, false); found != "" {
				return found
			}
		}
	}
	return ""
}

// Keys under which Kustomize reads paths, and under which users' own data
// stands. It matches keys without regard to case.
var (
	pathKeys = strings.Fields("resources bases components crds configurations generators transformers validators patchesstrategicmerge path paths files env envs targetfilepath")
	dataKeys = strings.Fields("commonannotations commonlabels annotations labels metadata literals")
)

func remoteIn(tree any, isPath bool) string {
	switch tree := tree.(type) {
	case string:
		if isPath && strings.Contains(tree, "builtin") { // a configuration in place
			if found := remoteInConfigs([]byte(tree)); found != "" {
				return found
			}
		}
		if isPath && remote.MatchString(tree) {
			return tree
		}
	case []any:
		for _, item := range tree {
			if found := remoteIn(item, isPath); found != "" {
				return found
			}
		}
	case map[string]any:
		for key, value := range tree {
			is := func(name string) bool { return strings.EqualFold(name, key) }
			if slices.ContainsFunc(dataKeys, is) {
				continue
			}
			if found := remoteIn(value, slices.ContainsFunc(pathKeys, is)); found != "" {
				return found
			}
		}
	}
	return ""
}

func stringsIn(tree any) []string {
	list, _ := tree.([]any)
	var found []string
	for _, item := range list {
		if text, isText := item.(string); isText {
			found = append(found, text)
		}
	}
	return found
}
