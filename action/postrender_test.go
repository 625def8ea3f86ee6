package action_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/render"
)

func substituting(source render.Source, id string, pairs ...string) render.Source {
	return render.PostRender(source, render.PostRenderer{ID: id, Text: func(_ context.Context, text []byte) ([]byte, error) {
		return []byte(strings.NewReplacer(pairs...).Replace(string(text))), nil
	}})
}

func TestDeployFollowsAPostRendererWithoutAnID(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "@A@"), hook(configMap("goodbye", "@H@"), "pre-delete"), hook(configMap("t{{ randNumeric 9 }}", "t"), "test"),
		hook(configMap("check", "{{ randNumeric 9 }} {{ .Release.Revision }}"), "test"))
	r.deploy(substituting(source, "", "@A@", "1", "@H@", "1"), plain)
	r.unchanged(substituting(source, "", "@A@", "1", "@H@", "1"), plain)
	r.deploy(substituting(source, "", "@A@", "2", "@H@", "1"), plain)
	r.equal(r.configMaps(), "a=2")
	r.deploy(substituting(source, "", "@A@", "2", "@H@", "2"), plain)
	r.equal(r.history(), "1:superseded 2:superseded 3:deployed")
	r.unchanged(substituting(source, "", "@A@", "2", "@H@", "2"), plain)
}

func TestDeployFollowsAPostRendererByItsID(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "@A@"), configMap("random", "{{ randNumeric 9 }}"))
	r.deploy(substituting(source, "1", "@A@", "1"), plain)
	r.settled(substituting(source, "1", "@A@", "1"), plain)
	r.deploy(substituting(source, "2", "@A@", "2"), plain)
	r.equal(r.field("ConfigMap/a", "data.v"), "2")
}

func TestOwnerReferencesFollowTheClustersScopes(t *testing.T) {
	r := newRig(t)
	r.kubectl(configMap("owner", "o")+"\n---\n"+crd(sized), "apply", "-f", "-")
	r.kubectl("", "wait", "--for=condition=Established", "crd/gadgets."+r.group)
	owner := r.get("ConfigMap/owner")
	role := "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: GROUP, namespace: {{ .Release.Namespace }} }"
	owned := func(annotations string) render.Source {
		return render.PostRender(r.source(annotated(configMap("a", "1"), annotations), gadget(""), role), render.OwnedBy(owner, owner.GroupVersionKind()))
	}
	result := r.deploy(owned(""), plain)
	r.contains(strings.Join(result.Warnings, "\n"), "ClusterRole/"+r.group+" gets no owner reference")
	for _, name := range []string{"ConfigMap/a", "Gadget/g"} {
		r.equal(r.field(name, "metadata.ownerReferences[0].uid"), string(owner.GetUID()))
	}
	r.settled(owned(""), plain)
	r.deploy(owned("helm.sh/resource-policy: keep"), plain)
	r.equal(r.field("ConfigMap/a", "metadata.ownerReferences"), "absent")
}

func TestAnOwnerThatIsGoneIsNotRestored(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) {
			r := newRig(t)
			owned := func(documents ...string) render.Source {
				owner := r.get("ConfigMap/owner")
				return render.PostRender(r.source(documents...), render.OwnedBy(owner, owner.GroupVersionKind()))
			}
			owners := func() string { return r.field("ConfigMap/a", "metadata.ownerReferences[0].name") }
			repair := func() *action.Result { return must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t) }
			r.owner("owner")
			first := owned(configMap("a", "1"))
			r.deploy(first, action.DeployOptions{Apply: action.ApplyOptions{Method: method}})
			disown := func() {
				r.kubectl("", "patch", "configmap", "a", "--type=merge", "-p", `{"metadata":{"ownerReferences":null}}`)
			}
			disown()
			repair()
			r.equal(owners(), "owner")

			// As after a restore from backup: the references are gone, and the owner has another UID.
			disown()
			r.kubectl("", "delete", "configmap", "owner")
			r.owner("owner")
			r.writesNothing(func() {
				r.contains(strings.Join(repair().Warnings, "\n"), "was not found")
				r.deploy(first, plain)
			})

			failing := action.DeployOptions{Run: action.RunOptions{OnFailure: action.RollBackOnFailure, Timeout: time.Second}}
			if _, err := r.try(owned(configMap("a", "2"), deployment("1", "", "")), failing); err == nil {
				t.Fatal("a Deployment became ready without a kubelet")
			}
			r.equal(r.configMaps()+" "+owners(), "a=1 absent")
			r.deploy(owned(configMap("a", "3")), plain)
			must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Revision: 1}))(t)
			r.equal(r.configMaps()+" "+owners(), "a=1 absent")
		})
	}
}

func TestBuiltInScopesAreTheServers(t *testing.T) {
	r := newRig(t)
	checked := 0
	for _, api := range must(r.admin.Discover(t.Context()))(t).Versions {
		apiVersion, kind, _ := strings.Cut(api, "/v1/")
		if core, isCore := strings.CutPrefix(api, "v1/"); isCore {
			apiVersion, kind = "", core
		}
		gk := schema.GroupKind{Group: apiVersion, Kind: kind}
		if namespaced, known := kinds.Namespaced(gk, nil); known && kind != "" {
			// Subresources have kinds too, which do not resolve.
			if resource, err := r.admin.Resolve(t.Context(), gk.WithVersion("v1")); err == nil {
				if checked++; resource.Namespaced != namespaced {
					t.Errorf("%s: namespaced is %v on the server", gk, resource.Namespaced)
				}
			}
		}
	}
	if checked < 40 {
		t.Errorf("only %d kinds were compared", checked)
	}
}

func TestObjectsOfAStoredRelease(t *testing.T) {
	r := newRig(t)
	objects := func(revision int) string { return fmt.Sprint(must(r.client.Objects(t.Context(), r.key, revision))(t)) }
	if _, err := r.client.Objects(t.Context(), r.key, 0); !errors.Is(err, action.ErrNotFound) {
		t.Errorf("without a release: %v", err)
	}
	source := r.source(configMap("a", "1"), crd(sized), gadget(""), hook(configMap("h", "1"), "test"))
	plan := must(r.client.PlanDeploy(t.Context(), r.key, source, plain))(t)
	must(r.client.Execute(t.Context(), plan, action.ExecuteOptions{}))(t)
	refs := must(r.client.Objects(t.Context(), r.key, 0))(t)
	if !slices.Equal(refs, plan.Objects()) || len(refs) != 3 || refs[0].Namespace != r.key.Namespace || refs[1].Namespace != "" {
		t.Errorf("got %v, and the plan had %v", refs, plan.Objects())
	}
	r.deploy(r.source(configMap("a", "1")), plain)
	r.equal(objects(0), fmt.Sprint(refs[:1]))
	r.equal(objects(1), fmt.Sprint(refs)) // although the CRD is gone
	if _, err := r.client.Objects(t.Context(), r.key, 9); !errors.Is(err, action.ErrNotFound) {
		t.Errorf("a missing revision: %v", err)
	}
	must(r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{KeepHistory: true}))(t)
	r.equal(objects(0), "[]")
}
