package release_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

// large returns a record in which one thing is over 4000 bytes.
func large(what string) *release.Release {
	r, noise := storagetest.Sample(web, 2), storagetest.Noise(1, 6000)
	r.Hooks = append(r.Hooks, release.Hook{Name: "second", Manifest: "kind: Job"})
	content := ok(r.Chart.Content())
	switch what {
	case "files":
		content.Files[0].Data = []byte(noise)
	case "manifest":
		r.Manifest += noise
	case "values":
		r.Values["noise"] = noise
	case "defaults":
		content.Values["noise"] = noise
	case "hook":
		r.Hooks[0].Manifest += noise
	case "notes":
		r.Notes = noise
	}
	r.Chart = release.NewChart(r.Chart.Metadata, content)
	return r
}

func split(t testing.TB, r *release.Release, limit int) ([]byte, []release.Part) {
	t.Helper()
	head, parts, err := release.Codec{}.Split(r, limit)
	if err != nil || len(head) > limit || slices.ContainsFunc(parts, func(p release.Part) bool { return len(p.Data) > limit }) {
		t.Fatalf("a head of %d bytes, %d parts: %v", len(head), len(parts), err)
	}
	return head, parts
}

func TestSplitAndJoin(t *testing.T) {
	for what, stubbed := range map[string]bool{"nothing": false, "files": false, "manifest": true, "values": true, "defaults": true, "hook": true, "notes": true} {
		t.Run(what, func(t *testing.T) {
			r, codec := large(what), release.Codec{}
			want := ok(json.Marshal(r))
			payload, parts := split(t, r, 4000)
			head := ok(codec.Decode(payload))
			if strings.Contains(head.Manifest, "ReleaseTooLargeForHelm") != stubbed || (len(parts) == 0) != (what == "nothing") {
				t.Errorf("%d parts, and the manifest %.200q", len(parts), head.Manifest)
			}
			if names := ok(codec.PartNames(head)); !slices.EqualFunc(names, parts, func(name string, p release.Part) bool { return name == p.Name }) {
				t.Errorf("part names %v", names)
			}
			joined := ok(codec.Join(head, parts))
			if !bytes.Equal(ok(json.Marshal(joined)), want) || !bytes.Equal(ok(json.Marshal(r)), want) {
				t.Errorf("joined to %s", ok(json.Marshal(joined)))
			}
			if _, again := split(t, joined, 4000); !reflect.DeepEqual(again, parts) {
				t.Error("the same content gave other parts")
			}
		})
	}
}

func TestJoinAfterHooksAreReordered(t *testing.T) {
	r := large("hook")
	payload, parts := split(t, r, 4000)
	head := ok(release.Decode(payload))
	slices.Reverse(head.Hooks)
	if got := ok(release.Codec{}.Join(head, parts)).Hooks; len(got) != 2 || got[0].Manifest != r.Hooks[1].Manifest || got[1].Manifest != r.Hooks[0].Manifest {
		t.Errorf("hooks %.50v", got)
	}
}

func TestJoinRefusesDamage(t *testing.T) {
	payload, parts := split(t, large("manifest"), 4000)
	if _, err := (release.Codec{}).Join(ok(release.Decode(payload)), parts[1:]); !errors.Is(err, release.ErrIncomplete) {
		t.Errorf("a part is missing: %v", err)
	}
	parts[1].Data[20]++
	if _, err := (release.Codec{}).Join(ok(release.Decode(payload)), parts); err == nil || !strings.Contains(err.Error(), "digest") {
		t.Errorf("a part is changed: %v", err)
	}
	for index, want := range map[string]string{`{"format":2}`: "newer", `{"format":1}`: "damaged", `{"format":1,"chart":{"count":9999999999}}`: ""} {
		head := storagetest.Sample(web, 1)
		head.Chart = release.NewChart(chart.Metadata{}, release.Content{Files: []chart.File{{Name: ".fairlead/parts.json", Data: []byte(index)}}})
		if _, err := (release.Codec{}).Join(head, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("index %s: %v", index, err)
		}
	}
}

func TestWhatFitsWhenCompressedHardIsWhole(t *testing.T) {
	r := realistic()
	if _, parts := split(t, r, len(ok((release.Codec{}).Encode(r)))-1); len(parts) > 0 {
		t.Errorf("%d parts", len(parts))
	}
}

// TestGolden opens records as they were once stored. The files are never
// regenerated: a new format adds a directory.
func TestGolden(t *testing.T) {
	for _, name := range []string{"helm-3.19", "helm-4.3", "fairlead-1", "fairlead-1-parts"} {
		t.Run(name, func(t *testing.T) {
			read := func(file string) []byte { return ok(os.ReadFile(filepath.Join("testdata", name, file))) }
			codec := release.Codec{}
			head := ok(codec.Decode(read("payload")))
			var parts []release.Part
			for _, part := range ok(codec.PartNames(head)) {
				parts = append(parts, release.Part{Name: part, Data: read(part)})
			}
			r := ok(codec.Join(head, parts))
			if got := ok(json.Marshal(r)); !reflect.DeepEqual(tree(got), tree(read("want.json"))) {
				t.Errorf("got %s", got)
			}
			s := ok(codec.Summarize(bytes.NewReader(read("payload"))))
			if r.Name != "web" || r.Status != release.Deployed || r.LastDeployed.IsZero() || r.Values["id"] != int64(1<<53+1) || r.Hooks[0].Weight >= 0 ||
				len(ok(r.Chart.Content()).Templates) == 0 || s.Chart.Name != "web" || s.Namespace == "" || s.Namespace != r.Namespace || !s.LastDeployed.Equal(r.LastDeployed) {
				t.Errorf("record %#v, summary %#v", *r, s)
			}
		})
	}
}

// realistic returns a record with about as much in it as a large public chart's.
func realistic() *release.Release {
	text := func(seed, lines int) string {
		var b strings.Builder
		for i := range lines {
			fmt.Fprintf(&b, "  setting%d: {{ .Values.part%d.%s | quote }}\n", i%40, seed, storagetest.Noise(byte(i*seed), 6))
		}
		return b.String()
	}
	var content release.Content
	for i := range 50 {
		content.Templates = append(content.Templates, chart.File{Name: fmt.Sprint("templates/", i), Data: []byte(text(i, 120))})
	}
	r := storagetest.Sample(web, 1)
	r.Chart, r.Manifest = release.NewChart(r.Chart.Metadata, content), text(7, 2000)
	return r
}

func BenchmarkRecord(b *testing.B) {
	r := realistic()
	payload, content := ok(release.Codec{}.Encode(r)), ok(r.Chart.Content())
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"EncodeNew", func() {
			fresh := *r
			fresh.Chart = release.NewChart(r.Chart.Metadata, content)
			ok(release.Codec{}.Encode(&fresh))
		}},
		{"EncodeAgain", func() { ok(release.Codec{}.Encode(r)) }},
		{"Decode", func() { ok(release.Decode(payload)) }},
		{"Summarize", func() { ok(release.Codec{}.Summarize(bytes.NewReader(payload))) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.run()
			}
		})
	}
}
