package apply_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
)

func TestSwitchingMethods(t *testing.T) {
	s := newStory(t, apply.ClientSide)
	s.deploy(web{labels: "first: a", spec: "replicas: 2", container: "livenessProbe: {httpGet: {port: 80}}"}.String())
	s.edit("metadata: {labels: {theirs: x}}")

	s.request.Method = apply.ServerSide
	s.deploy(web{tag: "2", labels: "second: a", spec: "strategy: {type: Recreate}"}.String())
	s.expect("metadata.labels", `{"app":"web","second":"a","theirs":"x"}`, "spec.replicas", "2", webContainer+".livenessProbe", "null")
	s.expectManagers("editor/Update helm/Apply")

	s.request.Method = apply.ClientSide
	s.deploy(web{tag: "3"}.String())
	s.expect("metadata.labels", `{"app":"web","theirs":"x"}`, "spec.strategy.type", `"RollingUpdate"`)
	s.expectManagers("editor/Update helm/Update")

	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		s.request.Method = method
		if change := s.deploy(web{tag: "3"}.String()); change.Action != apply.Update || len(change.Fields) > 0 || len(change.Ownership) != 1 || change.Restarts {
			t.Errorf("only switching to %s: %s %v %v", method, change.Action, change.Fields, change.Ownership)
		}
	}
}

func TestSwitchingMeetsOthersConflicts(t *testing.T) {
	s := newStory(t, apply.ClientSide)
	s.deploy(configMapWith("data: {a: one, b: one, c: one}"))
	s.edit("data: {a: edited}")
	s.request.Method = apply.ServerSide
	next := configMapWith("data: {a: two, b: two}")
	if got := s.conflicts(next); len(got) != 1 || got[0].Owner.Manager != "editor" {
		t.Errorf("conflicts: %v", got)
	}
	s.answer(apply.Force)
	s.deploy(next)
	s.expect("data", `{"a":"two","b":"two"}`)
}

func TestSwitchingChangesNoValue(t *testing.T) {
	s := newStory(t, apply.ClientSide)
	for _, text := range []string{
		jobWith("1", ""),
		gadgetCRD(gadgetSchema),
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: empty-block}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  updateStrategy: {type: RollingUpdate, rollingUpdate: {}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}`,
		serviceWith("type: NodePort, ports: [{port: 80}]"),
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {containers: [{name: c, image: c}]}}`,
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`,
	} {
		s.request.Previous = nil
		for i, method := range []apply.Method{apply.ClientSide, apply.ServerSide, apply.ClientSide} {
			s.request.Method = method
			if change := s.deploy(text); i > 0 && len(change.Fields) > 0 {
				t.Errorf("%s to %s changes %v", change.Object, method, change.Fields)
			}
		}
	}
}

func TestAdoption(t *testing.T) {
	original := web{labels: "tier: front, never: charted", container: "livenessProbe: {httpGet: {port: 80}}"}.String()
	byTool := func(manager string, method apply.Method) func(*story) {
		return func(s *story) {
			_, err := s.clientFor(s.cluster.Config(), manager).Create(s.Context(), s.object(original), method)
			s.must(err)
		}
	}
	for name, create := range map[string]func(*story){
		"kubectl":     func(s *story) { s.kubectl("---\n"+original, "apply", "-f-") },
		"kubectl-ssa": func(s *story) { s.kubectl("---\n"+original, "apply", "--server-side", "-f-") },
		"tool-csa":    byTool("some-operator", apply.ClientSide),
		"tool-ssa":    byTool("some-operator", apply.ServerSide),
	} {
		t.Run(name, func(t *testing.T) {
			underBoth(t, func(s *story) {
				create(s)
				s.subject = s.object(original)
				s.patchAs("injector", strategicPatch, "metadata: {labels: {injected: x}}")
				s.patchAs("kubectl-label", strategicPatch, "metadata: {labels: {manual: x}}")
				s.request.Adopt = true
				change := s.deploy(web{tag: "2", labels: "tier: front, manual: x", container: "livenessProbe: {httpGet: {port: 80}}"}.String())
				if len(change.Conflicts) > 0 || len(change.Ownership) == 0 {
					s.Errorf("conflicts %v, ownership %v", change.Conflicts, change.Ownership)
				}
				s.request.Method = apply.ServerSide
				s.deploy(web{tag: "3"}.String())
				s.expect("metadata.labels", `{"app":"web","injected":"x","never":"charted"}`, webContainer+".livenessProbe", "null")
				s.expectManagers("helm/Apply injector/Update")
			})
		})
	}
}

func TestAdoptionDropsPreviousFieldsAtOnce(t *testing.T) {
	underBoth(t, func(s *story) {
		ours := s.client
		s.client = s.clientFor(s.cluster.Config(), "some-operator")
		s.deploy(configMapWith("data: {a: one, b: one}"))
		s.client, s.request.Adopt = ours, true
		s.deploy(configMapWith("data: {a: two}"))
		s.expect("data", `{"a":"two"}`)
	})
}

func TestObjectWithoutManagedFields(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {a: one, b: one}"))
		s.edit("metadata: {managedFields: [{}]}")
		s.edit("data: {theirs: x}")
		s.deploy(configMapWith("data: {a: two}"))
		s.expect("data", `{"a":"two","theirs":"x"}`)
	})
}

func TestMalformedManagedFields(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {a: one}"))
		for _, broken := range []any{"text", []any{int64(1)}, []any{map[string]any{"operation": "Apply", "fieldsV1": map[string]any{"k:{": "x"}}}} {
			request := s.request
			request.Desired, request.Live = s.object(configMapWith("data: {a: two}")), s.live()
			request.Live.Object["metadata"].(map[string]any)["managedFields"] = broken
			if _, err := s.client.Plan(s.Context(), request); !errors.As(err, new(*merge.InvalidError)) || !strings.Contains(err.Error(), "managedFields") {
				s.Errorf("for %v: %v", broken, err)
			}
		}
	})
}

func TestTakingTurnsWithHelm(t *testing.T) {
	s := newStory(t, apply.ServerSide)
	secret := func(data string) string {
		return strings.ReplaceAll(`{apiVersion: v1, kind: Secret, metadata: {name: login, labels: {app.kubernetes.io/managed-by: Helm},
  annotations: {meta.helm.sh/release-name: r, meta.helm.sh/release-namespace: NS}}, stringData: {`+data+`}}`, "NS", s.namespace)
	}
	chart := t.TempDir()
	s.must(os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	s.must(os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: c, version: 1.0.0}"), 0o600))
	turn := func(helm func(testing.TB, ...string) (string, error), data string, flags ...string) {
		t.Helper()
		s.must(os.WriteFile(filepath.Join(chart, "templates", "secret.yaml"), []byte("{{/* one Secret */}}"+strings.ReplaceAll(secret(data), "{", "{ ")), 0o600))
		_, err := helm(t, append([]string{"upgrade", "--install", "-n", s.namespace, "r", chart}, flags...)...)
		s.must(err)
		s.request.Previous = objectList{s.object(secret(data))}
	}
	turn(s.cluster.Helm4, "a: one, b: one")
	if change := s.deploy(secret("a: one, b: one")); change.Action != apply.Unchanged {
		t.Errorf("what Helm applied is %s", change.Action)
	}
	s.deploy(secret("a: two"))
	s.expect("data", `{"a":"dHdv"}`)
	turn(s.cluster.Helm4, "c: one")
	s.expect("data", `{"c":"b25l"}`)
	turn(s.cluster.Helm3, "c: two, d: one")
	s.request.Method = apply.ClientSide
	s.deploy(secret("c: two, e: one"))
	s.expect("data", `{"c":"dHdv","e":"b25l"}`)
	turn(s.cluster.Helm4, "c: one", "--server-side=true")
	s.expect("data", `{"c":"b25l"}`)
}
