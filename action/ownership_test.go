package action_test

import (
	"fmt"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

var adopt = action.DeployOptions{Apply: action.ApplyOptions{Adopt: true}}

func TestAdoptingAndPassingOn(t *testing.T) {
	r := newRig(t)
	r.kubectl(configMap("a", "0")+"\n  dropped: x", "apply", "-f", "-")
	first := r.source(configMap("a", "1") + "\n  dropped: x")
	r.equal(as[*action.OwnershipError](t, r.refused(first, plain)).Object.Name, "a")
	r.deploy(first, adopt)
	r.deploy(r.source(configMap("a", "2")), plain)
	r.equal(r.field("ConfigMap/a", "data"), "map[v:2]")

	r.key.Name = "other"
	r.equal(as[*action.OwnershipError](t, r.refused(first, plain)).Owner.Name, "web")
	r.deploy(first, adopt)
	r.key.Name = "web"
	r.equal(as[*action.OwnershipError](t, r.refused(r.source(configMap("a", "3")), plain)).Owner.Name, "other")
	r.contains(fmt.Sprint(r.uninstall().Left), "belongs to the release")
	r.equal(r.configMaps(), "a=1")
}

func TestWhatIsNotDeleted(t *testing.T) {
	for name, drop := range map[string]func(*rig) *action.Result{
		"upgrade":   func(r *rig) *action.Result { return r.deploy(r.source(), plain) },
		"uninstall": (*rig).uninstall,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.deploy(r.source(annotated(configMap("in-manifest", "1"), "helm.sh/resource-policy: keep"), configMap("on-live", "1"),
				configMap("remade", "1"), annotated(configMap("other-policy", "1"), "helm.sh/resource-policy: delete")), plain)
			r.kubectl("", "annotate", "configmap", "in-manifest", "helm.sh/resource-policy-")
			r.kubectl("", "annotate", "configmap", "on-live", "helm.sh/resource-policy=keep")
			r.kubectl(configMap("remade", "2"), "replace", "--force", "-f", "-")
			if left := drop(r).Left; len(left) != 3 {
				t.Errorf("left: %v", left)
			}
			r.equal(r.configMaps(), "in-manifest=1 on-live=1 remade=2")
		})
	}
}

func TestAReleaseConvertedFromHelm2HasNoMarks(t *testing.T) {
	r := newRig(t)
	manifest := "\n---\n" + configMap("a", "1") + "\n  dropped: x\n---\n" + configMap("b", "1")
	r.kubectl(manifest, "create", "--field-manager=tiller", "-f", "-")
	store := must(kube.New(r.cluster.Config(), kube.Options{}))(t)
	if err := store.Create(t.Context(), &release.Release{Key: r.key, Revision: 1, Status: release.Deployed, Manifest: manifest}); err != nil {
		t.Fatal(err)
	}
	r.deploy(r.source(configMap("a", "2")), action.DeployOptions{Apply: action.ApplyOptions{Method: apply.ServerSide}})
	r.equal(r.configMaps()+r.field("ConfigMap/a", "data.dropped"), "a=2absent")
}

func TestConflicts(t *testing.T) {
	r := newRig(t)
	source := func(tag string) []string { return []string{deployment(tag, "replicas: 3", ""), configMap("a", tag)} }
	r.deploy(r.source(source("1")...), plain)
	r.kubectl("", "scale", "deployment/web", "--replicas=5")
	r.kubectl("", "patch", "configmap/a", "-p", `{"data":{"v":"edited"}}`)
	err := r.refused(r.source(source("2")...), plain)
	if conflicts := as[*apply.ConflictError](t, err).Conflicts; len(conflicts) != 2 {
		t.Fatal(err)
	}
	r.contains(err.Error(), "spec.replicas is 5", "kubectl", "wanted 3")

	decide := action.DeployOptions{Apply: action.ApplyOptions{OnConflict: func(c apply.Conflict) apply.Resolution {
		if c.Path.String() == "spec.replicas" {
			return apply.Yield
		}
		return apply.Force
	}}}
	r.deploy(r.source(source("2")...), decide)
	r.equal(r.configMaps()+" "+r.field("Deployment/web", "spec.replicas"), "a=2 5")
	r.writesNothing(func() { r.deploy(r.source(source("2")...), decide) })
}

func TestRecreating(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(job("task", "1", "")), plain)
	next := r.source(job("task", "2", ""))
	r.equal(string(as[*apply.RefusedError](t, r.refused(next, plain)).Reason), "Immutable")
	r.deploy(next, action.DeployOptions{Apply: action.ApplyOptions{Recreate: true}})
	r.equal(r.field("Job/task", "spec.template.spec.containers[0].image"), "example.invalid/run:2")
}
