package testkubelet_test

import (
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// The outcomes of pods are covered by the tests of waiting and diagnosis. Here
// kubectl is the judge of the rest.
func TestKubectlSeesAWorkingCluster(t *testing.T) {
	cluster := testcluster.Shared(t)
	namespace := cluster.Namespace(t)
	kubectl := func(t *testing.T, stdin string, args ...string) string {
		t.Helper()
		out, err := cluster.Kubectl(t, stdin, append(args, "-n", namespace)...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	t.Run("while it runs", func(t *testing.T) {
		testkubelet.Run(t, cluster.Config(), testkubelet.Options{Namespace: namespace})
		kubectl(t, `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: web, annotations: {testkubelet/log: "one\ntwo\n"}}
  spec: {containers: [{name: app, image: example.invalid/app:1}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
`, "create", "-f", "-")
		kubectl(t, "", "wait", "pod/web", "--for=condition=Ready", "--timeout=2m")
		kubectl(t, "", "wait", "service/web", "--for=jsonpath={.status.loadBalancer.ingress[0].ip}=127.0.0.1", "--timeout=2m")
		if got := kubectl(t, "", "logs", "web", "--tail=1"); got != "two\n" {
			t.Errorf("log: %q", got)
		}
		kubectl(t, "", "delete", "pod/web", "--timeout=2m")
	})
	if nodes := kubectl(t, "", "get", "nodes", "-o", "name"); nodes != "" {
		t.Errorf("a node outlived its log server: %s", nodes)
	}
}
