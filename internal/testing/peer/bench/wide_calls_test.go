//go:build bench && unix

package bench

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	helmaction "helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/downloader"
	"helm.sh/helm/v4/pkg/getter"
	"helm.sh/helm/v4/pkg/kube"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/lint"
)

const (
	upgradeCommand = "upgrade rel $archive --set $sets"
	allKinds       = "secrets,configmaps,roles,cronjobs,statefulsets"
)

var releaseCalls = []call{{
	name: "rollback", command: "rollback rel",
	setup: func(s *site) { s.installed(); s.run++; must(s.upgrade())(s.t) },
	helm: func(s *site) (any, error) {
		rollback := helmaction.NewRollback(s.config)
		rollback.WaitStrategy, rollback.Timeout, rollback.ServerSideApply, rollback.MaxHistory = kube.HookOnlyStrategy, helmTimeout, "auto", 10
		return nil, rollback.Run(releaseName)
	},
	ours: func(s *site) (any, error) {
		_, err := s.client.Rollback(s.t.Context(), s.key(), action.RollbackOptions{})
		return nil, err
	},
	done: func(s *site, _ string) { s.expectLive(allKinds, fmt.Sprint("b", s.run%2), 5*s.queues) },
}, {
	name: "status", command: "status rel", setup: (*site).installed, done: namesEachQueue,
	helm: func(s *site) (any, error) {
		r, err := helmRecord(helmaction.NewStatus(s.config).Run(releaseName))
		if err != nil {
			return nil, err
		}
		return r.Info.Resources, nil
	},
	ours: func(s *site) (any, error) {
		status, err := s.client.Status(s.t.Context(), s.key())
		if err != nil {
			return nil, err
		}
		return status.Objects, nil
	},
}, {
	name: "get", command: "get manifest rel", setup: (*site).installed, done: namesEachQueue,
	helm: func(s *site) (any, error) { return helmaction.NewGet(s.config).Run(releaseName) },
	ours: func(s *site) (any, error) { return s.client.Get(s.t.Context(), s.key(), 0) },
}, {
	name: "drift", command: "drift rel -o html", done: namesEachQueue,
	setup: func(s *site) {
		s.installed()
		must(s.cluster.Kubectl(s.t, "", "label", "-n", s.namespace, "configmaps", "-l", "build", "--overwrite", "build=edited"))(s.t)
	},
	ours: func(s *site) (any, error) {
		drift, err := s.client.Drift(s.t.Context(), s.key(), action.DriftOptions{})
		return html(report.Drift(drift), err)
	},
}, {
	name: "dry-run", command: upgradeCommand + " --dry-run=server", setup: (*site).installed,
	done: func(s *site, result string) { namesEachQueue(s, result); s.expectLive(allKinds, "b0", 5*s.queues) },
	helm: func(s *site) (any, error) { return s.helmUpgrade(helmaction.DryRunServer) },
	ours: func(s *site) (any, error) {
		source, opts := s.source()
		plan, err := s.client.PlanUpgrade(s.t.Context(), s.key(), source, opts)
		if err != nil {
			return nil, err
		}
		return plan.Changes, nil
	},
}, {
	name: "report", command: "diff rel $archive --set $sets -o html", setup: (*site).installed, done: namesEachQueue,
	ours: func(s *site) (any, error) {
		source, opts := s.source()
		plan, err := s.client.PlanDeploy(s.t.Context(), s.key(), source, opts)
		return html(report.Plan(plan), err)
	},
}, {
	name: "hooks", command: upgradeCommand, helm: (*site).upgrade, ours: (*site).upgrade,
	setup: func(s *site) { s.sets += ",only=true,hooks=true"; s.installed() },
	done:  func(s *site, _ string) { s.expectLive("serviceaccounts", s.expand("$build"), s.queues) },
}}

// storeCalls write and read large records of few objects, in each store.
func storeCalls() (calls []call) {
	for _, store := range []string{"secret", "configmap", "sql", "memory"} {
		upgrade := call{
			name: "upgrade-" + store, store: store, command: upgradeCommand, helm: (*site).upgrade, ours: (*site).upgrade,
			setup: func(s *site) { s.sets += ",only=true"; s.installed() },
			done:  func(s *site, _ string) { s.expectLive(allKinds, s.expand("$build"), 5) },
		}
		history := call{
			name: "history-" + store, store: store, command: "history rel -o json", setup: (*site).storeRevisions,
			helm: func(s *site) (any, error) { return helmaction.NewHistory(s.config).Run(releaseName) },
			ours: func(s *site) (any, error) { return s.client.History(s.t.Context(), s.key()) },
			done: namesEachQueue,
		}
		if store == "memory" { // it ends with the process
			upgrade.command, history.command = "", ""
		}
		calls = append(calls, upgrade, history)
	}
	return calls
}

var chartCalls = []call{{
	name: "lint", command: "lint $dir",
	helm: func(s *site) (any, error) {
		result := helmaction.NewLint().Run([]string{s.dir}, nil)
		return fmt.Sprint(result.Messages, result.TotalChartsLinted, " chart(s) linted, ", len(result.Errors), " chart(s) failed"), nil
	},
	ours: func(s *site) (any, error) {
		found, err := lint.Path(s.t.Context(), s.dir, lint.Options{})
		return fmt.Sprint(found, " 1 chart(s) linted, ", count(err != nil || found.Failed(false)), " chart(s) failed"), err
	},
	done: func(s *site, result string) {
		if !strings.Contains(result, "icon") || !strings.Contains(result, "1 chart(s) linted, 0 chart(s) failed") {
			s.t.Fatalf("want a chart that passes, with a note on its icon; got %s", result)
		}
	},
}, {
	name: "package", command: "package $dir -d $out", done: savedChart,
	helm: func(s *site) (any, error) {
		pack := helmaction.NewPackage()
		pack.Destination = s.out
		return pack.Run(s.dir, nil)
	},
	ours: func(s *site) (any, error) {
		return nil, s.save(archiveOf(s.t, must(chart.LoadPath(s.dir, chart.LoadOptions{}))(s.t)))
	},
}, pull(call{name: "pull", command: "pull queues --repo $repository -d $out", done: savedChart}, "queues", "$repository", ""),
	pull(call{name: "pull-oci", command: "pull $registry/0/queues --version 1.0.0 --plain-http -d $out", done: savedChart,
		setup: func(s *site) { must(s.push("$registry/0"))(s.t) }}, "$registry/0/queues", "", "1.0.0"),
	{
		name: "push", command: "push $archive $registry/$build --plain-http",
		helm: func(s *site) (any, error) {
			return helmaction.NewPushWithOpts(helmaction.WithPushConfig(s.config), helmaction.WithPlainHTTP(true)).Run(s.archive, s.expand("$registry/$build"))
		},
		ours: func(s *site) (any, error) { return s.push("$registry/$build") },
		done: func(s *site, _ string) { must(s.pull("$registry/$build/queues", "", "1.0.0"))(s.t); savedChart(s, "") },
	}, {
		name: "dependency-update", command: "dependency update $out",
		before: func(s *site) { check(s.t, os.WriteFile(filepath.Join(s.out, "Chart.yaml"), []byte(s.umbrella), 0o600)) },
		helm: func(s *site) (any, error) {
			env := s.helmSettings()
			return nil, (&downloader.Manager{Out: io.Discard, ChartPath: s.out, Getters: getter.All(env),
				RepositoryConfig: env.RepositoryConfig, RepositoryCache: env.RepositoryCache, ContentCache: env.ContentCache}).Update()
		},
		ours: func(s *site) (any, error) { return deps.Update(s.t.Context(), s.out, deps.Options{}) },
		done: func(s *site, _ string) {
			namesEachQueue(s, fmt.Sprint(must(os.ReadDir(filepath.Join(s.out, "charts")))(s.t)))
			namesEachQueue(s, string(must(os.ReadFile(filepath.Join(s.out, "Chart.lock")))(s.t)))
		},
	}}

var failingCalls = []call{
	failingInstall("error-template", "$last has no replicas", func(s *site) { s.sets += ",$last.replicas=null" }),
	failingInstall("error-schema", "$last.token", func(s *site) { s.sets += ",$last.token=1" }),
	failingInstall("error-name-in-use", "in use|already exists", (*site).installed),
	failingInstall("error-ownership", "queue0.*(cannot be imported|release)", func(s *site) {
		must(s.cluster.Kubectl(s.t, "", "create", "-n", s.namespace, "configmap", "queue0"))(s.t)
	}),
	{
		name: "error-refused", command: upgradeCommand, helm: (*site).upgrade, ours: (*site).upgrade, fails: "spec.schedule",
		setup: func(s *site) { s.installed(); s.sets += ",$last.schedule=never" },
	},
	pull(call{name: "error-no-version", command: "pull queues --repo $repository --version 9.9.9 -d $out", fails: "(not found|no version)"}, "queues", "$repository", "9.9.9"),
}

func failingInstall(name, fails string, setup func(*site)) call {
	return call{name: name, command: "install rel $archive --set $sets", helm: (*site).install, ours: (*site).install, setup: setup, fails: fails}
}

// pull completes a call that downloads a chart.
func pull(c call, ref, repository, version string) call {
	c.ours = func(s *site) (any, error) { return s.pull(ref, repository, version) }
	c.helm = func(s *site) (any, error) {
		pull := helmaction.NewPull(helmaction.WithConfig(s.config))
		pull.Settings, pull.DestDir, pull.RepoURL, pull.Version, pull.PlainHTTP = s.helmSettings(), s.out, s.expand(repository), version, true
		return pull.Run(s.expand(ref))
	}
	return c
}

func (s *site) key() release.Key { return release.Key{Namespace: s.namespace, Name: releaseName} }

func (s *site) values() values.Values {
	return must(values.Flags{Set: []string{s.expand(s.sets)}}.Values())(s.t)
}

func (s *site) source() (render.Source, action.DeployOptions) {
	return render.Chart(must(chart.LoadPath(s.archive, chart.LoadOptions{}))(s.t), render.ChartOptions{}), action.DeployOptions{Values: s.values()}
}

func (s *site) installed() { must(s.install())(s.t) }

func (s *site) install() (any, error) {
	if !s.ours {
		return nil, helmChart{s.sdk.(*helmSDK), must(loader.Load(s.archive))(s.t), s.values().Map()}.install(s.t.Context(), releaseName)
	}
	source, opts := s.source()
	_, err := s.client.Install(s.t.Context(), s.key(), source, opts)
	return nil, err
}

func (s *site) upgrade() (any, error) {
	if !s.ours {
		return s.helmUpgrade(helmaction.DryRunNone)
	}
	source, opts := s.source()
	_, err := s.client.Upgrade(s.t.Context(), s.key(), source, opts)
	return nil, err
}

func (s *site) helmUpgrade(dryRun helmaction.DryRunStrategy) (any, error) {
	upgrade := helmaction.NewUpgrade(s.config)
	upgrade.Namespace, upgrade.ServerSideApply, upgrade.MaxHistory = s.namespace, "auto", 10
	upgrade.WaitStrategy, upgrade.Timeout, upgrade.DryRunStrategy = kube.HookOnlyStrategy, helmTimeout, dryRun
	return upgrade.RunWithContext(s.t.Context(), releaseName, must(loader.Load(s.archive))(s.t), s.values().Map())
}

// storeRevisions gives a chart of the base size one revision for each queue,
// which its description names.
func (s *site) storeRevisions() {
	in := *s.queueInputs
	in.archive, s.queueInputs = sample{archive: archiveOf(s.t, queueChart(s.t, "queues", baseQueues))}.write(s.t), &in
	s.installed()
	for i := range s.queues {
		if description := fmt.Sprint("queue", i); s.ours {
			r := must(s.client.Get(s.t.Context(), s.key(), 1))(s.t)
			r.Revision, r.Description = i+2, description
			check(s.t, s.client.Store().Create(s.t.Context(), r))
		} else {
			r := *must(helmRecord(s.config.Releases.Get(releaseName, 1)))(s.t)
			r.Info = new(*r.Info)
			r.Version, r.Info.Description = i+2, description
			check(s.t, s.config.Releases.Create(&r))
		}
	}
}

func (s *site) helmSettings() *cli.EnvSettings {
	env, cache := cli.New(), filepath.Join(s.out, ".cache")
	env.RepositoryConfig, env.RegistryConfig = filepath.Join(cache, "repositories.yaml"), filepath.Join(cache, "config.json")
	env.RepositoryCache, env.ContentCache, env.PluginsDirectory = cache, cache, filepath.Join(cache, "plugins")
	return env
}

func (s *site) pull(ref, repository, version string) (any, error) {
	result, err := fetch.New(fetch.Options{}).Get(s.t.Context(), fetch.Request{Ref: s.expand(ref), Repository: s.expand(repository), Version: version, PlainHTTP: true})
	if err != nil {
		return nil, err
	}
	return nil, s.save(result.Archive)
}

func (s *site) push(to string) (any, error) {
	_, err := oci.Push(s.t.Context(), s.expand(to), must(os.ReadFile(s.archive))(s.t), oci.PushOptions{Options: oci.Options{PlainHTTP: true}})
	return nil, err
}

func (s *site) save(archive []byte) error {
	return os.WriteFile(filepath.Join(s.out, "queues-1.0.0.tgz"), archive, 0o600)
}

func html(r *report.Report, err error) (any, error) {
	var page strings.Builder
	if err == nil {
		err = r.WriteHTML(&page)
	}
	return page.String(), err
}

func savedChart(s *site, _ string) {
	if c := must(loader.Load(filepath.Join(s.out, "queues-1.0.0.tgz")))(s.t); len(c.Files) != s.queues || len(c.Templates) != s.queues+1 {
		s.t.Fatalf("the archive has %d files and %d templates for %d queues", len(c.Files), len(c.Templates), s.queues)
	}
}

func namesEachQueue(s *site, result string) {
	names := regexp.MustCompile(`queue\d+`).FindAllString(result, -1)
	if slices.Sort(names); len(slices.Compact(names)) != s.queues {
		s.t.Fatalf("want the names of %d queues, got %.2000s", s.queues, result)
	}
}

func (s *site) expectLive(kinds, build string, want int) {
	if found := strings.Count(must(s.cluster.Kubectl(s.t, "", "get", kinds, "-n", s.namespace, "-l", "build="+build, "-o", "name"))(s.t), "\n"); found != want {
		s.t.Fatalf("%d %s have the build %s, want %d", found, kinds, build, want)
	}
}
