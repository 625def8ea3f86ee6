package action_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func isNoWatch(q faults.Request) bool { return !q.IsWatch() }

func (w *world) source(template string) render.Source {
	return render.Chart((&rig{T: w.T}).chart("templates/all.yaml", template), render.ChartOptions{})
}

func TestAnObjectThatKeepsChangingCausesFewChecks(t *testing.T) {
	inMemory(t, func(w *world) {
		w.run(func() {
			readsService := faults.All(isNoWatch, faults.Path(http.MethodGet, "/services/a"))
			before := len(w.in.Requests(readsService))
			for n := range 300 {
				w.patch("a", "ConfigMap", fmt.Sprintf(`{"metadata":{"annotations":{"heartbeat":"%d"}}}`, n))
				time.Sleep(10 * time.Millisecond)
			}
			if checks := len(w.in.Requests(readsService)) - before; checks == 0 || checks > 40 {
				w.Errorf("300 edits in 3 seconds caused %d checks", checks)
			}
			w.edit("a", "ConfigMap", "edited")
			w.converge()
		})
	})
}

func TestAFightWithAControllerIsNoBusyLoop(t *testing.T) {
	inMemory(t, func(w *world) {
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		w.edit("a", "ConfigMap", "edited")
		repairs := 0
		_ = w.client.Watch(ctx, action.WatchOptions{Releases: []release.Key{w.key("a")}}, func(e action.WatchEvent) {
			if e.Type == action.ReleaseDrifted && repairs < 100 {
				repairs++
				w.deploy("a")
				w.edit("a", "ConfigMap", "edited")
			}
		})
		if repairs < 10 || repairs > 51 { // the burst, and each second a check and a poll
			w.Errorf("%d repairs in 10 seconds", repairs)
		}
	})
}

func TestDeletingAnObjectAgainBetweenTwoListsIsDrift(t *testing.T) {
	inMemory(t, func(w *world) {
		w.in.Reset()
		w.in.Add(faults.Request.IsWatch, faults.Status(http.StatusForbidden))
		w.run(func() {
			for range 2 {
				if err := w.others.Resource(worldResources["ConfigMap"]).Namespace(w.namespace).Delete(w.Context(), "a", metav1.DeleteOptions{}); err != nil {
					w.Fatal(err)
				}
				w.mu.Lock()
				w.deleted["aConfigMap"], w.drift["a"]["ConfigMap"] = true, "missing"
				w.mu.Unlock()
				w.converge()
				w.deploy("a")
				synctest.Wait()
			}
		})
	})
}

func TestALookupSeesWhatTheClientHasJustDeployed(t *testing.T) {
	inMemory(t, func(w *world) {
		source := w.source(configMap("copy", `{{ (lookup "v1" "ConfigMap" .Release.Namespace "a").metadata.labels.v }}`))
		deploy := func() *action.Result { return must(w.client.Deploy(w.Context(), w.key("copy"), source, plain))(w) }
		deploy()
		watch(w, w.client, action.WatchOptions{Releases: []release.Key{w.key("copy")}}).expect(action.ReleaseChecked)
		w.watches.delay()
		w.upgrade("a")
		if !deploy().NewRevision {
			w.Error("the release was taken for unchanged")
		}
	})
}

func TestAReleaseWithoutObjectsIsNotPolled(t *testing.T) {
	inMemory(t, func(w *world) {
		must(w.client.Deploy(w.Context(), w.key("empty"), w.source(""), plain))(w)
		watch(w, w.client, action.WatchOptions{Releases: []release.Key{w.key("empty")}}).expect(action.ReleaseChecked)
		before := len(w.in.Requests(isNoWatch))
		time.Sleep(time.Minute)
		if made := w.in.Requests(isNoWatch)[before:]; len(made) > 0 {
			w.Error(made)
		}
	})
}

func TestDriftThatAnotherClientsUpgradeEndsIsReportedAsRestored(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	w := r.watch()
	r.kubectl("", "delete", "configmap/a")
	w.expect(action.ReleaseDrifted)
	other := must(action.New(r.cluster.Config(), action.Options{}))(t)
	must(other.Deploy(t.Context(), r.key, r.source(configMap("a", "2")), action.DeployOptions{OnEvent: func(e action.Event) {
		if e.Type == action.EventChanged {
			r.equal(string(w.expect(action.ReleaseRevised).Status), string(release.PendingUpgrade))
		}
	}}))(t)
	w.expect(action.ReleaseRevised)
	w.expect(action.ReleaseRestored)
}

func TestMoreKindsOfUnchangedDeployMakeNoRequest(t *testing.T) {
	r := newRig(t)
	r.key.StorageNamespace = r.cluster.Namespace(t)
	source := r.source(configMap("a", `{{ (lookup "v1" "ConfigMap" .Release.Namespace "theirs").data.v }}`))
	r.kubectl("", "create", "configmap", "theirs", "--from-literal=v=x")
	r.deploy(source, plain)
	r.watch()
	r.becomesFree(source, action.DeployOptions{CreateNamespace: true})
	r.becomesFree(action.StoredChart(action.StoredChartOptions{}), plain)
	r.kubectl("", "annotate", "configmap/theirs", "unread=1")
	r.becomesFree(source, plain)
}

func TestWatchingSeesWhatAChangedCRDDoesToItsObjects(t *testing.T) {
	r := newRig(t)
	r.kubectl(crd(coloured), "apply", "-f", "-")
	r.kubectl("", "wait", "--for=condition=Established", "crd/gadgets."+r.group)
	r.deploy(r.source(gadget("size: 1, colour: red")), plain)
	w := r.watch()
	r.kubectl(crd(sized), "apply", "-f", "-") // the server now prunes the colour as it reads
	select {
	case e := <-w.events:
		r.contains(strings.ToLower(e.Message), "gadget")
	case <-time.After(30 * time.Second):
		drift, err := r.client.Drift(t.Context(), r.key, action.DriftOptions{Additions: true})
		t.Fatalf("no event, but a fresh read gives %+v, %v", drift, err)
	}
}

func TestAForbiddenWatchOfAllNamespacesDoesNotAffectOthers(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "1"))
	r.deploy(source, plain)
	user := r.cluster.User(t, r.key.Namespace, rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"*"}, Resources: []string{"secrets", "configmaps"}})
	r.client = must(action.New(r.in.Config(user), action.Options{}))(t)
	watch(t, r.client, action.WatchOptions{}).expect(action.WatchFailed)
	watch(t, r.client, action.WatchOptions{Namespace: r.key.Namespace}).expect(action.ReleaseChecked)
	r.becomesFree(source, plain)
}

func TestAReadinessFunctionThatPanicsFailsOnlyTheCheck(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(deployment("1", "", "")), plain)
	rule := func(*unstructured.Unstructured) (apply.State, string) { panic("a bug") }
	client := must(action.New(r.cluster.Config(), action.Options{Readiness: map[schema.GroupKind]apply.Rule{{Group: "apps", Kind: "Deployment"}: rule}}))(t)
	r.contains(watch(t, client, action.WatchOptions{Namespace: r.key.Namespace}).expect(action.WatchFailed).Message, "a bug")
}

func TestAnObjectDeletedDuringTheComparisonIsMissing(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	r.kubectl("", "patch", "configmap/a", "-p", `{"metadata":{"annotations":{"note":"theirs"}},"data":{"v":"2"}}`)
	isForced := func(q faults.Request) bool {
		return q.IsDryRun() && strings.Contains(string(q.Body), "resourceVersion")
	}
	r.in.Add(faults.All(isForced, faults.First(1)), faults.Before(func() { r.kubectl("", "delete", "configmap/a") }))
	if drift := must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t); drift.Empty() || !drift.Objects[0].Missing {
		t.Errorf("%+v", drift.Objects)
	}
}

func TestACheckListsRecordsOnlyToConfirmDrift(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "1"))
	r.deploy(source, action.DeployOptions{})
	r.watch()
	r.becomesFree(source, action.DeployOptions{})
	made := r.requests(func() {
		reads := faults.Path(http.MethodGet, "configmaps/a")
		before := len(r.in.Requests(reads))
		r.kubectl("", "annotate", "configmap", "a", "note=no-drift")
		for range retry.Attempts(t.Context(), 10*time.Millisecond, 100*time.Millisecond) {
			if len(r.in.Requests(reads)) > before {
				break
			}
		}
	})
	if slices.ContainsFunc(made, func(r faults.Request) bool { return strings.Contains(r.Query.Get("labelSelector"), "name=") }) {
		t.Errorf("requests: %v", made)
	}
}
