package render

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestLabelsChangeNoSelector(t *testing.T) {
	f := files{"templates/a.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}, annotations: null}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web} } }
---
apiVersion: v1
kind: List
metadata: {annotations: {helm.sh/hook: test}}
items: [{apiVersion: v1, kind: Pod, metadata: {name: p}}]
`}
	r := must(f.postRendered(t, Input{}, Labels(map[string]string{"app": "other", "team": "1"}), Annotations(map[string]string{"note": "a: b"})))
	web := r.Objects[0]
	if got := fmt.Sprint(web.GetLabels(), web.GetAnnotations()); got != "map[app:web team:1] map[note:a: b]" {
		t.Error(got)
	}
	if !reflect.DeepEqual(web.Object["spec"], f.ok(t, Input{}).Objects[0].Object["spec"]) {
		t.Errorf("the spec has changed: %v", web.Object["spec"])
	}
	wantText(t, fmt.Sprint(r.Hooks[0].Object.Object["items"]), "labels:map[app:other team:1]")
	wantText(t, fmt.Sprint(r.Warnings), "Deployment/web keeps its own value for app")

	for _, bad := range []PostRenderer{
		Labels(map[string]string{"a b": "c"}), Labels(map[string]string{"a": "b c"}), Annotations(map[string]string{"helm.sh/hook": "test"}),
	} {
		if _, err := f.postRendered(t, Input{}, bad); !errors.Is(err, ErrInvalidInput) {
			t.Errorf("%s: %v", bad.ID, err)
		}
	}
	if Labels(map[string]string{"a": "1"}).ID == Labels(map[string]string{"a": "2"}).ID {
		t.Error("the ID does not follow the labels")
	}
}

func TestOwnedBy(t *testing.T) {
	custom := func(kind string) string { return strings.Replace(object(kind, "x"), "v1", "example.test/v1", 1) }
	definition := func(kind, scope string) string {
		return fmt.Sprintf("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: %s}\nspec: {group: example.test, scope: %s, names: {kind: %[1]s}}\n", kind, scope)
	}
	f := files{
		"crds/local.yaml": definition("Local", "Namespaced"),
		"templates/a.yaml": strings.Join([]string{
			object("ConfigMap", "plain"),
			object("ConfigMap", "elsewhere") + "  namespace: other\n",
			object("ConfigMap", "kept") + "  annotations: {helm.sh/resource-policy: keep}\n",
			object("ConfigMap", "controlled") + "  ownerReferences: [{uid: u0, controller: true}]\n",
			object("Namespace", "n"), object("PersistentVolumeClaim", "data"), object("Node", "node") + "  namespace: shop\n",
			definition("Global", "Cluster"), custom("Global"), custom("Local"), custom("Unknown"),
			hook("h", "helm.sh/hook: pre-delete"),
		}, "---\n"),
	}
	kind := schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "App"}
	for namespace, want := range map[string]string{
		"shop":  "ConfigMap/plain! ConfigMap/controlled Local/x!",
		"other": "ConfigMap/elsewhere!",
		"":      "ConfigMap/plain! ConfigMap/elsewhere! ConfigMap/controlled Global/x! Local/x! Node/node! Unknown/x!",
	} {
		post := OwnedBy(&metav1.ObjectMeta{Name: "app", Namespace: namespace, UID: "u1"}, kind)
		r := must(f.postRendered(t, Input{Namespace: "shop"}, post, post))
		var got []string
		for _, o := range r.objectsAndHooks() {
			for _, ref := range o.GetOwnerReferences() {
				if ref.UID == "u1" && ref.Controller != nil {
					got = append(got, o.label()+"!")
				} else if ref.UID == "u1" {
					got = append(got, o.label())
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("an owner in %q owns %v, want %s", namespace, got, want)
		}
		if namespace == "shop" {
			wantText(t, fmt.Sprint(r.Warnings), "elsewhere gets no owner reference: it is in another", "Global/x gets no owner reference: it is cluster-scoped", "Unknown/x gets no")
		}
	}
	for _, bad := range []PostRenderer{
		OwnedBy(nil, kind), OwnedBy(&metav1.ObjectMeta{Name: "unsaved"}, kind), OwnedBy(&metav1.ObjectMeta{Name: "a", UID: "u"}, schema.GroupVersionKind{}),
		OwnedBy(&metav1.ObjectMeta{Name: "no-namespace", UID: "u"}, schema.GroupVersionKind{Version: "v1", Kind: "Secret"}),
	} {
		if _, err := f.postRendered(t, Input{}, bad); !errors.Is(err, ErrInvalidInput) {
			t.Errorf("%s: %v", bad.ID, err)
		}
	}
}
