package apply_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
)

func TestDiagnosis(t *testing.T) {
	restrict := func(s *waitScene) {
		s.patch(waitObject(s.t, `{apiVersion: v1, kind: Namespace, metadata: {name: `+s.namespace+`}}`), "", "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	}
	const dataVolume = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	for _, c := range []struct {
		name, kind, spec, annotations, podSpec string
		prepare                                func(*waitScene)
		problem                                apply.Problem
		want                                   string
	}{
		{name: "pod security", kind: "Deployment", prepare: restrict, problem: apply.ProblemPodSecurity, want: "runAsNonRoot"},
		{name: "pod security by event", kind: "StatefulSet", prepare: restrict, problem: apply.ProblemPodSecurity, want: "runAsNonRoot"},
		{name: "quota", kind: "Job", problem: apply.ProblemQuota, want: "quota: none", prepare: func(s *waitScene) {
			s.patch(s.create(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: "0"}}}`), "/status", `status: {hard: {pods: "0"}, used: {pods: "0"}}`)
		}},
		{name: "service account", kind: "DaemonSet", podSpec: "serviceAccountName: absent", problem: apply.ProblemPodsRefused, want: `"absent" not found`},
		{name: "unschedulable", kind: "Deployment", annotations: "testkubelet/outcome: unschedulable", problem: apply.ProblemUnschedulable, want: "Insufficient cpu"},
		{name: "image", kind: "Deployment", annotations: "testkubelet/outcome: fail-pull", problem: apply.ProblemImagePull, want: "manifest unknown"},
		{name: "crash", kind: "StatefulSet", annotations: `testkubelet/outcome: crash, testkubelet/log: "starting\n\e[31mno database\e[0m\n"`,
			problem: apply.ProblemCrash, want: "exit code 1\n  last log lines of container app:\n    starting\n    no database"},
		{name: "probe", kind: "Deployment", annotations: "testkubelet/outcome: fail-probe", problem: apply.ProblemProbe, want: "statuscode: 503"},
		{name: "secret", kind: "Deployment", podSpec: "volumes: [{name: tls, secret: {secretName: tls}}]", problem: apply.ProblemMissingSecret, want: `secret "tls" not found`},
		{name: "config map", kind: "Deployment", podSpec: "containers: [{name: app, image: example.invalid/app:1, envFrom: [{configMapRef: {name: env}}]}]",
			problem: apply.ProblemMissingConfigMap, want: `configmap "env" not found`},
		{name: "missing claim", kind: "Deployment", podSpec: dataVolume, problem: apply.ProblemUnboundClaim, want: "claim data does not exist"},
		{name: "unbound claim", kind: "Deployment", podSpec: dataVolume, prepare: func(s *waitScene) { s.create(waitClaim("data")) },
			problem: apply.ProblemUnboundClaim, want: "claim data is not bound"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newWaitScene(t)
			s.kubelet(testkubelet.Options{CheckReferences: true})
			if c.prepare != nil {
				c.prepare(s)
			}
			workload := s.create(waitWorkload(c.kind, "web", c.spec, c.annotations, c.podSpec))
			opts := apply.WaitOptions{Jobs: true}
			s.mentions(s.untilCause(workload, c.problem, opts), c.want)

			statuses, err := s.client.Status(t.Context(), awaitedObjects{workload}, opts)
			s.check(err)
			s.mentions(statuses[0].String(), c.want)
		})
	}
}

func TestDiagnosisAtTheTimeout(t *testing.T) {
	s := newWaitScene(t)
	s.kubelet(testkubelet.Options{})
	objects := awaitedObjects{waitObject(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: absent, namespace: `+s.namespace+`}}`)}
	for i := range 12 {
		objects = append(objects, s.create(waitWorkload("Deployment", fmt.Sprint("w", i), "replicas: 2", "testkubelet/outcome: fail-pull", "")))
	}
	s.until("all pods have failed to pull", func() bool {
		statuses, err := s.admin.Status(t.Context(), objects, apply.WaitOptions{})
		s.check(err)
		return strings.Count(fmt.Sprint(statuses), "and 1 more: container app cannot pull") == 12
	})
	live, err := s.admin.Read(t.Context(), objects[1:], apply.ReadOptions{})
	s.check(err)
	ctx, opts := s.expireAt("absent", apply.Missing)
	err = s.client.Wait(ctx, append(live, objects[0]), opts)
	s.notReady(err, "13 objects not ready", "absent does not exist")
	if n := strings.Count(err.Error(), "manifest unknown"); n != 12 {
		t.Errorf("%d causes in: %v", n, err)
	}
	if requests := s.faults.Requests(faults.Path("", s.namespace)); len(requests) >= len(live) {
		t.Errorf("requests grow with the workloads: %v", requests)
	}
}

func TestDiagnosisHidesSecrets(t *testing.T) {
	s := newWaitScene(t)
	s.kubelet(testkubelet.Options{})
	secret := s.create(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: "first-line\nsecond-line\n", replicas: "1"}}`)
	encoded := base64.StdEncoding.EncodeToString([]byte("made-up-token"))
	web := s.create(waitWorkload("Deployment", "web", "", `testkubelet/outcome: crash, testkubelet/log: "a second-line\nb made-up-token\nc `+encoded+`"`, ""))
	failure := s.untilCause(web, apply.ProblemCrash, apply.WaitOptions{Secrets: []*unstructured.Unstructured{{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "stringData": map[string]any{"t": "made-up-token"}}}}}, secret)
	s.mentions(failure, "exit code 1", "a (hidden)\n    b (hidden)\n    c (hidden)")
}

func TestDiagnosisWithFewPermissions(t *testing.T) {
	for resources, want := range map[string]string{"deployments": "0 of 1 replicas available", "deployments,replicasets,pods": "crash loop"} {
		t.Run(resources, func(t *testing.T) {
			s := newWaitScene(t)
			s.kubelet(testkubelet.Options{})
			web := s.create(waitWorkload("Deployment", "web", "", "testkubelet/outcome: crash, testkubelet/log: private", ""))
			s.untilCause(web, apply.ProblemCrash, apply.WaitOptions{})
			s.become(s.cluster.User(t, s.namespace, rbacv1.PolicyRule{APIGroups: []string{"", "apps"}, Resources: strings.Split(resources, ","), Verbs: []string{"get", "list"}}))
			statuses, err := s.client.Status(t.Context(), awaitedObjects{web}, apply.WaitOptions{})
			s.check(err)
			if got := statuses[0].String(); !strings.Contains(got, want) || strings.Contains(got, "private") || strings.Contains(got, "forbidden") {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestPodsAndLogs(t *testing.T) {
	s := newWaitScene(t)
	s.kubelet(testkubelet.Options{})
	web := s.create(waitWorkload("Deployment", "web", "", `testkubelet/log: "one\ntwo\nthree\n"`, "initContainers: [{name: prepare, image: example.invalid/app:1}]"))
	// Its pod matches web's selector.
	other := s.create(strings.ReplaceAll(waitWorkload("Job", "other", "", "testkubelet/log: foreign", ""), "app: other", "app: web"))
	s.check(s.start(s.client.Wait, web, other)())
	logs, err := s.client.Logs(t.Context(), web, apply.LogOptions{Lines: 2})
	s.check(err)
	if len(logs) != 2 || logs[0].Container != "prepare" || logs[1].Container != "app" || logs[1].Text != "two\nthree\n" {
		t.Errorf("logs of the Deployment: %q", logs)
	}
	manifest := waitObject(t, waitWorkload("Job", "other", "", "", ""))
	manifest.SetNamespace(s.namespace)
	if logs, err = s.client.Logs(t.Context(), manifest, apply.LogOptions{}); err != nil || len(logs) != 1 || logs[0].Text != "foreign" {
		t.Errorf("logs of a Job known by its manifest: %q, %v", logs, err)
	}
}
