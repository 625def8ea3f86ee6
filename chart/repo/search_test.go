package repo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	yamlv3 "go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
)

var searches = []struct {
	term string
	opts SearchOptions
}{
	{"", SearchOptions{}},
	{"page server", SearchOptions{}},
	{"", SearchOptions{Version: "<2"}},
	{"page server", SearchOptions{AllVersions: true}},
	{"sql", SearchOptions{AllVersions: true, Version: ">=1.10.0-0"}},
}

// searchesAgree compares a search that parses little with one that parses the whole.
func searchesAgree(t *testing.T, text []byte) (found int) {
	want := selecting(nil)
	want.fields = searchFields
	b := newBuilder(t.Context(), "", want)
	if _, err := ReadIndex(bytes.NewReader(text)); err != nil || b.whole(bytes.NewReader(text)) != nil {
		return 0
	}
	all, err := b.finish()
	if err != nil {
		return 0
	}
	for _, s := range searches {
		q := charttest.Must(newQuery(s.term, s.opts))
		some := charttest.Must(readSeeker(t.Context(), bytes.NewReader(text), "", q.selector("r")))
		got, want := q.matches(map[string]*Index{"r": some}), q.matches(map[string]*Index{"r": all})
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v: got %+v\nwant %+v\nin %s", s, got, want, text)
		}
		found += len(got)
	}
	return found
}

func TestSearchingWhileReadingLosesNothing(t *testing.T) {
	entry := rapid.Custom(func(t *rapid.T) Entry {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
		return Entry{Removed: pick("", "", "", "yes") != "", URLs: []string{pick("a", "b")}, Metadata: chart.Metadata{
			Name: pick("web", "web", "web", "in/valid"), Version: pick("1.2.0", "1.10.0", "v1.10.0", "1.10", "2.0.0-rc.1", "2.0.0", "latest"),
			Description:  pick("", "other", strings.Repeat("long ", 15)+"page server", "a\nversion: 9.0.0\npage server"),
			Keywords:     []string{pick("sql", "cache")},
			Dependencies: []chart.Dependency{{Name: "db", Version: pick("0.1.0", "9.0.0")}},
			Annotations:  map[string]string{"version": "9.0.0", "description": pick("x", "page server")},
		}}
	})
	found := 0
	for seed := range 25 {
		var tree any
		charttest.Check(convert(Index{APIVersion: "v1", Entries: map[string][]Entry{"web": rapid.SliceOfN(entry, 1, 12).Example(seed)}}, &tree))
		for _, marshal := range []func(any) ([]byte, error){yaml.Marshal, yamlv3.Marshal, json.Marshal} {
			found += searchesAgree(t, charttest.Must(marshal(tree)))
		}
	}
	for _, layout := range layouts {
		if layout.streams {
			found += searchesAgree(t, []byte(layout.text))
		}
	}
	if found < 100 {
		t.Errorf("only %d results were compared", found)
	}
}

func FuzzSearchingWhileReading(f *testing.F) {
	f.Add([]byte(plainIndex))
	f.Add([]byte("apiVersion: v1\nentries:\n  a:\n  - name: a\n    version: 1.0.0 # old\n    keywords:\n    - x\n  -\n    name: a\n    version: '2.0.0'\n    keywords:\n    - x\n    Description: page server\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if !bytes.HasPrefix(bytes.TrimLeft(text, "\ufeff \t\r\n"), []byte("{")) { // JSON is not quite YAML
			searchesAgree(t, text)
		}
	})
}

func TestSearchSavedParsesOnlyPossibleResults(t *testing.T) {
	text, dir := "apiVersion: v1\nentries:\n  web:\n", t.TempDir()
	for v := range 50 { // parsing any but the last would give a warning
		text += fmt.Sprintf("  - name: web\n    version: 1.%d.0\n    keywords: %s\n", v, map[bool]string{true: "[a]", false: "{a: b}"}[v == 49])
	}
	charttest.Write(dir, "r-index.yaml", []byte(text))
	repositories := []Repository{{Name: "r"}, {Name: "never-updated"}}
	matches, warnings, err := SearchSaved(t.Context(), dir, repositories, "web", SearchOptions{})
	if err != nil || len(matches) != 1 || matches[0].Entry.Version != "1.49.0" || len(warnings) != 1 || !strings.Contains(warnings[0], "never-updated") {
		t.Errorf("got %v, %q, %v", matches, warnings, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := SearchSaved(ctx, dir, repositories, "", SearchOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}
