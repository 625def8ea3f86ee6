package action_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// watching is a running call of Watch.
type watching struct {
	testing.TB
	events chan action.WatchEvent
	stop   func()
}

func watch(t testing.TB, client *action.Client, opts action.WatchOptions) *watching {
	ctx, cancel := context.WithCancel(t.Context())
	w, done := &watching{TB: t, events: make(chan action.WatchEvent, 1000)}, make(chan error)
	go func() { done <- client.Watch(ctx, opts, func(e action.WatchEvent) { w.events <- e }) }()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(w.stop)
	return w
}

func (r *rig) watch() *watching {
	w := watch(r.T, r.client, action.WatchOptions{Releases: []release.Key{r.key}})
	w.expect(action.ReleaseChecked)
	return w
}

// expect returns the next event, which must be of the given type. It passes over
// changes of readiness, unless it expects one.
func (w *watching) expect(kind action.WatchEventType) action.WatchEvent {
	w.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case e := <-w.events:
			if e.Type == kind {
				return e
			} else if e.Type != action.ReleaseReadinessChanged {
				w.Fatalf("got the event %s (%s), want %s", e.Type, e.Message, kind)
			}
		case <-timeout:
			w.Fatalf("no event %s", kind)
		}
	}
}

// requests returns those that fn makes, other than watches.
func (r *rig) requests(fn func()) []faults.Request {
	before := len(r.in.Requests(isNoWatch))
	fn()
	return r.in.Requests(isNoWatch)[before:]
}

// becomesFree waits until a Deploy and a Drift make no request, as they must once
// the watches have caught up.
func (r *rig) becomesFree(source render.Source, opts action.DeployOptions) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		made := r.requests(func() {
			if result := r.deploy(source, opts); result.NewRevision || len(result.Changes) > 0 || result.Release.Manifest == "" {
				r.Fatalf("got %+v", result)
			}
			if drift := must(r.client.Drift(r.Context(), r.key, action.DriftOptions{}))(r); !drift.Empty() {
				r.Fatal(drift.Objects)
			}
		})
		if len(made) == 0 {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("requests: %v", made)
		}
	}
}

func TestWatchingReportsDriftAndNothingElse(t *testing.T) {
	r := newRig(t)
	source := r.source(secret, configMap("a", "1"), deployment("1", "replicas: 1", ""))
	opts := action.DeployOptions{Apply: action.ApplyOptions{OnConflict: apply.ForceAll, Ignore: []apply.IgnoreRule{{Selector: apply.Selector{Kind: "Deployment"}, Path: "spec.replicas"}}},
		Run: action.RunOptions{Wait: action.WaitReady}}
	r.deploy(source, action.DeployOptions{Apply: opts.Apply})
	w := r.watch()
	r.kubelet()
	if e := w.expect(action.ReleaseReadinessChanged); !e.Ready || e.Revision != 1 {
		t.Fatal(e)
	}
	r.becomesFree(source, opts)

	r.kubectl("", "annotate", "deployment/web", "example.test/note=theirs")
	r.kubectl("", "scale", "deployment/web", "--replicas=2")
	r.kubectl("", "rollout", "status", "deployment/web")
	r.becomesFree(source, opts)

	for range 2 { // the same drift is news again once it has been repaired
		r.kubectl("", "patch", "secret/login", "-p", `{"stringData":{"password":"made-up-other"}}`)
		e := w.expect(action.ReleaseDrifted)
		if text := string(must(json.Marshal(e))(t)); e.Drift.Objects[0].Fields[0].By[0].Manager != "kubectl-patch" || strings.Contains(text, "bWFkZS11cC") {
			t.Fatal(text)
		}
		if result := r.deploy(source, opts); len(result.Changes) != 1 || result.NewRevision {
			t.Fatal(result)
		}
		w.expect(action.ReleaseRestored)
	}

	source = r.source(secret, configMap("b", "2"), deployment("2", "replicas: 1", ""))
	r.deploy(source, opts)
	r.becomesFree(source, opts)
	r.kubectl("", "delete", "configmap/b")
	if e := w.expect(action.ReleaseDrifted); !e.Drift.Objects[0].Missing || e.Revision != 2 || e.Ready {
		t.Fatal(e)
	}
}

func TestAWatchedReleaseIsStillUpgradedForEveryChange(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", `{{ .Values.v }} {{ dig "data" "v" "none" (lookup "v1" "ConfigMap" .Release.Namespace "theirs") }} `+
		`{{ .Capabilities.APIVersions.Has "GROUP/v1" }} {{ len (lookup "nowhere.example.test/v1" "Route" "" "") }}`))
	opts := action.DeployOptions{}
	r.watch()
	upgrades := func(want string) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); !r.deploy(source, opts).NewRevision; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("no upgrade to %q", want)
			}
		}
		r.equal(r.field("ConfigMap/a", "data.v"), want)
		r.becomesFree(source, opts)
	}
	upgrades(" none false 0")
	opts.Values = r.values("v=1")
	upgrades("1 none false 0")
	opts.Labels = map[string]string{"team": "ops"}
	upgrades("1 none false 0")
	r.kubectl("", "create", "configmap", "theirs", "--from-literal=v=x")
	upgrades("1 x false 0")
	r.kubectl(crd(sized), "apply", "-f", "-")
	upgrades("1 x true 0")
	if !r.deploy(source, action.DeployOptions{Values: opts.Values, ForceRevision: true}).NewRevision {
		t.Error("ForceRevision added no revision")
	}
}

func TestWatchingByLabelBesideHelm(t *testing.T) {
	r := newRig(t)
	c := r.chart("templates/all.yaml", configMap("{{ .Release.Name }}", "{{ .Values.v }}"))
	path := filepath.Join(t.TempDir(), "app")
	if err := c.WriteDir(path); err != nil {
		t.Fatal(err)
	}
	helm := func(args ...string) { must(r.cluster.Helm4(t, append(args, "-n", r.key.Namespace)...))(t) }
	helm("install", "web", path, "--labels", "team=ops")
	helm("install", "other", path)
	w := watch(t, r.client, action.WatchOptions{Namespace: r.key.Namespace, Selector: "team=ops"})
	r.equal(w.expect(action.ReleaseChecked).Key.Name, "web")
	r.becomesFree(render.Chart(c, render.ChartOptions{}), plain)

	until := func(revision int, status release.Status) {
		t.Helper()
		for e := w.expect(action.ReleaseRevised); e.Revision != revision || e.Status != status; {
			e = w.expect(action.ReleaseRevised)
		}
	}
	helm("upgrade", "web", path, "--set", "v=2")
	until(2, release.Deployed)
	r.kubectl("", "delete", "configmap/other")
	r.deploy(render.Chart(c, render.ChartOptions{}), action.DeployOptions{Values: r.values("v=3")})
	r.kubectl("", "delete", "configmap/web")
	if e := w.expect(action.ReleaseDrifted); e.Key.Name != "web" || e.Revision != 3 {
		t.Fatal(e)
	}
	helm("uninstall", "web")
	until(0, "")
}

func TestWatchingFollowsAKindThatGoesAndComesBack(t *testing.T) {
	r := newRig(t)
	r.client = must(action.New(r.cluster.Config(), action.Options{PollInterval: 200 * time.Millisecond}))(t)
	define := func() {
		r.kubectl(crd(sized), "apply", "-f", "-")
		r.kubectl("", "wait", "--for=condition=Established", "crd/gadgets."+r.group)
	}
	define()
	source := r.source(gadget("size: 1"), configMap("a", "1"))
	r.deploy(source, plain)
	w := r.watch()
	r.kubectl("", "delete", "crd/gadgets."+r.group)
	define()
	for e := (action.WatchEvent{}); e.Drift.Empty(); {
		e = <-w.events
	}
	r.deploy(source, plain)
	r.kubectl("", "patch", "gadgets."+r.group+"/g", "--type=merge", "-p", `{"spec":{"size":2}}`)
	for e := (action.WatchEvent{}); e.Drift.Empty() || len(e.Drift.Objects[0].Fields) == 0; {
		e = <-w.events
	}
}

func TestWatchingPollsWhatItMayNotWatch(t *testing.T) {
	for name, verbs := range map[string][]string{"list": {"get", "list"}, "get": {"get"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			source := r.source(configMap("a", "1"))
			r.deploy(source, plain)
			user := r.cluster.User(t, r.key.Namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"get", "list"}, Resources: []string{"secrets"}},
				rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: verbs, Resources: []string{"configmaps"}})
			r.client = must(action.New(user, action.Options{PollInterval: 100 * time.Millisecond}))(t)
			w := r.watch()
			r.kubectl("", "patch", "configmap/a", "-p", `{"data":{"v":"2"}}`)
			if must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t).Empty() {
				t.Error("polling was taken for proof")
			}
			w.expect(action.ReleaseDrifted)
			must(must(action.New(r.cluster.Config(), action.Options{}))(t).Uninstall(t.Context(), r.key, action.UninstallOptions{}))(t)
			w.expect(action.ReleaseRevised)
		})
	}
}

func TestWatchingWithAStoreThatCannotWatch(t *testing.T) {
	r := newRig(t)
	options := action.Options{Store: storage.NewMemory(), PollInterval: 50 * time.Millisecond}
	other := must(action.New(r.cluster.Config(), options))(t)
	r.client = must(action.New(r.in.Config(r.cluster.Config()), options))(t)
	source := r.source(configMap("a", "1"))
	r.deploy(source, plain)
	w := watch(t, r.client, action.WatchOptions{Namespace: r.key.Namespace})
	w.expect(action.ReleaseChecked)
	r.becomesFree(source, plain)
	must(other.Deploy(t.Context(), r.key, source, action.DeployOptions{Values: r.values("unused=1")}))(t)
	if !r.deploy(source, plain).NewRevision {
		t.Error("the other client's revision was missed")
	}
}

func TestWatchRefusesBadOptions(t *testing.T) {
	r := newRig(t)
	for _, opts := range []action.WatchOptions{{Selector: "a=b=c"}, {Releases: []release.Key{r.key}, Selector: "a=b"}, {Namespace: "No"}, {Releases: []release.Key{{}}}} {
		err := r.client.Watch(t.Context(), opts, func(action.WatchEvent) {})
		if !errors.Is(err, action.ErrInvalidOptions) && !errors.As(err, new(*release.KeyError)) {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}

func TestTenantsShareDiscoveryAndNoData(t *testing.T) {
	r := newRig(t)
	source := r.source(secret)
	r.deploy(source, plain)
	r.watch()
	r.kubectl("", "create", "role", "deployer", "--verb=*", "--resource=secrets")
	r.kubectl("", "create", "rolebinding", "deployer", "--role=deployer", "--user=allowed")
	as := func(name string) *action.Client {
		return must(r.client.As(rest.ImpersonationConfig{UserName: name}, action.Options{}))(t)
	}

	stranger := as("stranger")
	_, deployErr := stranger.Deploy(t.Context(), r.key, source, plain)
	_, driftErr := stranger.Drift(t.Context(), r.key, action.DriftOptions{})
	watchErr := watch(t, stranger, action.WatchOptions{Namespace: r.key.Namespace}).expect(action.WatchFailed).Err
	for _, err := range []error{deployErr, driftErr, watchErr} {
		r.contains(fmt.Sprint(err), `"stranger" cannot list`)
	}

	start := time.Now()
	made := r.requests(func() {
		for range 20 {
			must(as("allowed").Deploy(t.Context(), r.key, source, plain))(t)
		}
	})
	discoveries := len(slices.DeleteFunc(made, func(q faults.Request) bool { return q.Path != "/apis" }))
	if allowed := 1 + int(time.Since(start)/(2*time.Second)); discoveries > allowed {
		t.Errorf("20 tenants asked for discovery %d times", discoveries)
	}
	for _, name := range []string{"", " "} {
		if _, err := r.client.As(rest.ImpersonationConfig{UserName: name}, action.Options{}); !errors.Is(err, action.ErrInvalidOptions) {
			t.Errorf("with the user %q: %v", name, err)
		}
	}
}
