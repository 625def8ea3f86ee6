package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/apply"
)

func database(size, spec string) string {
	return `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 1, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}, volumeClaimTemplates: [{metadata: {name: data},
    spec: {storageClassName: NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: ` + size + `}}}}], ` + spec + `}}`
}

func TestClaimsGrowWithTheirTemplate(t *testing.T) {
	underBoth(t, func(s *story) {
		class := func(expands bool) string {
			return fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NS}, provisioner: example.test/none, allowVolumeExpansion: %v}`, expands)
		}
		s.setUp(class(false))
		s.deploy(database("1Gi", "podManagementPolicy: Parallel"))
		s.edit("spec: {template: {metadata: {annotations: {restartedAt: noon}}}}")
		s.autoscale("sts/db", 2)
		s.eventually(func() error {
			_, err := s.cluster.Kubectl(s, "", "-n", s.namespace, "get", "pvc/data-db-0", "pvc/data-db-1")
			return err
		})
		larger := database("2Gi", "podManagementPolicy: Parallel, minReadySeconds: 1")
		expectRefusal := func(text string, reason apply.Reason, want string) {
			s.Helper()
			if got := s.refused(text, reason); !strings.Contains(got.Message, want) || len(got.Causes) != 1 ||
				got.Causes[0].Field != "spec.volumeClaimTemplates[0].spec.resources.requests.storage" {
				s.Errorf("got %s", got.Message)
			}
		}
		expectRefusal(larger, apply.ReasonImmutable, `from "1Gi" to "2Gi". The Recreate option grows`)

		s.request.Recreate = true
		expectRefusal(database("500Mi", "podManagementPolicy: Parallel"), apply.ReasonInvalid, "cannot shrink")
		expectRefusal(larger, apply.ReasonInvalid, "not bound")
		for _, claim := range []string{"pvc/data-db-0", "pvc/data-db-1"} {
			s.kubectl("", "patch", claim, "--subresource=status", "-p", `{"status":{"phase":"Bound","capacity":{"storage":"1Gi"}}}`)
		}
		expectRefusal(larger, apply.ReasonInvalid, "does not allow volume expansion")

		s.setUp(class(true))
		var change *apply.Change
		s.eventually(func() (err error) {
			if change, err = s.plan(larger); err == nil && len(strings.Fields(s.kubectl("", "get", "pods", "-oname"))) != 2 {
				return errors.New("the pods are missing")
			}
			return err
		})
		if change.Action != apply.Recreate || change.Restarts || len(change.Claims) != 2 || len(change.Claims[1].Fields) != 1 {
			s.Fatalf("%s, restarts %v, claims %s", change.Action, change.Restarts, asJSON(change.Claims))
		}
		pod := func() string {
			return s.kubectl("", "get", "pod/db-0", "-ojsonpath={.metadata.uid}{.metadata.deletionTimestamp}")
		}
		before := pod()
		s.commit(change)
		if sizes := s.kubectl("", "get", "pvc", "-ojsonpath={.items[*].spec.resources.requests.storage}"); sizes != "2Gi 2Gi" || pod() != before {
			s.Errorf("the claims ask for %s, and the pod went from %s to %s", sizes, before, pod())
		}
		s.unchangedUnasked(larger)
		s.expect("spec.replicas", "2", "spec.template.metadata.annotations.restartedAt", `"noon"`, "spec.volumeClaimTemplates[0].spec.resources.requests.storage", `"2Gi"`)
	})
}

func TestImmutableRefusalNamesWhatChanged(t *testing.T) {
	underBoth(t, func(s *story) {
		for _, c := range [][3]string{
			{jobWith("1", ""), jobWith("2", ""), `spec.template.spec.containers[name=task].image: field is immutable, and would change from "example.invalid/task:1" to "example.invalid/task:2". The Recreate option deletes`},
			{podWith("", "workingDir: /a"), strings.Replace(podWith("", "workingDir: /b"), "image: c", "image: d", 1), `spec.containers[name=c].workingDir: field is immutable, and would change from "/a" to "/b". The`},
			{secretWith("immutable: true, stringData: {a: one}"), secretWith("immutable: true, stringData: {a: two}"), "data.a: field is immutable. The"},
		} {
			s.request.Previous = nil
			s.deploy(c[0])
			if got := s.refused(c[1], apply.ReasonImmutable).Message; !strings.HasPrefix(got, c[2]) {
				s.Errorf("got %s", got)
			}
		}
	})
}
