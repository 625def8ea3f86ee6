package fairlead_test

import (
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// projectFiles returns the files with an extension, outside the directories that the go command ignores.
func projectFiles(t *testing.T, extension string) (files []string) {
	t.Helper()
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name := entry.Name(); entry.IsDir() && path != "." && (name == "testdata" || name[0] == '.' || name[0] == '_') {
			return filepath.SkipDir
		}
		if filepath.Ext(path) == extension {
			files = append(files, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// unindented returns whole lines, so that an excerpt cannot match a part of one.
func unindented(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString("\n" + strings.TrimSpace(line))
	}
	return b.String() + "\n"
}

type page struct {
	prose    string         // without fenced blocks
	examples map[int]string // Go blocks, by their first line
}

func parsePage(text string) page {
	p := page{examples: map[int]string{}}
	var fence, language string
	var start, number int
	for line := range strings.Lines(text) {
		number++
		switch trimmed := strings.TrimSpace(line); {
		case fence == "" && strings.HasPrefix(trimmed, "```"):
			language, start = strings.TrimLeft(trimmed, "`"), number
			fence = strings.TrimSuffix(trimmed, language)
		case fence == "":
			p.prose += line
		case trimmed == fence:
			fence = ""
		case language == "go":
			p.examples[start] += line
		}
	}
	return p
}

var (
	codeSpan     = regexp.MustCompile("`[^`\n]*`")
	link         = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading      = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)
)

func (p page) hasAnchor(anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(p.prose, -1), func(m []string) bool {
		return strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(strings.TrimSpace(m[1])), ""), " ", "-") == anchor
	})
}

// pageFaults checks the page at path, whose content is text, against the unindented sources.
func pageFaults(t *testing.T, path, text string, sources []string) (faults []string) {
	p := parsePage(text)
	for line, example := range p.examples {
		excerpt := unindented(example)
		if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, excerpt) }) {
			faults = append(faults, fmt.Sprintf("%s:%d: this Go block is not an excerpt of a compiled file", path, line))
		}
	}
	for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
		target := m[1] + m[2]
		if strings.Contains(target, ":") {
			continue
		}
		file, anchor, _ := strings.Cut(target, "#")
		linked := p
		if file != "" {
			file = filepath.Join(filepath.Dir(path), file)
			if _, err := os.Stat(file); err != nil || !filepath.IsLocal(file) {
				faults = append(faults, fmt.Sprintf("%s: the link to %s leads to nothing in the project", path, target))
				continue
			}
			if filepath.Ext(file) != ".md" {
				continue
			}
			linked = parsePage(readFile(t, file))
		}
		if anchor != "" && !linked.hasAnchor(anchor) {
			faults = append(faults, fmt.Sprintf("%s: the link to %s names no heading", path, target))
		}
	}
	return faults
}

func TestDocsHaveRealCodeAndLinks(t *testing.T) {
	var sources []string
	for _, path := range projectFiles(t, ".go") {
		if compiled, err := build.Default.MatchFile(filepath.Split(path)); err != nil {
			t.Fatal(err)
		} else if compiled {
			sources = append(sources, unindented(readFile(t, path)))
		}
	}
	pages := projectFiles(t, ".md")
	if !slices.Contains(pages, filepath.Join("docs", "guides", "testing.md")) {
		t.Fatalf("found only these pages: %v", pages)
	}
	for _, path := range pages {
		for _, fault := range pageFaults(t, path, readFile(t, path), sources) {
			t.Error(fault)
		}
	}
}

func TestDocsCheckCatchesFaults(t *testing.T) {
	sources := []string{unindented("func f() {\n\tx := 10\n\tuse(x)\n}\n")}
	for text, want := range map[string]int{
		"```go\nx := 10\n  use(x)\n```\n":                                   0,
		"# A `b`, c\n[a](#a-b-c) [b](go.mod) `f[T](x)` [c](https://a)":      0,
		"```go\nx := 1\n```\n":                                              1,
		"[a](missing.md) [b](#missing) [c](docs/guides/testing.md#missing)": 3,
	} {
		if faults := pageFaults(t, "README.md", text, sources); len(faults) != want {
			t.Errorf("%q: faults %q, want %d", text, faults, want)
		}
	}
}
