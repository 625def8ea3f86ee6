package action_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

// owner creates a ConfigMap, and returns a reference to it.
func (r *rig) owner(name string) []metav1.OwnerReference {
	r.kubectl("", "create", "configmap", name)
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: r.get("ConfigMap/" + name).GetUID(), Controller: new(true)}}
}

// metadataOf returns "owners:note" for the Secrets that a selector chooses, without repeats.
func (r *rig) metadataOf(selector string) string {
	out := r.kubectl("", "get", "secrets", "-l", selector, "-o", `jsonpath={range .items[*]}{.metadata.ownerReferences[*].name}:{.metadata.annotations.note},{end}`)
	return strings.Join(slices.Compact(strings.Split(strings.TrimSuffix(out, ","), ",")), ",")
}

func TestRecordsHaveAnnotationsAndOwners(t *testing.T) {
	r := newRig(t)
	first, second := r.owner("first"), r.owner("second")
	opts := action.DeployOptions{Annotations: map[string]string{"note": "one"}, OwnerReferences: first}
	var saved bytes.Buffer
	if err := must(r.client.PlanDeploy(t.Context(), r.key, r.source(configMap("a", "1")), opts))(t).Save(&saved); err != nil {
		t.Fatal(err)
	}
	must(r.client.Execute(t.Context(), must(action.ReadPlan(&saved))(t), action.ExecuteOptions{}))(t)
	r.writesNothing(func() { r.deploy(r.source(configMap("a", "1")), opts) })
	source := r.source(configMap("a", "2"))
	r.deploy(source, plain)
	r.equal(r.metadataOf("owner=helm"), "first:one")

	r.deploy(source, action.DeployOptions{Annotations: map[string]string{"note": "null"}, OwnerReferences: second})
	r.equal(r.metadataOf("version=3"), "second:")
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Revision: 1}))(t)
	r.equal(r.metadataOf("version=4"), "second:one")

	// A restore from backup removes owners, whose UIDs are no longer valid.
	r.kubectl("", "patch", "secret", "sh.helm.release.v1.web.v4", "--type=merge", "-p", `{"metadata":{"ownerReferences":null}}`)
	r.deploy(source, plain)
	r.equal(r.metadataOf("version in (4,5)"), ":one")

	gone := slices.Clone(first)
	gone[0].UID = second[0].UID
	for name, opts := range map[string]action.DeployOptions{
		"an owner that is not there": {OwnerReferences: gone},
		"two controllers":            {OwnerReferences: slices.Concat(first, second)},
		"a bad annotation":           {Annotations: map[string]string{"a b": ""}},
	} {
		if err := r.refused(source, opts); !errors.Is(err, action.ErrInvalidOptions) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPartsOutlastEveryRecordThatSharesThem(t *testing.T) {
	r := newRig(t)
	source := render.Chart(r.chart("templates/a.yaml", configMap("a", "1"), "noise", storagetest.Noise(1, 1100<<10)), render.ChartOptions{})
	r.deploy(source, action.DeployOptions{Annotations: map[string]string{"note": "one"}, OwnerReferences: r.owner("first")})
	r.equal(r.metadataOf("fairlead-role=part"), "first:one")
	r.deploy(source, action.DeployOptions{OwnerReferences: r.owner("second")})
	r.equal(r.metadataOf("fairlead-role=part"), "first second:one")
	r.deploy(source, action.DeployOptions{OwnerReferences: []metav1.OwnerReference{}})
	r.equal(r.metadataOf("fairlead-role=part"), ":one")
	r.equal(r.metadataOf("owner=helm"), "first:one,second:one,:one")
}
