package action_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// TestPublicChartsWithHooks installs, upgrades and uninstalls each public chart
// that has hooks other than tests, waiting at every step.
func TestPublicChartsWithHooks(t *testing.T) {
	corpus, cluster := corpusCluster(t, testcluster.Options{})
	testkubelet.Run(t, cluster.Config(), testkubelet.Options{})
	client, err := action.New(cluster.Config(), action.Options{})
	if err != nil {
		t.Fatal(err)
	}
	run := action.RunOptions{Wait: action.WaitJobs, Timeout: 2 * time.Minute}
	done := map[string]bool{}
	for _, row := range readCases(t, corpus) {
		name := row["chart"]
		if done[name] || row["outcome"] != "ok" {
			continue
		}
		source, vals := loadCase(t, corpus, row)
		rendered, err := source.Render(t.Context(), render.Input{Name: "r", Namespace: "n", Values: vals})
		if err != nil || !slices.ContainsFunc(rendered.Hooks, func(h render.Hook) bool { return !slices.Contains(h.Events, "test") }) {
			continue
		}
		done[name] = true
		t.Run(name, func(t *testing.T) {
			key := release.Key{Namespace: cluster.Namespace(t), Name: "r"}
			opts := action.DeployOptions{Values: vals, Run: run, ForceRevision: true}
			_, err := client.Install(t.Context(), key, source, opts)
			if needsRemovedAPI(err) {
				t.Skipf("the chart needs an API that has been removed: %.300v", err)
			} else if err != nil {
				t.Error(err)
			} else if _, err := client.Upgrade(t.Context(), key, source, opts); err != nil {
				t.Error(err)
			}
			if _, err := client.Uninstall(t.Context(), key, action.UninstallOptions{Run: run}); err != nil {
				t.Error(err)
			}
		})
	}
	if len(done) == 0 {
		t.Error("no chart has hooks")
	}
}

func TestDeployingAPublicChartAgainWritesNothing(t *testing.T) {
	corpus, cluster := corpusCluster(t, testcluster.Options{NoControllers: true})
	var in faults.Injector
	client := must(action.New(withVersion(in.Config(cluster.Config()), "v1.34.1"), action.Options{}))(t)
	patched := must(action.New(withVersion(in.Config(cluster.Config()), "v1.34.2"), action.Options{}))(t)
	done := map[string]bool{}
	for _, row := range readCases(t, corpus) {
		// Once as it is stable, and once as it generates passwords or certificates.
		name := row["chart"] + "-stable-" + row["stable"]
		if done[name] || row["outcome"] != "ok" {
			continue
		}
		done[name] = true
		t.Run(name, func(t *testing.T) {
			source, vals := loadCase(t, corpus, row)
			key := release.Key{Namespace: cluster.Namespace(t), Name: fmt.Sprint("r", len(done))}
			opts := action.DeployOptions{Values: vals, Run: action.RunOptions{NoHooks: true}, Apply: action.ApplyOptions{Adopt: true}}
			first, err := client.Deploy(t.Context(), key, source, opts)
			if needsRemovedAPI(err) {
				t.Skipf("the chart needs an API that has been removed: %.300v", err)
			} else if err != nil {
				t.Fatal(err)
			}
			in.Reset()
			// What the server adds to an object other than a Secret takes one comparison.
			if slices.ContainsFunc(first.Release.Inputs.OwnLookups, func(q release.OwnLookup) bool { return q.Kind != "Secret" }) {
				must(client.Deploy(t.Context(), key, source, opts))(t)
			}
			counted := &countedSource{Source: source}
			must(client.Deploy(t.Context(), key, counted, opts))(t)
			if renders := counted.renders.Load(); renders > 0 {
				t.Errorf("rendered %d times", renders)
			}
			must(patched.Deploy(t.Context(), key, source, opts))(t)
			if writes := in.Requests(faults.Writes); len(writes) > 0 {
				t.Errorf("wrote %v", writes)
			}
			must(client.Uninstall(t.Context(), key, action.UninstallOptions{Run: opts.Run}))(t)
		})
	}
}

// needsRemovedAPI reports whether err names a built-in API that Kubernetes no
// longer serves. Helm cannot install such a chart either.
func needsRemovedAPI(err error) bool {
	refused, ok := errors.AsType[*action.PreflightError](err)
	return ok && slices.ContainsFunc(refused.Problems, func(problem error) bool {
		unknown, ok := errors.AsType[*apply.UnknownKindError](problem)
		if !ok {
			return false
		}
		return kinds.Builtins().Kinds[unknown.Kind.GroupVersion().String()+"/"+unknown.Kind.Kind].Removed > 0
	})
}

// TestDeployingPublicChartsBesideControllers changes what public charts read of
// their own objects, and what only their installs render.
func TestDeployingPublicChartsBesideControllers(t *testing.T) {
	corpus, cluster := corpusCluster(t, testcluster.Options{NoControllers: true})
	install := func(t *testing.T, name, set string) (*rig, render.Source, action.DeployOptions) {
		r := &rig{T: t, cluster: cluster, key: release.Key{Namespace: cluster.Namespace(t), Name: "r"}}
		r.admin = must(apply.New(cluster.Config(), apply.Options{FieldManager: "someone"}))(t)
		r.restart("v1.34.1")
		source, _ := loadCase(t, corpus, map[string]string{"chart": name, "values": "-"})
		opts := action.DeployOptions{Values: r.values(set), Run: action.RunOptions{NoHooks: true}, Apply: action.ApplyOptions{Adopt: true}}
		r.deploy(source, opts)
		return r, source, opts
	}
	for name, c := range map[string]struct{ secret, key string }{
		"bitnami-postgresql": {"r-postgresql", "postgres-password"},
		"bitnami-redis":      {"r-redis", "redis-password"},
		"grafana":            {"r-grafana", "admin-password"},
	} {
		t.Run("a rotated password of "+name, func(t *testing.T) {
			r, source, opts := install(t, name, "nameOverride=")
			r.rotate(c.secret, c.key, "rotated")
			r.deploy(source, opts)
			r.equal(r.password(c.secret, c.key), "rotated")
			r.restart("v1.34.2")
			r.settled(source, opts)
			r.noDrift()
			r.equal(r.history(), "1:superseded 2:deployed")
		})
	}
	t.Run("the volume of grafana's claim", func(t *testing.T) {
		r, source, opts := install(t, "grafana", "persistence.enabled=true")
		r.settled(source, opts)
		r.kubectl("", "patch", "pvc", "r-grafana", "-p", `{"spec":{"volumeName":"bound"}}`)
		r.contains(r.deploy(source, opts).Release.Manifest, "volumeName: bound")
		r.settled(source, opts)
	})
	t.Run("the webhook of kube-prometheus-stack", func(t *testing.T) {
		r, source, opts := install(t, "kube-prometheus-stack", "prometheusOperator.admissionWebhooks.failurePolicy=IgnoreOnInstallOnly")
		r.kubectl("", "patch", "validatingwebhookconfiguration", "r-kube-prometheus-stack-admission", "--type=json",
			"-p", `[{"op":"test","path":"/webhooks/0/failurePolicy","value":"Ignore"},{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Fail"}]`)
		r.settled(source, opts)
		r.noDrift()
	})
}

func corpusCluster(t *testing.T, opts testcluster.Options) (string, *testcluster.Cluster) {
	corpus := testcorpus.Dir(t)
	// No pod runs, so the charts' own webhooks would never answer.
	opts.APIServerFlags = []string{"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook"}
	return corpus, testcluster.Start(t, opts)
}

// readCases returns the rows of cases.tsv, by column name.
func readCases(t *testing.T, corpus string) []map[string]string {
	text, err := os.ReadFile(filepath.Join(corpus, "cases.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	reader := csv.NewReader(strings.NewReader(string(text)))
	reader.Comma, reader.LazyQuotes = '\t', true
	records, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var rows []map[string]string
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, column := range records[0] {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func loadCase(t *testing.T, corpus string, row map[string]string) (render.Source, values.Values) {
	c, err := chart.LoadPath(filepath.Join(corpus, "charts", row["chart"]+".tgz"), chart.LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var flags values.Flags
	for file := range strings.SplitSeq(row["values"], ",") {
		if file != "-" {
			flags.Files = append(flags.Files, filepath.Join(corpus, file))
		}
	}
	vals, err := flags.Values()
	if err != nil {
		t.Fatal(err)
	}
	return render.Chart(c, render.ChartOptions{}), vals
}
