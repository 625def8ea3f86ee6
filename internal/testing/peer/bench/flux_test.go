//go:build bench

package bench

import (
	"fmt"
	"testing"

	"github.com/fluxcd/pkg/ssa"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

// applier applies a set of objects, and returns how many of them were unchanged.
type applier func([]*unstructured.Unstructured) (unchanged int, err error)

func fluxApplier(t *testing.T, config *rest.Config) applier {
	log.SetLogger(logr.Discard())
	config.QPS = -1
	manager := ssa.NewResourceManager(must(client.New(config, client.Options{}))(t), nil, ssa.Owner{Field: "flux", Group: "example.invalid"})
	manager.SetConcurrency(inFlight)
	return func(objects []*unstructured.Unstructured) (unchanged int, err error) {
		changes, err := manager.ApplyAll(t.Context(), objects, ssa.DefaultApplyOptions())
		if err != nil {
			return 0, err
		}
		for _, change := range changes.Entries {
			unchanged += count(change.Action == ssa.UnchangedAction)
		}
		return unchanged, nil
	}
}

func fairleadApplier(method apply.Method) func(*testing.T, *rest.Config) applier {
	return func(t *testing.T, config *rest.Config) applier {
		c := must(apply.New(config, apply.Options{}))(t)
		return func(objects []*unstructured.Unstructured) (unchanged int, err error) {
			changes, err := c.Apply(t.Context(), objects, apply.ApplyOptions{Method: method})
			for _, change := range changes {
				unchanged += count(change.Action == apply.Unchanged)
			}
			return unchanged, err
		}
	}
}

// applyTwice times applying the objects to a new namespace, and applying them again.
func applyTwice(t *testing.T, cluster *testcluster.Cluster, profile string, newApplier func(*testing.T, *rest.Config) applier) (took [2]cost) {
	s := newSide(t, cluster, cluster.Namespace(t), profile != "")
	applyAll := newApplier(t, s.meter.config(cluster.Config()))
	for i, want := range []int{0, baseObjects} {
		objects := s.objects(installed)
		took[i] = s.measure(profile, func() error {
			unchanged, err := applyAll(objects)
			if err == nil && unchanged != want {
				err = fmt.Errorf("%d objects were unchanged, want %d", unchanged, want)
			}
			return err
		})
		s.expectObjects(baseObjects, 1, installed)
	}
	return took
}

func compareFlux(t *testing.T, out *table) {
	cluster := startCluster(t)
	sides := []struct {
		name       string
		newApplier func(*testing.T, *rest.Config) applier
		costs      [2][]cost
	}{{newApplier: fluxApplier}, {name: "LastApplied", newApplier: fairleadApplier(apply.LastApplied)}, {name: "ServerSide", newApplier: fairleadApplier(apply.ServerSide)}}
	for range *rounds {
		for i := range sides {
			for stage, took := range applyTwice(t, cluster, sides[i].name, sides[i].newApplier) {
				sides[i].costs[stage] = append(sides[i].costs[stage], took)
			}
		}
	}
	flux := sides[0].costs
	for _, ours := range sides[1:] {
		work := func(objects string) string {
			return fmt.Sprintf("`Apply` %d %s objects with `%s`, beside Flux", baseObjects, objects, ours.name)
		}
		out.add(faster(work("new"), median(flux[0]), median(ours.costs[0]), 1))
		out.add(faster(work("unchanged"), median(flux[1]), median(ours.costs[1]), 5).and("no write", median(ours.costs[1]).writes == 0))
	}
}
