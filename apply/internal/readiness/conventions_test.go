package readiness

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// randomObject is close to ready, so that any one field can decide.
func randomObject(r *rand.Rand, apiVersion, kind string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
	// A field mostly has its first value, and otherwise another or none.
	set := func(path string, values ...any) {
		i := 0
		if r.IntN(8) == 0 {
			i = r.IntN(len(values) + 1)
		}
		if i < len(values) && values[i] != nil {
			_ = unstructured.SetNestedField(u.Object, values[i], strings.Split(path, ".")...)
		}
	}
	wanted := r.Int64N(3)
	u.SetGeneration(2)
	set("metadata.deletionTimestamp", nil, nil, "2026-01-01T00:00:00Z")
	set("status.observedGeneration", int64(2), int64(1), int64(3), "a1b2")
	set("spec.replicas", wanted, wanted+1)
	for field := range strings.FieldsSeq(`replicas readyReplicas updatedReplicas availableReplicas currentReplicas fullyLabeledReplicas
		desiredNumberScheduled currentNumberScheduled updatedNumberScheduled numberAvailable numberReady`) {
		set("status."+field, wanted, wanted+1, max(wanted-1, 0))
	}
	set("spec.progressDeadlineSeconds", int64(600), int64(math.MaxInt32))
	set("spec.updateStrategy.type", "RollingUpdate", "OnDelete")
	set("spec.updateStrategy.rollingUpdate.partition", nil, int64(0), int64(1))
	set("status.currentRevision", "b", "a")
	set("status.updateRevision", "b")
	set("spec.type", "LoadBalancer", "ClusterIP")
	set("spec.clusterIP", "10.0.0.1")
	pick := func(values ...any) any { return values[r.IntN(len(values))] }
	var list []any
	for rarity, name := range strings.Fields("Progressing Available Established NamesAccepted Ready ReplicaFailure Reconciling Stalled") {
		if r.IntN(12) > rarity+1 && (name != "Ready" || kinds.RoleOf(KindOf(u)) == kinds.Custom) {
			list = append(list, map[string]any{"type": name, "status": pick("True", "True", "True", "False", "Unknown", "true"), "message": pick("", "why"),
				"reason": pick("NewReplicaSetAvailable", "NewReplicaSetAvailable", "ProgressDeadlineExceeded", "Installing", "")})
		}
	}
	r.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	set("status.conditions", list, "fine", []any{"fine"}, append([]any{map[string]any{"type": "Odd", "status": true}}, list...), append([]any{nil}, list...))
	return u
}

func TestConventionsAgreeWithKstatus(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for name := range strings.FieldsSeq(`apps/v1/Deployment apps/v1/StatefulSet apps/v1/DaemonSet apps/v1/ReplicaSet extensions/v1beta1/DaemonSet
		batch/v1/CronJob v1/Service v1/ConfigMap policy/v1/PodDisruptionBudget apiextensions.k8s.io/v1/CustomResourceDefinition
		example.test/v1/Deployment`) {
		apiVersion, kind := kinds.SplitName(name)
		seen := map[string]int{}
		for range 2000 {
			u := randomObject(r, apiVersion, kind)
			got, want := byConventions(u), Result{State: Pending}
			theirs, err := kstatus.Compute(u)
			switch ready := ConditionOf(u, "Ready").Status; {
			case err != nil && ready != "" && ready != "True":
			case err != nil || theirs.Status == kstatus.CurrentStatus:
				want.State = Ready
			case theirs.Status == kstatus.FailedStatus:
				want.State = Failed
			}
			// What a custom resource's controller says is passed on.
			if want.Message = got.Message; err == nil && apiVersion == "example.test/v1" && len(theirs.Conditions) > 0 && got != notObserved {
				want.Message = cmp.Or(theirs.Message, theirs.Conditions[0].Reason)
			}
			if seen[got.State]++; got != want {
				t.Fatalf("got %+v, want %+v (%+v, %v) for %v", got, want, theirs, err, u.Object)
			}
		}
		if seen[Ready] < 20 || seen[Pending] < 20 || seen[Failed] < 20 {
			t.Errorf("%s: too few of one state: %v", name, seen)
		}
	}
}
