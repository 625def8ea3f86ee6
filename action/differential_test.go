package action_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

var histories = flag.Uint64("histories", 4, "random histories to run under both Helm and fairlead")

// webhook registers a webhook that judges the creations and updates of core
// objects in the namespaces. review returns why it denies one, or "".
func (r *rig) webhook(review func(*admissionv1.AdmissionRequest) string, namespaces ...string) {
	server := r.cluster.Webhook(r.T, testcluster.WebhookOptions{Review: func(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		denial := "it is the probe"
		if request.Name != "probe" {
			denial = review(request)
		}
		return &admissionv1.AdmissionResponse{Allowed: denial == "", Result: &metav1.Status{Message: denial}}
	}})
	r.kubectl(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: GROUP}
webhooks:
- name: check.GROUP
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s]}]}
  rules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps, services, deployments]}]
  clientConfig: {url: %q, caBundle: %s}`, strings.Join(append(namespaces, r.key.Namespace), ","), server.URL, base64.StdEncoding.EncodeToString(server.CABundle)), "create", "-f", "-")
	r.Cleanup(func() { r.kubectl("", "delete", "validatingwebhookconfiguration", r.group) })
	r.untilRefused("the probe", "create", "configmap", "probe")
}

func claim(name string) string {
	return "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: " + name + "\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }"
}

// twins is one history, lived twice: by fairlead in the rig's namespace, and by
// Helm in another.
type twins struct {
	*rig
	random    *rand.Rand
	helm      func(testing.TB, ...string) (string, error)
	namespace string // Helm's
	good      []goodRevision
	wanted    []string // the names in the revision that last succeeded
	failed    bool     // an attempt has failed
}

type goodRevision struct {
	ours, helms int
	names       []string
}

// TestNeverWorseThanHelm checks that whatever succeeds under Helm succeeds, and
// that whatever Helm keeps is kept, but for objects without data after a failure.
func TestNeverWorseThanHelm(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &twins{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 13))}
			if w.helm, w.namespace = w.cluster.Helm4, w.cluster.Namespace(t); seed%2 == 1 {
				w.helm = w.cluster.Helm3
			}
			w.webhook(func(request *admissionv1.AdmissionRequest) string {
				first, _ := w.admin.Get(t.Context(), schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, request.Namespace, "first")
				if request.Name == "fails" || request.Name == "guarded" && first == nil {
					return "not as things stand"
				}
				return ""
			}, w.namespace)
			for step := range 10 {
				w.editFromOutside()
				ours, helms := w.objects(w.key.Namespace), w.objects(w.namespace)
				what, err, helmErr := w.act(step)
				t.Logf("%s: %v; Helm: %.100v", what, err, helmErr)
				if err != nil && helmErr == nil {
					t.Fatal("it succeeded under Helm")
				} else if err == nil && helmErr != nil {
					return // from here on the two differ with reason
				}
				w.failed = w.failed || err != nil
				w.compareKept(ours, helms)
			}
		})
	}
}

// objects returns the UIDs of a namespace's objects, by name.
func (w *twins) objects(namespace string) map[string]types.UID {
	uids := map[string]types.UID{}
	for _, kind := range []string{"ConfigMap", "Secret", "Service", "PersistentVolumeClaim"} {
		for _, o := range must(w.admin.List(w.Context(), schema.GroupVersionKind{Version: "v1", Kind: kind}, namespace, "!owner"))(w) {
			if o.GetDeletionTimestamp() == nil {
				uids[o.GetName()] = o.GetUID()
			}
		}
	}
	return uids
}

func (w *twins) compareKept(ourBefore, helmsBefore map[string]types.UID) {
	ours, helms := w.objects(w.key.Namespace), w.objects(w.namespace)
	for name, uid := range helmsBefore {
		precious := strings.HasPrefix(name, "claim") || strings.HasPrefix(name, "kept") || strings.HasPrefix(name, "stranger")
		excused := w.failed && !precious && !slices.Contains(w.wanted, name)
		if helms[name] == uid && ourBefore[name] != "" && ours[name] != ourBefore[name] && !excused {
			w.Errorf("Helm kept %s", name)
		}
	}
}

// editFromOutside now and then makes the same edit in both namespaces.
func (w *twins) editFromOutside() {
	edit := [][]string{
		{"create", "configmap", "stranger", "--from-literal=v=theirs"},
		{"label", "--overwrite", "configmap", "a", "team=ops"},
		{"delete", "configmap", "b"},
		nil, nil,
	}[w.random.IntN(5)]
	if edit == nil {
		return
	}
	name := edit[slices.Index(edit, "configmap")+1]
	ours, helms := w.objects(w.key.Namespace)[name] != "", w.objects(w.namespace)[name] != ""
	if ours == helms && ours != (edit[0] == "create") {
		w.kubectl("", edit...)
		must(w.cluster.Kubectl(w.T, "", append(edit, "-n", w.namespace)...))(w)
	}
}

func (w *twins) act(step int) (what string, err, helmErr error) {
	helm := func(args ...string) error {
		_, err := w.helm(w.T, append(args, "-n", w.namespace)...)
		return err
	}
	switch verb := w.random.IntN(8); {
	case verb == 0 && step > 0:
		_, err = w.client.Uninstall(w.Context(), w.key, action.UninstallOptions{})
		w.good, w.wanted = nil, nil
		return "uninstall", err, helm("uninstall", "web")
	case verb == 1 && len(w.good) > 0:
		target := w.good[w.random.IntN(len(w.good))]
		_, err = w.client.Rollback(w.Context(), w.key, action.RollbackOptions{Revision: target.ours, Run: action.RunOptions{MaxHistory: -1}})
		if err == nil {
			w.wanted = target.names
		}
		return fmt.Sprint("rollback to ", target.names), err, helm("rollback", "web", fmt.Sprint(target.helms), "--history-max=0")
	}
	documents := w.randomChart(step)
	c, dir := w.chart("templates/all.yaml", strings.Join(slices.Sorted(maps.Values(documents)), "\n---\n")), w.TempDir()+"/app"
	if err := c.WriteDir(dir); err != nil {
		w.Fatal(err)
	}
	args, opts := []string{"upgrade", "--install", "web", dir, "--history-max=0"}, action.DeployOptions{ForceRevision: true, Run: action.RunOptions{MaxHistory: -1}}
	if len(w.good) > 0 && w.random.IntN(3) == 0 {
		args, opts.Run.OnFailure = append(args, "--cleanup-on-fail"), action.CleanUpOnFailure
	}
	result, err := w.client.Deploy(w.Context(), w.key, render.Chart(c, render.ChartOptions{}), opts)
	names := slices.Sorted(maps.Keys(documents))
	if helmErr = helm(args...); err == nil && helmErr == nil {
		helms := must(w.client.Get(w.Context(), release.Key{Namespace: w.namespace, Name: "web"}, 0))(w)
		w.good, w.wanted = append(w.good, goodRevision{result.Release.Revision, helms.Revision, names}), names
	}
	return fmt.Sprint("deploy ", names, opts.Run.OnFailure), err, helmErr
}

// randomChart returns documents by the names of their objects.
func (w *twins) randomChart(step int) map[string]string {
	v := fmt.Sprint(step)
	documents := map[string]string{"a": configMap("a", v)}
	for _, c := range []struct {
		oneIn    int
		document string
	}{
		{2, configMap("b", v)},
		{2, claim("claim")},
		{3, claim("claim-2")},
		{4, annotated(claim("claim-retained"), "helm.sh/resource-policy: retain")},
		{3, annotated(configMap("kept", v), "helm.sh/resource-policy: keep")},
		{8, configMap("stranger", v)},
		{2, strings.Replace(secret, "login", "first", 1)},
		{3, strings.Replace(service("guarded", 8000+step, ""), "NodePort", "ClusterIP", 1)},
		{3, hook(configMap("hook", v), "pre-install,pre-upgrade,pre-rollback")},
		{4, hook(configMap("fails", v), "post-install,post-upgrade")},
	} {
		if w.random.IntN(c.oneIn) == 0 {
			documents[apply.RefOf(must(render.ParseManifest(c.document, nil))(w)[0].Unstructured).Name] = c.document
		}
	}
	return documents
}
