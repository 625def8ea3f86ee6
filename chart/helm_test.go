package chart_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// helm runs "helm3" or "helm4" on an archive of c, with no cluster.
func helm(t *testing.T, version string, c *chart.Chart, stdin string, args ...string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs Helm")
	}
	var archive bytes.Buffer
	must(0, c.WriteArchive(&archive))
	name := filepath.Join(t.TempDir(), "chart.tgz")
	must(0, os.WriteFile(name, archive.Bytes(), 0o600))
	cmd := exec.CommandContext(t.Context(), testtools.Path(t, version), append(args, name)...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", version, err, out)
	}
	return string(out)
}

func dumps(r *chart.Resolved) []string {
	lines := []string{"# " + r.Path() + "/templates " + asJSON(r.Values) + "\n"}
	for _, sub := range r.Subcharts {
		lines = append(lines, dumps(sub)...)
	}
	slices.Sort(lines)
	return lines
}

func TestResolveAgreesWithHelm(t *testing.T) {
	t.Parallel()
	for _, c := range resolveCases {
		t.Run(c.name, func(t *testing.T) {
			r := c.charts.resolve(c.user)
			for _, version := range []string{"helm3", "helm4"} {
				if c.only3 && version != "helm3" {
					continue
				}
				want := slices.Sorted(strings.Lines(helm(t, version, r.Chart, c.user, "template", "-f", "-")))
				want = slices.DeleteFunc(want, func(line string) bool { return !strings.HasPrefix(line, "# top") })
				if got := dumps(r); !slices.Equal(got, want) {
					t.Errorf("got %s\n%s has %s", got, version, want)
				}
			}
		})
	}
}

func TestStarterPassesHelmLint(t *testing.T) {
	t.Parallel()
	for version, name := range map[string]string{"helm3": "web", "helm4": "My_app.2"} {
		if out := helm(t, version, must(chart.Starter(name)), "", "lint", "--strict"); !strings.Contains(out, "0 chart(s) failed") {
			t.Error(out)
		}
	}
}
