package apply_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func TestEditBetweenPlanAndCommit(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {a: one, b: one}"))
		s.edit("data: {a: edited}")
		s.request.OnConflict = func(conflict apply.Conflict) apply.Resolution {
			if conflict.Path.String() == "data.a" {
				return apply.Force
			}
			return apply.Fail
		}
		change, err := s.plan(configMapWith("data: {a: two, b: two}"))
		s.must(err)
		s.edit("data: {b: edited, c: added}")
		var conflicts *apply.ConflictError
		if _, err := s.client.Commit(s.Context(), change); !errors.As(err, &conflicts) || conflicts.Conflicts[0].Path.String() != "data.b" {
			s.Fatalf("got %v", err)
		}
		s.expect("data", `{"a":"edited","b":"edited","c":"added"}`)
		s.edit("data: {b: null}")
		s.commit(change)
		s.expect("data", `{"a":"two","b":"two","c":"added"}`)
	})
}

func TestPlanCatchesUpWithLive(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {a: one}"))
		request := s.request
		request.Desired, request.Live = s.object(configMapWith("data: {a: two}")), s.live()
		s.edit("data: {theirs: x}")
		change, err := s.client.Plan(s.Context(), request)
		if s.must(err); len(change.Fields) != 1 {
			s.Errorf("fields: %v", change.Fields)
		}
		s.must(s.client.Delete(s.Context(), request.Live, apply.DeleteOptions{}))
		if anew, err := s.client.Plan(s.Context(), request); err != nil || anew.Action != apply.Create {
			s.Errorf("after a deletion: %v, %v", anew, err)
		}
		s.commit(change)
		s.expect("data", `{"a":"two"}`)
	})
}

func TestCreateDoesNotLandOnAnothersObject(t *testing.T) {
	underBoth(t, func(s *story) {
		owned := func(owner string) string {
			return `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, annotations: {owner: ` + owner + `}}}`
		}
		change, err := s.plan(owned("us"))
		s.must(err)
		_, err = s.client.Create(s.Context(), s.object(owned("them")), s.request.Method)
		s.must(err)
		var refused *apply.RefusedError
		if _, err := s.client.Commit(s.Context(), change); !errors.As(err, &refused) || refused.Reason != apply.ReasonExists {
			s.Errorf("got %v", err)
		}
		s.expect("metadata.annotations.owner", `"them"`)
	})
}

func TestLostReplies(t *testing.T) {
	underBoth(t, func(s *story) {
		seen := 0
		s.traffic.Add(faults.All(faults.Writes, func(faults.Request) bool { seen++; return seen%2 == 1 }), faults.DropReply())
		s.deploy(web{spec: "replicas: 2"}.String())
		s.edit("metadata: {labels: {app: edited}}")
		s.answer(apply.Force)
		s.deploy(web{tag: "2", spec: "strategy: {type: Recreate}"}.String())
		s.expect("spec.replicas", "2", "metadata.labels.app", `"web"`, "spec.strategy", `{"type":"Recreate"}`)

		s.request.Previous, s.request.Recreate = nil, true
		s.deploy(jobWith("1", ""))
		s.deploy(jobWith("2", ""))
		s.expect("spec.template.spec.containers[0].image", `"example.invalid/task:2"`)

		hook := s.object(`{apiVersion: v1, kind: Secret, metadata: {generateName: hook-}}`)
		for range 2 {
			_, err := s.client.Create(s.Context(), hook, s.request.Method)
			s.must(err)
		}
		if made, err := s.client.List(s.Context(), hook.GroupVersionKind(), s.namespace, ""); err != nil || len(made) != 2 {
			s.Errorf("%d hooks, %v", len(made), err)
		}
	})
}

func TestRecreate(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(jobWith("1", ""))
		first := s.live()
		if refused := s.refused(jobWith("2", ""), apply.ReasonImmutable); len(refused.Message) > 250 {
			s.Errorf("too long to read: %v", refused)
		}
		s.request.Recreate = true
		s.refused(jobWith("2", "backoffLimit: -1"), apply.ReasonInvalid)
		s.refused(strings.Replace(jobWith("1", ""), "name: task}", `name: task, labels: {a: "x: field is immutable"}}`, 1), apply.ReasonInvalid)
		if change := s.deploy(jobWith("2", "")); change.Action != apply.Recreate || len(change.Fields) == 0 || s.live().GetUID() == first.GetUID() {
			s.Errorf("%s with %v", change.Action, change.Fields)
		}
		s.must(s.client.Delete(s.Context(), first, apply.DeleteOptions{}))
		s.request.Local = true
		s.deploy(jobWith("3", ""))
		s.expect("spec.template.spec.containers[0].image", `"example.invalid/task:3"`)

		s.request.Previous, s.request.Local = nil, false
		s.deploy(serviceWith("ports: [{port: 80}]"))
		s.deploy(serviceWith("ports: [{port: 80}], clusterIP: None"))
		s.expect("spec.clusterIP", `"None"`)

		claim := `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
		s.request.Previous = nil
		s.deploy(claim)
		s.refused(strings.Replace(claim, "Once", "Many", 1), apply.ReasonImmutable)
	})
}

func TestTerminatingObjectIsNotApplied(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {a: one}"))
		s.edit("metadata: {finalizers: [example.test/hold]}")
		early, err := s.plan(configMapWith("data: {a: two}"))
		s.must(err)
		s.must(s.client.Delete(s.Context(), s.live(), apply.DeleteOptions{}))
		ctx, cancel := context.WithTimeout(s.Context(), 500*time.Millisecond)
		defer cancel()
		if _, err := s.client.Commit(ctx, early); err == nil {
			s.Error("a terminating object passed as applied")
		}
		change, err := s.plan(configMapWith("data: {a: one}"))
		if s.must(err); change.Action != apply.Create {
			s.Errorf("the action is %s", change.Action)
		}
		s.edit("metadata: {finalizers: null}")
		s.commit(change)
		s.expect("metadata.deletionTimestamp", "null", "data.a", `"one"`)
	})
}

func TestHelmsRightsSuffice(t *testing.T) {
	underBoth(t, func(s *story) {
		s.setUp(gadgetCRD(gadgetSchema))
		s.client = s.clientFor(s.traffic.Config(s.cluster.User(s, s.namespace, rbacv1.PolicyRule{
			APIGroups: []string{"*"}, Resources: []string{"deployments", "gadgets"}, Verbs: []string{"get", "create", "patch"},
		})), "")
		s.deploy(web{spec: "replicas: 2"}.String())
		s.deploy(web{tag: "2"}.String())
		s.request.Previous = nil
		s.deploy(gadgetWith("size: 1"))
		s.deploy(gadgetWith("size: 2"))
		s.deploy(gadgetWith("size: 3"))
		if got := s.traffic.Requests(faults.Path(http.MethodGet, "/openapi/v3/")); len(got) != 1 {
			s.Errorf("the schema was asked for by %v", got)
		}
		var refused *apply.RefusedError
		if err := s.client.Delete(s.Context(), s.live(), apply.DeleteOptions{DryRun: true}); !errors.As(err, &refused) || refused.Reason != apply.ReasonForbidden {
			s.Errorf("deleting: %v", err)
		}
		resource, err := s.client.Resolve(s.Context(), s.object(web{}.String()).GroupVersionKind())
		s.must(err)
		for verb, want := range map[string]bool{"patch": true, "delete": false} {
			if got, err := s.client.Allowed(s.Context(), verb, resource, s.namespace, "web"); err != nil || got != want {
				s.Errorf("%s is allowed: %v, %v", verb, got, err)
			}
		}
	})
}

func TestRefusedChangeCommitsOnceCured(t *testing.T) {
	underBoth(t, func(s *story) {
		change, err := s.plan(gadgetWith("size: 1"))
		if !errors.As(err, new(*apply.UnknownKindError)) {
			s.Fatalf("got %v", err)
		}
		s.setUp(gadgetCRD("properties: {size: {type: integer}}"))
		s.eventually(func() error { _, err := s.client.Commit(s.Context(), change); return err })
		s.expect("spec.size", "1")

		s.request.CRD = s.object(gadgetCRD(gadgetSchema))
		if change, err = s.plan(gadgetWith("size: 1, colour: red")); err == nil {
			s.Fatal("an unknown field was accepted")
		}
		s.setUp(gadgetCRD(gadgetSchema))
		s.eventually(func() error { _, err := s.client.Commit(s.Context(), change); return err })
		s.expect("spec.colour", `"red"`)
	})
}

func TestWriteIsOvertakenRepeatedly(t *testing.T) {
	underBoth(t, func(s *story) {
		s.deploy(configMapWith("data: {a: one}"))
		edits := 0
		s.traffic.Add(faults.All(faults.Path(http.MethodPatch, ""), faults.First(5)), faults.Before(func() {
			edits++
			s.edit(fmt.Sprintf("data: {edit%d: x}", edits))
		}))
		change, err := s.plan(configMapWith("data: {a: two}"))
		s.must(err)
		s.commit(change)
		if data := s.live().Object["data"].(map[string]any); data["a"] != "two" || len(data) != 1+edits || edits < 3 {
			s.Errorf("after %d edits: %v", edits, data)
		}
	})
}

func BenchmarkPlanUnchanged300(b *testing.B) {
	cluster := testcluster.Start(b, testcluster.Options{NoControllers: true})
	client, err := apply.New(cluster.Config(), apply.Options{})
	if err != nil {
		b.Fatal(err)
	}
	var objects objectList
	for i := range 300 {
		object := parseObject(b, []string{web{}.String(), configMapWith("data: {a: b}"), serviceWith("clusterIP: None, ports: [{port: 80}]")}[i%3])
		object.SetName(fmt.Sprint("object-", i))
		object.SetNamespace("default")
		objects = append(objects, object)
	}
	if _, err := client.Apply(b.Context(), objects, apply.ApplyOptions{Method: apply.ServerSide}); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		live, err := client.Read(b.Context(), objects, apply.ReadOptions{})
		if err != nil {
			b.Fatal(err)
		}
		for i, object := range objects {
			change, err := client.Plan(b.Context(), apply.Request{Desired: object, Previous: objectList{object}, Live: live[i]})
			if err != nil || change.Action != apply.Unchanged {
				b.Fatal(change, err)
			}
		}
	}
}
