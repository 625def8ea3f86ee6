package action_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestAllRefusalsComeAtOnceWithTheirSources(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	source := render.Chart(r.chart(
		"values.yaml", "# the port\nport: 70000\n",
		"templates/a.yaml", configMap("a", "2"),
		"templates/service.yaml", strings.Replace(service("s", 1, ""), "port: 1", "port: {{ .Values.port }}", 1),
		"templates/secret.yaml", strings.Replace(secret, "made-up-password", "{{ .Values.pin }}", 1),
		"templates/web.yaml", deployment("1", "replica: 2", ""),
		"templates/hook.yaml", hook(strings.Replace(job("j", "1", ""), "Never", "Always", 1), "post-upgrade"),
	), render.ChartOptions{})
	err := r.refused(source, action.DeployOptions{Values: r.values("pin=918273")})
	if problems := as[*action.PreflightError](t, err).Problems; len(problems) != 4 || strings.Contains(err.Error(), "918273") {
		t.Fatal(err)
	}
	r.contains(err.Error(), "service.yaml:8", "values.yaml:2", "web.yaml:6", "secret.yaml:6", "--set", "restartPolicy")
}

func TestMissingPermissionsAreListedUpFront(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1"), service("s", 80, "")), plain)
	rule := func(verbs, resources string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{"*"}, Verbs: strings.Fields(verbs), Resources: strings.Fields(resources)}
	}
	user := r.cluster.User(t, r.key.Namespace, rule("get list create update delete", "secrets"), rule("get patch", "configmaps"), rule("get", "services deployments"))
	r.client = must(action.New(r.in.Config(user), action.Options{}))(t)
	missing := func(documents ...string) string {
		text := fmt.Sprint(as[*action.PermissionError](t, r.refused(r.source(documents...), plain)).Missing)
		return strings.ReplaceAll(text, " in "+r.key.Namespace, ",")
	}
	r.equal(missing(configMap("a", "2"), deployment("1", "", "")), "[create deployments.apps, patch deployments.apps,]")
	r.contains(missing(configMap("a", "2"), job("j", "1", "")), "get jobs.batch", "create jobs.batch")
	_, err := r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{})
	r.contains(as[*action.PermissionError](t, err).Error(), "delete configmaps", "delete services")

	r.deploy(r.source(configMap("a", "2"), service("s", 80, "")), action.DeployOptions{CreateNamespace: true})
	r.kubectl("", "patch", "service/s", "-p", `{"spec":{"ports":[{"port":80,"$patch":"delete"},{"port":81}]}}`)
	if must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t).Empty() {
		t.Error("a user who may only read saw no drift")
	}
}

func TestARefusalIsDeferredUntilItsInputHasChanged(t *testing.T) {
	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {serviceAccountName: runner, containers: [{name: c, image: example.invalid/c}]}"
	account := "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: runner}"
	limit := "apiVersion: v1\nkind: LimitRange\nmetadata: {name: l}\nspec: {limits: [{type: PersistentVolumeClaim, max: {storage: %s} }]}"
	claim := "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: c}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi} } }"
	namespace := "apiVersion: v1\nkind: Namespace\nmetadata: {name: {{ .Release.Namespace }}-more}"
	elsewhere := strings.Replace(configMap("a", "1"), "name: a", "name: a\n  namespace: {{ .Release.Namespace }}-more", 1)
	for name, c := range map[string]struct{ before, alone, cured []string }{
		"namespace":       {nil, []string{elsewhere}, []string{elsewhere, namespace}},
		"service account": {nil, []string{pod}, []string{pod, account}},
		"limit range": {[]string{fmt.Sprintf(limit, "1Gi")},
			[]string{fmt.Sprintf(limit, "1Gi"), claim}, []string{fmt.Sprintf(limit, "9Gi"), claim}},
		"port of a dropped Service": {[]string{service("old", 80, "nodePort: 30011")},
			[]string{service("old", 80, "nodePort: 30011"), service("new", 80, "nodePort: 30011")}, []string{service("new", 80, "nodePort: 30011")}},
		"port of a changed Service": {[]string{service("z", 80, "nodePort: 30012")},
			[]string{service("z", 80, "nodePort: 30012"), service("a", 80, "nodePort: 30012")}, []string{service("z", 80, "nodePort: 30013"), service("a", 80, "nodePort: 30012")}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.deploy(r.source(c.before...), plain)
			_ = as[*action.PreflightError](t, r.refused(r.source(c.alone...), plain))
			r.deploy(r.source(c.cured...), plain)
			r.writesNothing(func() { r.deploy(r.source(c.cured...), plain) })
		})
	}
}

func TestAnImmutableChangeIsJudgedAgainAfterHooks(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1"), job("task", "1", "")), plain)
	next := r.source(configMap("a", "2"), job("task", "2", ""), hook(configMap("h", "h"), "pre-upgrade"))
	_, err := r.try(next, plain)
	_ = as[*action.PreflightError](t, err)
	r.equal(r.configMaps(), "a=1 h=h")
	must(r.client.Deploy(t.Context(), r.key, next, action.DeployOptions{OnEvent: func(e action.Event) {
		if e.Type == action.EventHookStarted { // what such a hook's Job does
			r.kubectl("", "delete", "job/task")
		}
	}}))(t)
	r.equal(r.field("Job/task", "spec.template.spec.containers[0].image"), "example.invalid/run:2")
}

func TestTheReleasesOwnWebhook(t *testing.T) {
	r := newRig(t)
	server := r.cluster.Webhook(t, testcluster.WebhookOptions{Namespace: r.key.Namespace, Service: "gate",
		Review: func(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
			return &admissionv1.AdmissionResponse{Allowed: !strings.Contains(string(request.Object.Raw), `"size":13`), Result: &metav1.Status{Message: "unlucky"}}
		}})
	base := []string{crd(sized), service("gate", 443, ""), `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: GROUP}
webhooks:
- name: gate.GROUP
  admissionReviewVersions: [v1]
  sideEffects: None
  rules: [{apiGroups: [GROUP], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [gadgets]}]
  clientConfig: {service: {namespace: {{ .Release.Namespace }}, name: gate}, caBundle: ` + base64.StdEncoding.EncodeToString(server.CABundle) + "}"}
	server.SetReady(false)
	r.deploy(r.source(base...), plain)
	for {
		if _, err := r.cluster.Kubectl(t, strings.ReplaceAll(gadget("size: 1"), "GROUP", r.group), "create", "--dry-run=server", "-n", r.key.Namespace, "-f", "-"); err != nil {
			break
		}
	}
	r.equal(string(as[*apply.RefusedError](t, r.refused(r.source(append(base, gadget("size: 1"))...), plain)).Reason), "WebhookUnreachable")

	base = append(base, deployment("1", "", ""))
	must(r.client.Deploy(t.Context(), r.key, r.source(append(base, gadget("size: 1"))...), action.DeployOptions{OnEvent: func(e action.Event) {
		if e.Type == action.EventBlocked {
			server.SetReady(true)
		}
	}}))(t)
	r.equal(r.field("Gadget/g", "spec.size"), "1")
	r.contains(r.refused(r.source(append(base, gadget("size: 13"))...), plain).Error(), "unlucky")

	// The webhook might want the ConfigMap first. It does not, so that goes again.
	result, err := r.try(r.source(append(base, gadget("size: 13"), configMap("a", "1"))...), plain)
	r.contains(as[*apply.RefusedError](t, err).Message, "unlucky")
	r.equal(fmt.Sprint(len(result.Changes), " ", result.Undo.Operation, " ", r.configMaps()+r.history()), "1 revert 1:superseded 2:deployed 3:failed")
}
