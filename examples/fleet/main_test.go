package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

const template = `apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {v: {{ .Values.v }} }
---
apiVersion: batch/v1
kind: Job
metadata: {name: check-{{ .Values.v }} }
spec:
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: check, image: example.invalid/{{ .Values.v }} }]}
`

func TestRolloutOnTwoControlPlanes(t *testing.T) {
	canary, rest := testcluster.Start(t, testcluster.Options{}), testcluster.Start(t, testcluster.Options{})
	for cluster, breaks := range map[*testcluster.Cluster]string{canary: "early", rest: "late"} {
		testkubelet.Run(t, cluster.Config(), testkubelet.Options{Outcome: func(pod *corev1.Pod) testkubelet.Outcome {
			if strings.HasSuffix(pod.Spec.Containers[0].Image, breaks) {
				return testkubelet.Crash
			}
			return testkubelet.Work
		}})
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{"Chart.yaml": {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")}, "templates/all.yaml": {Data: []byte(template)}}); err != nil {
		t.Fatal(err)
	}
	// roll returns the output, and checks what both clusters then run.
	roll := func(v, want string, flags ...string) (string, error) {
		t.Helper()
		file := filepath.Join(t.TempDir(), "values.yaml")
		if err := os.WriteFile(file, []byte("v: "+v), 0o600); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		err := run(t.Context(), append(flags, "-chart", dir, "-name", "app", "-namespace", "shop", "-f", file, canary.Kubeconfig(), rest.Kubeconfig()), &out)
		for _, cluster := range []*testcluster.Cluster{canary, rest} {
			if got, _ := cluster.Kubectl(t, "", "get", "-n", "shop", "configmap/app", "-o", "jsonpath={.data.v}"); got != want {
				t.Fatalf("after %s, a cluster runs %q, not %q: %v\n%s", v, got, want, err, &out)
			}
		}
		return out.String(), err
	}

	if out, err := roll("one", ""); err != nil || strings.Count(out, "ConfigMap shop/app") < 2 {
		t.Fatalf("%v\n%s", err, out)
	}
	if _, err := roll("one", "one", "-apply"); err != nil {
		t.Fatal(err)
	}
	for v, outcome := range map[string]string{"early": rest.Kubeconfig() + " skipped", "late": canary.Kubeconfig() + " undone"} {
		if out, err := roll(v, "one", "-apply"); !errors.As(err, new(*apply.NotReadyError)) || !strings.Contains(out, outcome) {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	if _, err := rest.Kubectl(t, "", "create", "-n", "shop", "job", "check-two", "--image=example.invalid/theirs"); err != nil {
		t.Fatal(err)
	}
	if out, err := roll("two", "one", "-apply"); !errors.As(err, new(*action.OwnershipError)) || strings.Contains(out, " deployed") {
		t.Fatalf("%v\n%s", err, out)
	}
}
