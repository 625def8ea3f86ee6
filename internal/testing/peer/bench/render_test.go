//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/render"
)

const (
	kubeVersion     = "1.34.3"
	renderNamespace = "ns"
)

// A renderJob prepares the untimed part of one render, and returns the rest,
// which gives the manifest.
type renderJob func() func() (string, error)

// otherValues returns a function that gives s's values, with a key that differs
// on each call if they are to vary.
func otherValues(t testing.TB, s sample, vary bool) func() values.Values {
	calls := 0
	return func() values.Values {
		if calls++; !vary {
			return s.values
		}
		return values.Merge(s.values, must(values.From(tree{"global": tree{"benchmarkPass": fmt.Sprint(calls)}}))(t))
	}
}

// helmJob renders from the archive or, again, from a loaded chart. That is loaded
// anew outside the timing, since Helm removes disabled subcharts from it.
func helmJob(t testing.TB, s sample, again bool) renderJob {
	next := otherValues(t, s, again)
	load := func() (*helmchart.Chart, error) { return loader.LoadArchive(bytes.NewReader(s.archive)) }
	return func() func() (string, error) {
		vals, get := next().Map(), load
		if again {
			c := must(load())(t)
			get = func() (*helmchart.Chart, error) { return c, nil }
		}
		return func() (string, error) {
			c, err := get()
			if err != nil {
				return "", err
			}
			r, err := helmRender(t.Context(), c, vals)
			if err != nil {
				return "", err
			}
			return r.Manifest, nil
		}
	}
}

// fairleadJob renders from the archive or, again, from a source that has been rendered.
func fairleadJob(t testing.TB, s sample, again bool) renderJob {
	next, get := otherValues(t, s, again), sourceOf
	job := func() func() (string, error) {
		in := render.Input{Name: releaseName, Namespace: renderNamespace, Values: next(), Capabilities: render.Capabilities{KubeVersion: kubeVersion}}
		return func() (string, error) {
			source, err := get(s)
			if err != nil {
				return "", err
			}
			r, err := source.Render(t.Context(), in)
			if err != nil {
				return "", err
			}
			return r.Manifest, nil
		}
	}
	if again {
		source := must(sourceOf(s))(t)
		get = func(sample) (render.Source, error) { return source, nil }
		must(job()())(t)
	}
	return job
}

// processJob runs a program's template command.
func processJob(t testing.TB, s sample, command func(args ...string) *exec.Cmd) renderJob {
	args := []string{"template", releaseName, s.write(t), "--namespace", renderNamespace, "--kube-version", kubeVersion}
	for _, file := range s.files {
		args = append(args, "--values", must(filepath.Abs(file))(t))
	}
	return func() func() (string, error) {
		cmd := command(args...)
		return func() (string, error) { return testtools.Output(cmd) }
	}
}

func timeRender(t *testing.T, profile string, job renderJob) (took cost, manifest string) {
	run := job()
	took = measure(t, profile, func() (err error) {
		manifest, err = run()
		return err
	})
	return took, manifest
}

var separator = regexp.MustCompile(`(?m)^---`)

// objectsIn returns the sorted kinds and names in a manifest.
func objectsIn(t testing.TB, manifest string) []string {
	var names []string
	for _, document := range separator.Split(manifest, -1) {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
		}
		check(t, yaml.Unmarshal([]byte(document), &object))
		if object.Kind != "" {
			names = append(names, object.Kind+"/"+object.Metadata.Name)
		}
	}
	slices.Sort(names)
	return names
}

func compareRender(t *testing.T, out *table) {
	samples := corpus(t, true)
	what, times := samples[0].name, 5**rounds
	if len(samples) > 1 {
		what, times = fmt.Sprintf("%d charts", len(samples)), 1
	}
	compare := func(t *testing.T, profile string, jobs func(sample) (helm, ours renderJob)) (cost, cost) {
		var helm, ours []cost
		for _, s := range samples {
			theirJob, ourJob := jobs(s)
			for range times {
				theirCost, want := timeRender(t, "", theirJob)
				ourCost, got := timeRender(t, profile, ourJob)
				if got, want := objectsIn(t, got), objectsIn(t, want); !slices.Equal(got, want) {
					t.Fatalf("%s: fairlead rendered %v, and Helm %v", s.name, got, want)
				}
				helm, ours = append(helm, theirCost), append(ours, ourCost)
			}
		}
		return geometricMean(helm), geometricMean(ours)
	}

	t.Run("process", func(t *testing.T) {
		tool := build(t, root, "./examples/deploytool")
		helm, ours := compare(t, "", func(s sample) (renderJob, renderJob) {
			helm := func(args ...string) *exec.Cmd { return testtools.Command(t, "helm4", args...) }
			return processJob(t, s, helm), processJob(t, s, func(args ...string) *exec.Cmd {
				cmd := exec.Command(tool, args...)
				cmd.Env = helm().Env
				return cmd
			})
		})
		helm.allocated, ours.allocated = 0, 0 // the harness's own
		out.add(faster("Render "+what+", whole process", helm, ours, 2))
	})
	t.Run("archive", func(t *testing.T) {
		helm, ours := compare(t, "render-archive", func(s sample) (renderJob, renderJob) { return helmJob(t, s, false), fairleadJob(t, s, false) })
		out.add(faster("Render "+what+" from the archive", helm, ours, 2))
	})
	t.Run("again", func(t *testing.T) {
		helm, ours := compare(t, "render-again", func(s sample) (renderJob, renderJob) { return helmJob(t, s, true), fairleadJob(t, s, true) })
		out.add(faster("Render "+what+" again with other values", helm, ours, 5))
	})
}

func BenchmarkRenderArchive(b *testing.B) { benchmarkRender(b, false) }
func BenchmarkRenderAgain(b *testing.B)   { benchmarkRender(b, true) }

func benchmarkRender(b *testing.B, again bool) {
	for _, s := range corpus(b, true) {
		for _, side := range []struct {
			name string
			job  func(testing.TB, sample, bool) renderJob
		}{{"helm", helmJob}, {"fairlead", fairleadJob}} {
			b.Run("chart="+s.name+"/sdk="+side.name, func(b *testing.B) {
				job := side.job(b, s, again)
				b.ReportAllocs()
				for b.Loop() {
					b.StopTimer()
					run := job()
					b.StartTimer()
					must(run())(b)
				}
			})
		}
	}
}
