package action_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

// untilRefused repeats a server's dry run until it is refused, as admission takes a
// moment to learn of a quota or policy.
func (r *rig) untilRefused(why string, args ...string) {
	for {
		if _, err := r.cluster.Kubectl(r.T, "", append(args, "--dry-run=server", "-n", r.key.Namespace)...); err != nil && strings.Contains(err.Error(), why) {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func TestAFullQuotaOfSecrets(t *testing.T) {
	r := newRig(t)
	opts := action.DeployOptions{Run: action.RunOptions{MaxHistory: 2}}
	r.deploy(r.source(configMap("a", "1")), opts)
	r.deploy(r.source(configMap("a", "2")), opts)
	r.kubectl("", "create", "quota", "few", "--hard=secrets=3")
	r.kubectl("", "wait", "quota/few", "--for=jsonpath={.status.used.secrets}=2")
	r.deploy(r.source(configMap("a", "3")), opts)
	r.equal(r.history(), "2:superseded 3:deployed")

	r.kubectl("", "patch", "quota/few", "-p", `{"spec":{"hard":{"secrets":"2"}}}`)
	r.untilRefused("limited: secrets=2", "create", "secret", "generic", "one-more")
	r.uninstall()
	r.equal(r.configMaps()+r.history(), "")
}

func TestRollingBackPastAVersionOfATemplatedCRD(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(crd(sized), gadget("size: 1")), plain)
	next := r.source(crd(sized)+"\n  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true} } }",
		strings.Replace(gadget("size: 2"), "/v1", "/v2", 1))
	r.contains(summary(must(r.client.PlanDeploy(t.Context(), r.key, next, plain))(t)), "update Gadget/g")
	r.deploy(next, plain)
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{}))(t)
	r.deploy(r.source(crd(sized), gadget("size: 3")), plain)
	r.equal(r.field("Gadget/g", "spec.size"), "3")
}

func TestAResumedUninstallSkipsItsPreDeleteHooks(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1"), hook(secret, "pre-delete", deleteOnSuccess)), plain)
	r.in.Add(faults.All(faults.Path("DELETE", "configmaps"), faults.First(1)), faults.Status(401))
	if _, err := r.client.Uninstall(t.Context(), r.key, action.UninstallOptions{OnEvent: r.record}); err == nil {
		t.Fatal("no failure")
	}
	r.uninstall()
	r.equal(r.seen(action.EventHookStarted)+r.configMaps(), "login")
}

func TestAdmissionPolicies(t *testing.T) {
	r := newRig(t)
	policy := `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: GROUP}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }} } }
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [deployments]}]
  validations: [{expression: "object != null && object.spec.replicas <= int(params.data.v)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: GROUP}
spec: {policyName: GROUP, validationActions: [Deny], paramRef: {name: most, namespace: {{ .Release.Namespace }}, parameterNotFoundAction: Allow} }`
	scaled := func(most, replicas int) []string {
		return []string{policy, configMap("most", fmt.Sprint(most)), deployment("1", fmt.Sprint("replicas: ", replicas), "")}
	}
	r.deploy(r.source(scaled(1, 1)...), plain)
	r.untilRefused("failed expression", "delete", "deployment/web")
	_ = as[*apply.RefusedError](t, r.refused(r.source(scaled(1, 2)...), plain))
	r.deploy(r.source(scaled(2, 2)...), plain)

	// As under Helm 3, a deletion that is refused does not fail the upgrade.
	next := r.source(append(scaled(2, 2)[:2], secret)...)
	r.contains(must(r.client.PlanDeploy(t.Context(), r.key, next, plain))(t).Changes[1].Deferred, "failed expression")
	r.contains(fmt.Sprint(r.deploy(next, plain).Left), "Deployment", "failed expression")
	r.equal(r.field("Deployment/web", "kind"), "Deployment")
}

func TestCRDsThatWereOnlyCreatedAreUpgradedLater(t *testing.T) {
	r := newRig(t)
	r.deploy(r.withCRD(sized, "size: 1"), plain)
	r.deploy(r.withCRD(coloured, "size: 1"), action.DeployOptions{CRDs: action.CreateCRDs})
	r.deploy(r.withCRD(coloured, "size: 1"), plain)
	r.contains(r.field("CustomResourceDefinition/gadgets."+r.group, "spec.versions"), "colour")
}
