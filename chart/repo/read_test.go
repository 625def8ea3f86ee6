package repo

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"testing"

	yamlv3 "go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

const plainIndex = `apiVersion: v1
entries:
  db:
  - name: db
    description: "a text that
      web:
      - goes on"
    annotations:
      changes: |
        - "unclosed
        web:
      deprecated: "true"
    urls: [db-1.0.0.tgz]
    version: 1.0.0
  web:
  - name: web
    urls:
    - web-1.2.0.tgz
    version: 1.2.0
  - appVersion: 1.10
    created: 2024-05-06T07:08:09Z
    deprecated: true
    description: it's a server
      "for pages
    name: web
    unknownKey: {}
    urls:
    - web-1.10.0.tgz
    version: 1.10.0
generated: "2024-05-06T07:08:09Z"
`

// layouts hold the same web 1.10.0; streams says whether one pass must do.
var layouts = map[string]struct {
	text    string
	streams bool
}{
	"as Helm writes":   {plainIndex, true},
	"BOM and CRLF":     {"\ufeff" + strings.ReplaceAll(plainIndex, "\n", "\r\n"), true},
	"no final newline": {strings.TrimSpace(plainIndex), true},
	"comments":         {"# ours\n---\n" + strings.ReplaceAll(plainIndex, "  web:\n  - name", "\n# it's web\n  'web': # here\n\n  - name"), true},
	"indented lists":   {"entries:\n    \"web\":\n        -\n          name: web\n          version: 1.10.0\n          appVersion: \"1.10\"\n          urls:\n            - x\napiVersion: \"v1\"\n", true},
	"JSON":             {`{"entries": {"db": [{}], "web": [{"name": "web", "version": "1.10.0", "appVersion": 1.10, "urls": ["a\/b"]}]}, "apiVersion": "v1"}`, true},
	"flow style":       {`{apiVersion: v1, entries: {web: [{name: web, version: 1.10.0, appVersion: 1.10, urls: [x]}]}}`, false},
	"anchors":          {"apiVersion: v1\nentries:\n  db:\n  - &base\n    name: db\n    version: 1.10.0\n    appVersion: 1.10\n    urls: [x]\n  web:\n  - <<: *base\n    name: web\n", false},
	"shallow quote":    {strings.Replace(plainIndex, "      web:\n      - goes on", "  web:\n  - goes on", 1), false},
	"very long line":   {strings.Replace(plainIndex, "goes on", strings.Repeat("x", 2*maxLineBytes), 1), false},
	"two documents":    {plainIndex + "---\nentries: {}\n", false},
}

func TestLayouts(t *testing.T) {
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			index := charttest.Must(ReadIndex(strings.NewReader(layout.text), "web"))
			if e, err := index.Find("web", ""); err != nil || e.Version != "1.10.0" || e.AppVersion != "1.10" || len(index.Entries) != 1 {
				t.Errorf("got %+v, %v", index, err)
			}
			if _, err := parseWith((*builder).stream, []byte(layout.text), "web"); (err == nil) != layout.streams {
				t.Errorf("streaming gave %v", err)
			}
		})
	}
}

// buffers spare the fuzzers a large allocation on every run.
var buffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLineBytes) }}

func parseWith(parse func(*builder, io.Reader) error, text []byte, names ...string) (*Index, error) {
	b, input := newBuilder(context.Background(), "", selecting(names)), buffers.Get().(*bufio.Reader)
	defer buffers.Put(input)
	input.Reset(bytes.NewReader(text))
	if err := parse(b, input); err != nil {
		return nil, err
	}
	return b.finish()
}

func TestOneInvalidEntryHidesNothing(t *testing.T) {
	for _, bad := range []string{
		"name: web\n    version: latest",
		"version: 3.0.0",
		"name: ../web\n    version: 3.0.0",
		"name: web\n    version: 3.0.0\n    keywords: {a: b}",
		"name: web\n    description: not: valid",
		"name: web\n    description: \"\x01\"",
		"null",
		"name: web\n    description: |\n" + strings.Repeat("      "+strings.Repeat("x", 1000)+"\n", 5000),
	} {
		text := strings.Replace(plainIndex, "  - appVersion", "  - "+bad+"\n  - appVersion", 1)
		index := charttest.Must(ReadIndex(strings.NewReader(text)))
		if len(index.Entries["web"]) != 2 || len(index.Entries["db"]) != 1 || len(index.Skipped) != 1 || index.Skipped[0].Line != 20 {
			t.Errorf("%.60q: %d versions, skipped %v", bad, len(index.Entries["web"]), index.Skipped)
		}
		if _, err := index.Find("web", "3.0.0"); !errors.Is(err, remote.ErrNotFound) || !strings.Contains(err.Error(), "line 20") {
			t.Errorf("%.60q: %v", bad, err)
		}
	}
}

func TestNotAnIndex(t *testing.T) {
	bomb := "apiVersion: v1\nx0: &x0 [a, a, a, a, a, a, a, a]\n"
	for i := range 15 {
		bomb += fmt.Sprintf("x%d: &x%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*x%d, ", i), 8))
	}
	for text, want := range map[string]string{
		"\n<!DOCTYPE html>\n<html>":    "HTML",
		"":                             "apiVersion",
		`{"error": "denied"}`:          "apiVersion",
		"Not Found":                    "keys",
		"apiVersion: v1\nentries: [a]": "keys",
		"apiVersion: v1\nentries:\n  a:\n  - name: \"a\n  b:\n  - name: b\n": "line",
		"apiVersion: v1\nx: &x [*x]\n":                                       "aliases",
		bomb:                                                                 "aliases",
	} {
		if _, err := ReadIndex(strings.NewReader(text)); !errors.As(err, new(*IndexError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want an IndexError with %q", text, err, want)
		}
	}
}

func TestFindNamesTheNearest(t *testing.T) {
	index := charttest.Must(ReadIndex(strings.NewReader(plainIndex), "wbe", "db"))
	if _, err := index.Find("wbe", ""); !errors.As(err, new(*remote.ChartNotFoundError)) || !strings.HasSuffix(err.Error(), "nearest: web") {
		t.Error(err)
	}
	if _, err := index.Find("db", "1.0.1"); !errors.As(err, new(*remote.VersionNotFoundError)) || !strings.HasSuffix(err.Error(), "nearest: 1.0.0") {
		t.Error(err)
	}
}

// Whatever text charts carry, and whichever library wrote the index, streaming
// gives back what was written.
func TestStreamingReadsWhatWasWritten(t *testing.T) {
	pieces := []string{"\n", "\n  ", " ", "web:", "- ", "entries:", "\"", "'", "\\", " #", ": ", "|", "[", "{", "*a", "&a", "\t", "é", "---", strings.Repeat("word ", 9)}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 14), func(s []string) string { return "x" + strings.Join(s, "") })
	streamed, total := 0, 0
	for seed := range 60 {
		written := rapid.Custom(func(t *rapid.T) Index {
			x := Index{APIVersion: "v1", Entries: map[string][]Entry{}}
			for _, name := range []string{"db", "web", "1.10"} {
				for v := rapid.IntRange(1, 3).Draw(t, ""); v > 0; v-- {
					x.Entries[name] = append(x.Entries[name], Entry{URLs: []string{text.Draw(t, "")}, Metadata: chart.Metadata{
						Name: name, Version: fmt.Sprintf("%d.0.0", v), Description: text.Draw(t, ""),
						Annotations: map[string]string{"a": text.Draw(t, "")}, Maintainers: []chart.Maintainer{{Name: text.Draw(t, "")}},
					}})
				}
			}
			return x
		}).Example(seed)
		var tree any
		charttest.Check(convert(written, &tree))
		for _, marshal := range []func(any) ([]byte, error){yaml.Marshal, yamlv3.Marshal, json.Marshal} {
			data := charttest.Must(marshal(tree))
			for name, want := range written.Entries {
				if got := charttest.Must(ReadIndex(bytes.NewReader(data), name)); !reflect.DeepEqual(got.Entries[name], want) {
					t.Fatalf("%s: got %+v from\n%s", name, got, data)
				}
			}
			if total++; agree(t, data) {
				streamed++
			}
		}
	}
	if streamed != total {
		t.Errorf("only %d of %d indexes were streamed", streamed, total)
	}
}

// agree compares streaming with a full parse, and reports whether both worked.
func agree(t *testing.T, text []byte) (compared bool) {
	for _, names := range [][]string{nil, {"web"}} {
		streamed, streamErr := parseWith((*builder).stream, text, names...)
		whole, wholeErr := parseWith((*builder).whole, text, names...)
		if wholeErr != nil || errors.Is(streamErr, errLayout) {
			continue
		}
		if streamErr != nil {
			t.Fatalf("only streaming fails: %v\n%q", streamErr, text)
		}
		compared = true
		a, b := charttest.Must(json.Marshal(streamed)), charttest.Must(json.Marshal(whole))
		if !bytes.Equal(a, b) || !reflect.DeepEqual(streamed.Names(), whole.Names()) || len(streamed.Skipped) != len(whole.Skipped) {
			t.Fatalf("streamed %s %q %v\nwhole    %s %q %v\n%q", a, streamed.Names(), streamed.Skipped, b, whole.Names(), whole.Skipped, text)
		}
	}
	return compared
}

func FuzzStreamingAgreesWithFullParse(f *testing.F) {
	for name, layout := range layouts {
		if name != "very long line" && name != "JSON" {
			f.Add([]byte(layout.text))
		}
	}
	f.Add([]byte("apiVersion: v1\nentries:\n  web: null\n    and more\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := ReadIndex(bytes.NewReader(text)); err != nil && !errors.As(err, new(*IndexError)) {
			t.Fatal(err)
		}
		if !bytes.HasPrefix(bytes.TrimLeft(text, "\ufeff \t\r\n"), []byte("{")) { // JSON is not quite YAML
			agree(t, text)
		}
	})
}

// Mutating bytes rarely gives valid YAML, so this target builds it from lines.
func FuzzStreamingOverLines(f *testing.F) {
	starts := []string{"", "- ", "web: ", "db: ", "- name: ", "description: ", "- - ", "entries: ", "? ", "'web': ", "- {name: web, version: 1.0.0} ", "<<: "}
	values := []string{"", "web", "\"a", "a\"", "'a", "a'", "|", ">-", "|2", "[a]", "[", "]", "&a", "*a", "# a", "\"a\\", "a:b", "[]"}
	f.Add([]byte{2, 2, 0, 2, 4, 1, 4, 5, 2, 6, 2, 3})
	f.Fuzz(func(t *testing.T, choices []byte) {
		text := "apiVersion: v1\nentries:\n  web:\n  - name: web\n    version: 1.0.0\n"
		for ; len(choices) >= 3; choices = choices[3:] {
			text += strings.Repeat(" ", int(choices[0])%8) + starts[int(choices[1])%len(starts)] + values[int(choices[2])%len(values)] + "\n"
		}
		agree(t, []byte(text))
	})
}

func TestReadingIsBounded(t *testing.T) {
	const entries = "apiVersion: v1\nentries:\n  web:\n"
	for want, c := range map[string]struct {
		text      string
		footprint int // already spent
	}{
		"keys and list items": {"a: \"" + strings.Repeat(",", maxWholeItems) + "\"", 0},
		"entries are invalid": {`{"entries": {"web": [` + strings.Repeat("0,", maxHeld) + "0]}}", 0},
		"MiB of memory":       {entries + "  - name: web\n    version: 1.0.0\n    dependencies:\n" + strings.Repeat("    -\n", 100), maxFootprint - 10_000},
	} {
		b := newBuilder(t.Context(), "", selecting(nil))
		b.footprint, b.index.Skipped = c.footprint, make([]Skipped, maxSkipped)
		err := b.stream(strings.NewReader(c.text))
		if b.stopped() != nil {
			err = b.stopped()
		} else if errors.Is(err, errLayout) {
			err = b.whole(strings.NewReader(c.text))
		}
		if !errors.As(err, new(*IndexError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an IndexError with %q", err, want)
		}
	}
}

// cancelling ends a context at its first read, and counts the reads.
type cancelling struct {
	io.Reader
	cancel func()
	reads  int
}

func (c *cancelling) Read(p []byte) (int, error) {
	c.cancel()
	c.reads++
	return c.Reader.Read(p)
}

func TestEveryParserStopsWhenCancelled(t *testing.T) {
	for _, c := range []struct {
		text  string
		opens int // 2 reaches the parser of the whole
	}{
		{"entries:\n  web:\n" + strings.Repeat("  - name: web\n", 50_000), 1},
		{`{"entries": {"web": [` + strings.Repeat(`{"name": "web"},`, 50_000), 1},
		{"entries: {web: [" + strings.Repeat("{name: web},", 50_000), 2},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		input := &cancelling{Reader: strings.NewReader(c.text), cancel: cancel}
		_, err := read(ctx, "", selecting(nil), func(parse func(io.Reader) error) error {
			if c.opens--; c.opens > 0 {
				return parse(strings.NewReader(c.text))
			}
			return parse(input)
		})
		if cancel(); !errors.Is(err, context.Canceled) || errors.As(err, new(*IndexError)) || input.reads != 1 {
			t.Errorf("%.20q: %v after %d reads", c.text, err, input.reads)
		}
	}
}
