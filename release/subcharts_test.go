package release_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

func recordOf(c *chart.Chart) *release.Release {
	r := storagetest.Sample(web, 1)
	r.Chart, r.Inputs.Rendering = release.ChartOf(ok(c.Resolve(values.Values{}))), &release.Rendering{ChartDigest: c.Digest()}
	return r
}

// umbrella returns a chart with a file of its own, and two subcharts that have the same file.
func umbrella(own, shared int) *chart.Chart {
	files := []chart.File{{Name: "own", Data: []byte(storagetest.Noise(1, own))}, {Name: "templates/a.yaml"}}
	for _, dir := range []string{"", "charts/a/", "charts/b/"} {
		files = append(files, chart.File{Name: dir + "Chart.yaml", Data: []byte("{apiVersion: v2, version: 1.0.0, name: " + filepath.Base("top/"+dir) + "}")})
		if dir != "" {
			files = append(files, chart.File{Name: dir + strings.Repeat("é", 100), Data: []byte(storagetest.Noise(2, shared))})
		}
	}
	return ok(chart.New(files, chart.LoadOptions{}))
}

func TestSubchartsLeaveTheHeadFirst(t *testing.T) {
	for name, c := range map[string]struct {
		own, shared, parts int
		helmHasFiles       bool
	}{
		"all fits":               {100, 100, 0, true},
		"large subcharts":        {100, 50_000, 1, true},
		"large chart and those":  {50_000, 50_000, 2, false},
		"large chart, small one": {50_000, 100, 2, false},
	} {
		t.Run(name, func(t *testing.T) {
			original, codec := umbrella(c.own, c.shared), release.Codec{}
			payload, parts := split(t, recordOf(original), 45_000)
			head := ok(codec.Decode(payload))
			if hasFiles := len(ok(head.Chart.Content()).Templates) > 0; len(ok(codec.PartNames(head))) != len(parts) || len(parts) < c.parts || hasFiles != c.helmHasFiles {
				t.Errorf("%d parts; the head has templates: %v", len(parts), hasFiles)
			}
			joined := ok(codec.Join(head, parts))
			if ok(joined.Chart.Load(t.Context(), chart.LoadOptions{})).Digest() != original.Digest() {
				t.Error("another chart was loaded")
			}
			if _, again := split(t, joined, 45_000); !reflect.DeepEqual(again, parts) {
				t.Error("the same content gave other parts")
			}
			if len(parts) > 0 {
				parts[0].Data = []byte("damaged")
				if r := ok(codec.Join(head, parts)); r.Chart.HasSubcharts() || r.Incomplete() || !r.Chart.Equal(joined.Chart) {
					t.Error("damage to the subcharts should lose them and nothing else")
				}
			}
		})
	}
}

func TestSubchartsNeverLockHelmOut(t *testing.T) {
	r, codec := recordOf(umbrella(10_000, 10_000)), release.Codec{}
	r.Manifest += storagetest.Noise(3, 6000)
	bare := *r
	bare.Chart, bare.Inputs.Rendering = release.NewChart(r.Chart.Metadata, ok(r.Chart.Content())), nil
	usable := func(r *release.Release, limit int) bool {
		payload, _ := split(t, r, limit)
		return ok(codec.Decode(payload)).Manifest == r.Manifest
	}
	payload, _ := split(t, &bare, 10_000)
	for limit := len(payload) - 100; limit < len(payload)+300; limit += 20 {
		if usable(&bare, limit) && !usable(r, limit) {
			t.Errorf("at a limit of %d, the subcharts push the manifest out", limit)
		}
	}
	codec.MaxBytes = len(ok(json.Marshal(r))) - 1
	if ok(codec.Decode(ok(codec.Encode(r)))).Chart.HasSubcharts() {
		t.Error("the record is over its limit")
	}
}

func TestPublicChartsLoadFromTheirRecords(t *testing.T) {
	archives := ok(filepath.Glob(filepath.Join(testcorpus.Dir(t), "charts", "*.tgz")))
	if len(archives) == 0 {
		t.Fatal("no charts")
	}
	for _, path := range archives {
		original := ok(chart.LoadArchive(bytes.NewReader(ok(os.ReadFile(path))), chart.LoadOptions{}))
		r, codec := recordOf(original), release.Codec{}
		loaded := ok(ok(codec.Decode(ok(codec.Encode(r)))).Chart.Load(t.Context(), chart.LoadOptions{}))
		if !recordOf(loaded).Chart.Equal(r.Chart) || !reflect.DeepEqual(loaded.Values().Map(), original.Values().Map()) ||
			r.Chart.HasSubcharts() && loaded.Digest() != original.Digest() {
			t.Errorf("%s differs", filepath.Base(path))
		}
	}
}
