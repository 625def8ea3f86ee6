package crashtest

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// moving returns a stack in which holder has the ConfigMap data, and second needs first.
func (w *world) moving(c *action.Client, holder, first, second string) stack.Stack {
	s := stack.Stack{Client: c}
	for _, name := range []string{first, second} {
		text := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {v: %s}}", name, holder)
		if name == holder {
			text += fmt.Sprintf("\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: data}, data: {v: %s}}", holder)
		}
		s.Releases = append(s.Releases, stack.Release{ID: name, Key: release.Key{Namespace: w.key.Namespace, Name: name},
			Source: must(render.ReadManifests("all.yaml", strings.NewReader(text), render.ManifestOptions{}))(w), Options: action.DeployOptions{Run: w.runOptions(c)}})
	}
	s.Releases[1].Needs = []string{first}
	return s
}

func TestAHandoverSurvivesAKillAtAnyWrite(t *testing.T) {
	for _, order := range [][2]string{{"old", "new"}, {"new", "old"}} {
		// handOver kills a run after its nth write, and returns how many it began.
		handOver := func(t *testing.T, n int) int {
			w := newWorld(t)
			must(w.moving(w.client, "old", order[0], order[1]).Deploy(t.Context(), stack.Options{}))(t)
			data := func() string { return string(w.list("ConfigMap", "app.kubernetes.io/managed-by=Helm")[0].GetUID()) }
			uid := data()
			var in faults.Injector
			var killed atomic.Bool
			in.Add(func(faults.Request) bool { return killed.Load() }, dead)
			in.Add(faults.All(faults.Writes, faults.Nth(n)), faults.After(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				killed.Store(true)
				return dead(r, next)
			}))
			_, _ = w.moving(w.doomed(&in), "new", order[0], order[1]).Deploy(t.Context(), stack.Options{})
			must(w.moving(w.client, "new", order[0], order[1]).Deploy(t.Context(), stack.Options{}))(t)
			if got := w.objects(); got != "data map[v:new]; new map[v:new]; old map[v:new]" || data() != uid {
				t.Errorf("the objects are %s; the UID was %s, and is %s", got, uid, data())
			}
			if open := w.list("Secret", "owner=helm,status notin (deployed, superseded, failed)"); len(open) > 0 || len(w.list("Secret", "status=deployed")) != 2 {
				t.Errorf("%d records are pending, and %d deployed", len(open), len(w.list("Secret", "status=deployed")))
			}
			return len(in.Requests(faults.Writes))
		}
		_ = parallel.Each(t.Context(), handOver(t, 1000), 6, func(i int) error {
			t.Run(fmt.Sprint(order[0], " first, ", i+1), func(t *testing.T) { handOver(t, i+1) })
			return nil
		})
	}
}
