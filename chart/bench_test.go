package chart_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
)

// corpus returns the archives in FAIRLEAD_CORPUS by file name.
func corpus(t testing.TB) map[string][]byte {
	t.Helper()
	names := testcorpus.Archives(t)
	archives := map[string][]byte{}
	for _, name := range names {
		archives[filepath.Base(name)] = must(os.ReadFile(name))
	}
	return archives
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// BenchmarkCorpus gives the time for all charts of the corpus together.
func BenchmarkCorpus(b *testing.B) {
	archives := corpus(b)
	load := func() (charts []*chart.Chart) {
		for _, data := range archives {
			charts = append(charts, must(chart.LoadArchive(bytes.NewReader(data), chart.LoadOptions{})))
		}
		return charts
	}
	resolve := func(charts []*chart.Chart) {
		for _, c := range charts {
			// Some charts refuse their own defaults, which costs time as well.
			_ = must(c.Resolve(values.Values{})).Validate(b.Context(), chart.SchemaOptions{})
		}
	}
	loaded := load()
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"load", func() { load() }},
		{"load, resolve and validate", func() { resolve(load()) }},
		{"resolve and validate again", func() { resolve(loaded) }},
	} {
		b.Run(step.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step.run()
			}
		})
	}
}
