package action_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

var rollsBack = action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure}}

// withSimulatedClock gives fn a release of one ConfigMap on a cluster in memory. A
// ConfigMap whose value starts with "bad" never becomes ready.
func withSimulatedClock(t *testing.T, fn func(r *rig, newClient func() *action.Client)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, cfg := &rig{T: t, key: release.Key{Namespace: "default", Name: "web"}}, memcluster.New(memcluster.Options{}).Config()
		rule := func(live *unstructured.Unstructured) (apply.State, string) {
			if value, _, _ := unstructured.NestedString(live.Object, "data", "v"); strings.HasPrefix(value, "bad") {
				return apply.Pending, "starting"
			}
			return apply.Ready, ""
		}
		newClient := func() *action.Client {
			return must(action.New(r.in.Config(cfg), action.Options{Readiness: map[schema.GroupKind]apply.Rule{{Kind: "ConfigMap"}: rule}}))(t)
		}
		r.client, r.admin = newClient(), must(apply.New(cfg, apply.Options{FieldManager: "someone"}))(t)
		r.deploy(r.source(configMap("a", "good")), plain)
		fn(r, newClient)
	})
}

// attemptsUntilRefused gives up after ten.
func attemptsUntilRefused(t *testing.T, deploy func() (*action.Result, error)) (attempts int) {
	for ; attempts < 10; attempts++ {
		if _, err := deploy(); errors.As(err, new(*action.TooManyFailuresError)) {
			break
		} else if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want a timeout", err)
		}
	}
	return attempts
}

func (r *rig) failsThreeTimes(source render.Source) {
	r.Helper()
	if n := attemptsUntilRefused(r.T, func() (*action.Result, error) { return r.try(source, rollsBack) }); n != 3 {
		r.Errorf("%d attempts", n)
	}
}

func labelling(source render.Source, value func() string) render.Source {
	return render.PostRender(source, render.PostRenderer{Func: func(_ context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		objects[0].SetLabels(map[string]string{"stamp": value()})
		return objects, nil
	}})
}

func TestTheLimitHoldsThoughEachAttemptRendersDifferently(t *testing.T) {
	fixed := func() string { return "x" }
	for name, source := range map[string]func(*rig) render.Source{
		"random value": func(r *rig) render.Source { return labelling(r.source(configMap("a", "bad{{ randAlpha 9 }}")), fixed) },
		"revision": func(r *rig) render.Source {
			return labelling(r.source(configMap("a", "bad{{ .Release.Revision }}")), fixed)
		},
		"time stamp": func(r *rig) render.Source {
			return labelling(r.source(configMap("a", "bad")), func() string { return time.Now().Format("150405") })
		},
		"list of Secrets": func(r *rig) render.Source {
			return r.source(configMap("a", `bad{{ len (lookup "v1" "Secret" "default" "") }}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSimulatedClock(t, func(r *rig, _ func() *action.Client) { r.failsThreeTimes(source(r)) })
		})
	}
}

func TestAChangedPostRendererResetsTheCount(t *testing.T) {
	withSimulatedClock(t, func(r *rig, _ func() *action.Client) {
		for _, value := range []string{"one", "two"} {
			r.failsThreeTimes(labelling(r.source(configMap("a", "bad")), func() string { return value }))
		}
	})
}

func TestACountThatCannotBeStoredIsKeptInMemory(t *testing.T) {
	withSimulatedClock(t, func(r *rig, _ func() *action.Client) {
		r.in.Add(func(q faults.Request) bool { return strings.Contains(string(q.Body), "fairlead.failures.") }, faults.Status(http.StatusForbidden))
		r.failsThreeTimes(r.source(configMap("a", "bad")))
	})
}

func TestClientsThatTakeTurnsShareTheCount(t *testing.T) {
	withSimulatedClock(t, func(r *rig, newClient func() *action.Client) {
		r.in.Add(faults.Path(http.MethodDelete, "fairlead.failures."), faults.Delay(3*time.Second))
		source, opts := r.source(configMap("a", "bad")), rollsBack
		opts.Run.Timeout = time.Minute
		var clients sync.WaitGroup
		for range 2 {
			client := newClient()
			clients.Go(func() {
				for range 10 {
					if _, err := client.Deploy(r.Context(), r.key, source, opts); errors.As(err, new(*action.TooManyFailuresError)) {
						return
					}
					time.Sleep(5 * time.Second)
				}
			})
		}
		clients.Wait()
		r.equal(r.history(), "1:superseded 2:failed 3:superseded 4:failed 5:superseded 6:failed 7:deployed")
	})
}

func TestAWaitEndsInTimeToRollBackBeforeTheDeadline(t *testing.T) {
	withSimulatedClock(t, func(r *rig, _ func() *action.Client) {
		source := r.source(configMap("a", "bad"))
		attempts := attemptsUntilRefused(r.T, func() (*action.Result, error) {
			ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
			defer cancel()
			return r.client.Deploy(ctx, r.key, source, rollsBack)
		})
		if r.equal(r.configMaps(), "a=good"); attempts != 3 {
			t.Errorf("%d attempts", attempts)
		}
	})
}

func TestADeadlineThatPassesIsAFailure(t *testing.T) {
	withSimulatedClock(t, func(r *rig, _ func() *action.Client) {
		source, opts := r.source(configMap("a", "bad")), action.DeployOptions{MaxFailures: 2, Run: action.RunOptions{Wait: action.WaitReady}}
		attempts := attemptsUntilRefused(r.T, func() (*action.Result, error) {
			ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
			defer cancel()
			return r.client.Deploy(ctx, r.key, source, opts)
		})
		if attempts != 2 {
			t.Errorf("%d attempts", attempts)
		}
	})
}

func TestTheCountDoesNotKeepTheReleasesNamespace(t *testing.T) {
	withSimulatedClock(t, func(r *rig, _ func() *action.Client) {
		const namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}"
		r.key.Namespace = "shop"
		r.deploy(r.source(namespace, configMap("a", "good")), plain)
		_, err := r.try(r.source(namespace, configMap("a", "bad")), rollsBack)
		_ = as[*apply.NotReadyError](r, err)
		if left := r.uninstall().Left; len(left) > 0 {
			r.Error(left)
		}
	})
}
