package action_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

func TestAQuotaWithNoRoomForTheLock(t *testing.T) {
	r := newRig(t)
	r.kubectl("", "create", "quota", "few", "--hard=secrets=2")
	r.kubectl("", "wait", "quota/few", "--for=jsonpath={.status.used.secrets}=0")
	r.deploy(r.source(secret), plain)
	r.equal(r.history()+" "+r.field("Secret/login", "kind"), "1:deployed Secret")
}

func TestTimeoutBoundsTheWaitForATerminatingObject(t *testing.T) {
	r := newRig(t)
	r.deploy(r.source(configMap("a", "1")), plain)
	r.kubectl("", "patch", "configmap/a", "-p", `{"metadata":{"finalizers":["example.test/hold"]}}`)
	r.kubectl("", "delete", "configmap/a", "--wait=false")
	_, err := r.try(r.source(configMap("a", "2")), action.DeployOptions{Run: action.RunOptions{Timeout: 3 * time.Second}})
	r.contains(as[*apply.NotDeletedError](t, err).Error(), "example.test/hold")
	r.kubectl("", "patch", "configmap/a", "-p", `{"metadata":{"finalizers":null}}`)
}

func TestAUserWhoMayCreateANamespaceButNotReadIt(t *testing.T) {
	r := newRig(t)
	user := r.cluster.User(t, "", rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"*"}, Resources: []string{"configmaps", "secrets"}},
		rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{"create"}, Resources: []string{"namespaces"}})
	r.client, r.key.Namespace = must(action.New(user, action.Options{}))(t), r.key.Namespace+"-new"
	for _, name := range []string{"first", "second"} {
		r.key.Name = name
		r.deploy(r.source(configMap(name, "1")), action.DeployOptions{CreateNamespace: true})
	}
	r.equal(r.configMaps(), "first=1 second=1")
}

func TestTheServersWarningAboutAHook(t *testing.T) {
	r := newRig(t)
	r.kubelet()
	r.kubectl("", "label", "namespace", r.key.Namespace, "pod-security.kubernetes.io/warn=restricted")
	r.contains(fmt.Sprint(r.deploy(r.source(hook(job("j", "1", ""), "post-install")), plain).Warnings), "PodSecurity")
}

func TestASavedPlanBelongsToItsCluster(t *testing.T) {
	r := newRig(t)
	plan := r.reread(r.client.PlanDeploy(t.Context(), r.key, r.source(configMap("a", "1")), action.DeployOptions{CreateNamespace: true}))
	var in faults.Injector
	other := must(action.New(in.Config(memcluster.New(memcluster.Options{}).Config()), action.Options{}))(t)
	if _, err := other.Execute(t.Context(), plan, action.ExecuteOptions{}); !errors.Is(err, action.ErrOtherCluster) || len(in.Requests(faults.Writes)) > 0 {
		t.Errorf("got %v, and the writes %v", err, in.Requests(faults.Writes))
	}
}
