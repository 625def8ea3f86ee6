//go:build bench && unix

package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	helmaction "helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testpostgres"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
	"github.com/fairlead-sdk/fairlead/storage/postgres"
)

const baseQueues = 5

// A call is one piece of work, as a command line and through each SDK.
type call struct {
	name  string
	store string // as HELM_DRIVER names it; "secret" if empty
	// command serves both programs. [site.expand] gives its variables.
	command string
	// helm is nil where Helm has no such call.
	helm, ours func(*site) (any, error)
	// setup runs once for each site, and before ahead of each run. Neither is timed.
	setup, before func(*site)
	// fails is a pattern for the error that the call must end in. Without it, done
	// checks the call's result, as JSON unless it is text.
	fails string
	done  func(s *site, result string)
}

// wideServers is what all calls share.
type wideServers struct {
	cluster              *testcluster.Cluster
	registry, deploytool string
}

// A site is where one side makes one call, at one size.
type site struct {
	*side
	*queueInputs
	wideServers
	config *helmaction.Configuration // of Helm's side
	client *action.Client            // of fairlead's
	env    []string

	run  int    // counts the runs
	out  string // an empty directory for each run
	sets string // values, as for --set; $build differs in each run
}

func newSite(t *testing.T, servers wideServers, in *queueInputs, driver string, ours bool) *site {
	s := &site{side: newSide(t, servers.cluster, servers.cluster.Namespace(t), ours), queueInputs: in, wideServers: servers}
	var database string
	if driver == "sql" {
		name := testpostgres.NewDatabase(t)
		database = testpostgres.ConnString(testpostgres.Address(), name)
		t.Setenv("HELM_DRIVER_SQL_CONNECTION_STRING", database)
	}
	s.env = append(testtools.Command(t, "helm4").Env, "KUBECONFIG="+s.cluster.Kubeconfig(), "HELM_NAMESPACE="+s.namespace,
		"HELM_DRIVER="+driver, "HELM_DRIVER_SQL_CONNECTION_STRING="+database)
	if h, ok := s.sdk.(*helmSDK); ok {
		check(t, h.config.Init(h.access, s.namespace, driver))
		s.config = h.config
		s.config.RegistryClient = must(registry.NewClient(registry.ClientOptPlainHTTP(), registry.ClientOptCredentialsFile(filepath.Join(t.TempDir(), "config.json"))))(t)
		return s
	}
	config, opts := s.meter.config(s.cluster.Config()), action.Options{}
	switch driver {
	case "configmap":
		opts.Store = must(kube.New(config, kube.Options{ConfigMaps: true}))(t)
	case "memory":
		opts.Store = storage.NewMemory()
	case "sql":
		store := must(postgres.Open(t.Context(), database, postgres.Options{}))(t)
		t.Cleanup(store.Close)
		opts.Store = store
	}
	s.client = must(action.New(config, opts))(t)
	return s
}

func (s *site) expand(text string) string {
	return os.Expand(text, func(name string) string {
		if name == "sets" {
			return s.expand(s.sets)
		}
		return map[string]string{
			"dir": s.dir, "archive": s.archive, "repository": s.repository, "out": s.out, "last": fmt.Sprint("queue", s.queues-1),
			"build": fmt.Sprint("b", s.run), "registry": "oci://" + s.registry + "/" + s.namespace,
		}[name]
	})
}

// process runs the side's program, with no chart in its caches.
func (s *site) process(command string) (any, error) {
	cmd := testtools.Command(s.t, "helm4", strings.Fields(s.expand(command))...)
	if cmd.Env = append(s.env, "HELM_CACHE_HOME="+filepath.Join(s.out, ".cache")); s.ours {
		cmd.Path = s.deploytool
	}
	text, err := testtools.Output(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && s.ours && exit.ExitCode() == 2 { // there are differences
		err = nil
	}
	return text, err
}

// time runs op, and checks that it did the work of c.
func (s *site) time(c call, profile string, op func(*site) (any, error)) cost {
	s.run, s.out = s.run+1, s.t.TempDir()
	if c.before != nil {
		c.before(s)
	}
	var result any
	var err error
	took := s.measure(profile, func() error { result, err = op(s); return nil })
	if c.fails != "" {
		if err == nil || !regexp.MustCompile(s.expand(c.fails)).MatchString(err.Error()) {
			s.t.Fatalf("got the error %v, want one with %q", err, c.fails)
		}
		return took
	}
	check(s.t, err)
	text, ok := result.(string)
	if !ok {
		text = string(must(json.Marshal(result))(s.t))
	}
	c.done(s, text)
	return took
}

// briefly repeats a run, but not once it has had two seconds.
func briefly(run func() cost) cost {
	var runs []cost
	for spent := 0.0; len(runs) < *rounds && spent < 2; spent += runs[len(runs)-1].seconds {
		runs = append(runs, run())
	}
	return median(runs)
}

// costs times the call at one site: through the SDK, and as a process.
func (c call) costs(s *site) (sdk, process cost) {
	op := map[bool]func(*site) (any, error){true: c.ours, false: c.helm}[s.ours]
	if s.sets = "build=$build"; c.setup != nil {
		c.setup(s)
	}
	sdk = briefly(func() cost { return s.time(c, fmt.Sprint("wide-", c.name, "-", s.queues), op) })
	if c.command != "" {
		process.seconds = briefly(func() cost {
			return s.time(c, "", func(s *site) (any, error) { return s.process(c.command) })
		}).seconds
	}
	return sdk, process
}

// wideRow sets the small and the large input side by side. Its ratio is the worse one.
func wideRow(work string, helm, ours [2]cost) row {
	grew := ours[1].seconds / ours[0].seconds
	r := row{work: work, fairlead: fmt.Sprintf("%v; %v (%.1f× as long)", ours[0], ours[1], grew), target: "growth at most 11×", met: grew <= 11}
	if helm[0].seconds > 0 {
		r.helm, r.ratio = fmt.Sprintf("%v; %v", helm[0], helm[1]), min(helm[0].seconds/ours[0].seconds, helm[1].seconds/ours[1].seconds)
		r = r.and("2×", r.ratio >= 2)
	}
	return r
}

func compareWide(t *testing.T, out *table) {
	t.Cleanup(testpostgres.Stop)
	servers := wideServers{startCluster(t), startRegistry(t), build(t, root, "./examples/deploytool")}
	inputs := []*queueInputs{newQueueInputs(t, baseQueues), newQueueInputs(t, growth*baseQueues)}
	for _, c := range slices.Concat(releaseCalls, storeCalls(), chartCalls, failingCalls) {
		t.Run(c.name, func(t *testing.T) {
			var helmSDK, helmProcess, ourSDK, ourProcess [2]cost
			for i, in := range inputs {
				driver := cmp.Or(c.store, "secret")
				if c.helm != nil {
					helmSDK[i], helmProcess[i] = c.costs(newSite(t, servers, in, driver, false))
				}
				ourSDK[i], ourProcess[i] = c.costs(newSite(t, servers, in, driver, true))
			}
			out.add(wideRow(c.name+", in process", helmSDK, ourSDK))
			if c.command != "" {
				out.add(wideRow(c.name+", whole process", helmProcess, ourProcess))
			}
		})
	}
}
