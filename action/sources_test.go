package action_test

import (
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/kustomize"
)

func TestAReleaseMovesBetweenKindsOfSource(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "chart")), plain)
	uid := r.get("ConfigMap/a").GetUID()
	files := fstest.MapFS{"a.yaml": {Data: []byte(configMap("a", "kustomize"))}, "kustomization.yaml": {Data: []byte("resources: [a.yaml]")}}
	typed := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"v": "objects"}}
	withHook := configMap("a", "manifests") + "\n---\n" + hook(configMap("h", "h"), "post-upgrade", deleteOnSuccess)
	for _, next := range []struct {
		name   string
		source render.Source
	}{
		{"manifests", must(render.ReadManifests("a.yaml", strings.NewReader(withHook), render.ManifestOptions{}))(t)},
		{"kustomize", must(kustomize.Load(files, ".", kustomize.Options{}))(t)},
		{"objects", must(render.Objects([]runtime.Object{typed}, render.ObjectOptions{}))(t)},
	} {
		r.deploy(next.source, plain)
		r.writesNothing(func() { r.deploy(next.source, plain) })
		r.equal(r.configMaps()+string(r.get("ConfigMap/a").GetUID()), "a="+next.name+string(uid))
		r.contains(must(r.cluster.Helm3(t, "list", "-n", r.key.Namespace))(t), next.name+"-0.0.0")
	}
	r.equal(r.seen(action.EventHookStarted), "h")
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Revision: 2}))(t)
	r.equal(r.configMaps(), "a=manifests")
	must(r.cluster.Helm4(t, "uninstall", "web", "-n", r.key.Namespace))(t)
	r.equal(r.configMaps(), "")
}
