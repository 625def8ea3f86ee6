package lint

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/render"
)

func corpusDir(t *testing.T) string {
	dir := testcorpus.Dir(t)
	t.Parallel()
	return dir
}

// staleValues are keys in the charts' own test values that no template names.
var staleValues = []string{
	"argo-events singleNamespace",
	"argocd-image-updater ingress.hosts",
	"loki bloomCompactor",
	"prometheus-postgres-exporter podDisruptionBudget.minAvailable",
}

func TestCorpusRaisesNoFalseAlarm(t *testing.T) {
	dir := corpusDir(t)
	charts := map[string]*chart.Chart{}
	var unused []string
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(dir, "cases.tsv"))))) {
		row := strings.Split(line, "\t")
		if row[2] != "ok" {
			continue
		}
		name := row[0]
		var flags values.Flags
		for file := range strings.SplitSeq(row[1], ",") {
			if file != "-" {
				flags.Files = append(flags.Files, filepath.Join(dir, file))
			}
		}
		if charts[name] == nil {
			charts[name] = must(chart.LoadPath(filepath.Join(dir, "charts", name+".tgz"), chart.LoadOptions{}))
		}
		for _, f := range must(Chart(t.Context(), charts[name], Options{Input: render.Input{Values: must(flags.Values())}})).Findings {
			if f.Rule == RuleUnusedValue {
				unused = append(unused, name+" "+f.Field)
			} else if f.Severity == Error || f.Rule == RuleRequiredValue {
				t.Errorf("%s %s: %v", name, row[1], f)
			}
		}
	}
	if slices.Sort(unused); !slices.Equal(slices.Compact(unused), staleValues) {
		t.Errorf("unused values: %q", unused)
	}
}

// TestCorpusTypos swaps two letters in each key of the first two levels of the
// charts' defaults. Some are missed by design: those in maps that are used whole.
func TestCorpusTypos(t *testing.T) {
	var made, found, right int
	for _, path := range must(filepath.Glob(filepath.Join(corpusDir(t), "charts", "*.tgz"))) {
		c := must(chart.LoadPath(path, chart.LoadOptions{}))
		typos, meant := map[string]any{}, map[string]string{}
		mistype := func(into map[string]any, above []string, name string) {
			if len(name) >= 5 && name[2] != name[3] && len(meant) < maxUnused {
				typo := name[:2] + name[3:4] + name[2:3] + name[4:]
				into[typo], meant[valuepath.Format(append(above, typo))] = "a", valuepath.Format(append(above, name))
			}
		}
		defaults := c.Values().Map()
		for _, name := range slices.Sorted(maps.Keys(defaults)) {
			mistype(typos, nil, name)
			if entries, _ := defaults[name].(map[string]any); len(entries) > 0 {
				section := map[string]any{}
				for _, below := range slices.Sorted(maps.Keys(entries)) {
					mistype(section, []string{name}, below)
				}
				typos[name] = section
			}
		}
		for _, f := range must(Chart(t.Context(), c, Options{Input: render.Input{Values: must(values.From(typos))}})).Findings {
			if f.Rule == RuleUnusedValue {
				if found++; f.Suggestion == meant[f.Field] {
					right++
				}
			}
		}
		made += len(meant)
	}
	t.Logf("%d typos, %d found, %d with the right suggestion", made, found, right)
	if right*100 < made*90 {
		t.Errorf("only %d of %d typos were put right", right, made)
	}
}
