package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// ManifestOptions configure the reading of plain manifests.
type ManifestOptions struct {
	// MaxBytes is the most bytes in all files together: 64 MiB if zero.
	MaxBytes int
}

// Manifests returns a source of the .yaml, .yml and .json files in fsys and
// below, except those whose name, or a directory's, starts with a dot. They are
// read now, and never templated.
func Manifests(fsys fs.FS, opts ManifestOptions) (Source, error) {
	if fsys == nil {
		return nil, fmt.Errorf("%w: the file system is nil", ErrInvalidInput)
	}
	return newManifestReader(opts).readTree(fsys, "")
}

// ManifestsPath is [Manifests] for a directory on disk, or for one file of any name.
func ManifestsPath(name string, opts ManifestOptions) (Source, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	full, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return ReadManifests(info.Name(), file, opts)
	}
	if _, err := os.Stat(filepath.Join(full, "..", "Chart.yaml")); err == nil && filepath.Base(full) == "templates" {
		return nil, fmt.Errorf("%s is %w: it holds a chart's templates", name, ErrNotManifests)
	}
	return newManifestReader(opts).readTree(os.DirFS(name), filepath.Base(full))
}

// ReadManifests is [Manifests] for one stream, which errors call name.
func ReadManifests(name string, r io.Reader, opts ManifestOptions) (Source, error) {
	if r == nil {
		return nil, fmt.Errorf("%w: the reader is nil", ErrInvalidInput)
	}
	m := newManifestReader(opts)
	if err := m.read(cmp.Or(name, "manifests"), r); err != nil {
		return nil, err
	}
	return m.source(name)
}

type manifestReader struct {
	limit, size int
	documents   []Document
}

func newManifestReader(opts ManifestOptions) *manifestReader {
	return &manifestReader{limit: cmp.Or(opts.MaxBytes, 64<<20)}
}

func (m *manifestReader) source(name string) (Source, error) {
	if len(m.documents) == 0 {
		return nil, fmt.Errorf("%w in %s", ErrNoObjects, cmp.Or(name, "the files"))
	}
	return Documents("manifests", m.documents)
}

func (m *manifestReader) readTree(fsys fs.FS, prefix string) (Source, error) {
	var names []string
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(path.Base(name), "."); {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden:
			return nil
		}
		if why := otherFormat(name, entry); why != "" {
			return fmt.Errorf("%s is %w: %s %s", cmp.Or(prefix, "the file system"), ErrNotManifests, name, why)
		}
		if entry.IsDir() {
			return nil
		}
		wanted := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
		info, err := fs.Stat(fsys, name)
		switch {
		case err == nil && (info.IsDir() || wanted && !info.Mode().IsRegular()):
			// To pass over it would prune its objects.
			return fmt.Errorf("%w: %s is a link to a directory, or not a regular file", ErrInvalidInput, path.Join(prefix, name))
		case !wanted:
			return nil
		}
		names = append(names, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		file, err := fsys.Open(name)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(m.read(path.Join(prefix, name), file), file.Close()); err != nil {
			return nil, err
		}
	}
	return m.source(prefix)
}

// otherFormat says why an entry shows that its directory is not plain manifests.
func otherFormat(name string, entry fs.DirEntry) string {
	switch base := strings.ToLower(path.Base(name)); {
	case base == "kustomization.yaml", base == "kustomization.yml", base == "kustomization" && !entry.IsDir():
		return "belongs to a Kustomize directory"
	case path.Base(name) == "Chart.yaml", name == "Chart.lock", base == "_helpers.tpl":
		return "belongs to a chart"
	case entry.IsDir() && name == "templates":
		return "suggests a chart whose Chart.yaml is missing; if its files are plain, rename it"
	}
	return ""
}

// streamMarks matches what belongs to a YAML stream, and not to its documents.
var streamMarks = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^(%(YAML|TAG) .*|---( +|$))`) })

func (m *manifestReader) read(name string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(m.limit-m.size)+1))
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	if m.size += len(data); m.size > m.limit {
		return &Error{File: name, Message: fmt.Sprintf("the manifests are larger than MaxBytes, %d bytes", m.limit),
			cause: limit.Exceeded("the size of the manifests, in bytes,", m.limit)}
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	if strings.EqualFold(path.Ext(name), ".json") {
		return m.readJSON(name, data, 1)
	}
	for doc := range yamltree.Documents(data) {
		text := string(doc.Text)
		if strings.HasPrefix(text, "---") || strings.Contains(text, "\n---") {
			text = streamMarks().ReplaceAllString(text, "")
		}
		if isJSONStream(text) {
			if err := m.readJSON(name, []byte(text), doc.Line); err != nil {
				return err
			}
		} else if offset := secondObject(text); offset > 0 {
			return &Error{File: name, Line: doc.Line + offset, cause: ErrInvalidDocument,
				Message: `a second object begins here, and would replace the first: put "---" between them`}
		} else if offset := outdented(text); offset > 0 {
			return &Error{File: name, Line: doc.Line + offset, cause: ErrInvalidDocument,
				Message: "invalid YAML: this line is indented less than the document's first"}
		} else if hasContent(text) {
			if err := m.add(Document{Source: name, Text: strings.TrimSuffix(text, "\n"), Line: doc.Line}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *manifestReader) add(d Document) error {
	if most := max(fileMemory, m.limit) / documentBytes; len(m.documents) == most {
		err := limit.Exceeded("the number of documents", most)
		return &Error{File: d.Source, Line: d.Line, Message: err.Error(), cause: err}
	}
	m.documents = append(m.documents, d)
	return nil
}

// isJSONStream reports whether one JSON object follows another, as jq writes
// them. A YAML parser would stop after the first.
func isJSONStream(text string) bool {
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "{") {
		return false
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	return decoder.Decode(new(json.RawMessage)) == nil && strings.HasPrefix(strings.TrimSpace(text[decoder.InputOffset():]), "{")
}

// secondObject returns how many lines precede a second object in a document, as
// when files are joined by cat, or 0. YAML parsers let the later keys win.
func secondObject(text string) int {
	counts, start, offset := map[string]int{}, 0, 0
	for line := range strings.Lines(text) {
		if key, _, _ := strings.Cut(line, ":"); key == "apiVersion" || key == "kind" || key == "metadata" {
			if counts[key]++; counts[key] == 2 && start == 0 {
				start = offset
			}
		}
		offset++
	}
	if counts["kind"] < 2 || counts["metadata"] < 2 {
		return 0
	}
	return start
}

// outdented returns how many lines precede the first that is indented less than
// the document's start, or 0. A YAML parser would end the document there.
func outdented(text string) int {
	first, offset := -1, 0
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		switch {
		case !hasContent(line):
		case first < 0 && (indent == 0 || line[indent] == '{'):
			return 0
		case first < 0:
			first = indent
		case indent < first:
			return offset
		}
		offset++
	}
	return 0
}

func hasContent(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return true
		}
	}
	return false
}

// readJSON reads any number of objects, one after another, from data that
// starts on the given line of its file.
func (m *manifestReader) readJSON(name string, data []byte, line int) error {
	decoder, counted := json.NewDecoder(bytes.NewReader(data)), 0
	lineAt := func(offset int) int {
		line, counted = line+bytes.Count(data[counted:offset], []byte("\n")), offset
		return line
	}
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			offset := len(data)
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				offset = min(max(int(syntax.Offset)-1, counted), offset)
			}
			return &Error{File: name, Line: lineAt(offset), Message: "invalid JSON: " + err.Error(), cause: ErrInvalidDocument}
		}
		d := Document{Source: name, Text: string(raw), Line: lineAt(int(decoder.InputOffset()) - len(raw))}
		// A release stores YAML, which lacks a few of JSON's escapes.
		var tree any
		if _, err := decodeText(d.Text); isLimit(err) {
			return &Error{File: name, Line: d.Line, Message: err.Error(), cause: err}
		} else if err != nil && kjson.Unmarshal(raw, &tree) == nil {
			if d.Text, err = encodeText(tree); err != nil {
				return &Error{File: name, Line: d.Line, Message: err.Error(), cause: ErrInvalidDocument}
			}
			d.Line = 0
		}
		if err := m.add(d); err != nil {
			return err
		}
	}
}

func encodeText(tree any) (string, error) {
	text, err := yamltree.Encode(tree)
	return strings.TrimSuffix(string(text), "\n"), err
}
