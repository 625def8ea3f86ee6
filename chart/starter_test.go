package chart_test

import (
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func TestStarterMeetsRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	namespace := cluster.Namespace(t)
	must(cluster.Kubectl(t, "", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"))
	manifest := helm(t, "helm4", must(chart.Starter("My_app.2")), "", "template", "shop")
	must(cluster.Kubectl(t, manifest, "apply", "-n", namespace, "-f", "-"))

	// The profile is enforced on pods, so send the pod that the Deployment would make.
	spec := must(cluster.Kubectl(t, "", "get", "-n", namespace, "deployment/shop-my-app-2", "-o", "jsonpath={.spec.template.spec}"))
	create := func(spec string) error {
		pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": ` + spec + `}`
		_, err := cluster.Kubectl(t, pod, "create", "-n", namespace, "--dry-run=server", "-f", "-")
		return err
	}
	if err := create(spec); err != nil {
		t.Error(err)
	}
	if create(strings.Replace(spec, `"runAsNonRoot":true`, `"runAsNonRoot":false`, 1)) == nil {
		t.Error("the profile is not being enforced")
	}
}
