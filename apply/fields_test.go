package apply_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func TestRenumberedPort(t *testing.T) {
	underBoth(t, func(s *story) {
		port := func(number int) string {
			return serviceWith(fmt.Sprintf("ports: [{name: http, port: %d, targetPort: 1}]", number))
		}
		s.deploy(port(80))
		s.edit("spec: {ports: [{name: http, port: 8000, targetPort: 1}]}")
		s.answer(apply.Fail)
		if got := s.conflicts(port(8080)); len(got) != 1 || got[0].Owner.Manager != "editor" {
			s.Errorf("conflicts: %v", got)
		}
		s.answer(apply.Yield)
		s.deploy(port(8080))
		s.expect("spec.ports[0].port", "8000", "spec.ports[1]", "null")
		s.answer(apply.Force)
		s.deploy(port(8080))
		s.expect("spec.ports[0].port", "8080", "spec.ports[1]", "null")
	})
}

func TestEmptiedMapAndList(t *testing.T) {
	underBoth(t, func(s *story) {
		s.setUp(gadgetCRD(strings.Replace(gadgetSchema, "{size:", `{plain: {type: object, properties: {a: {type: string}}},
  defaulted: {type: object, properties: {a: {type: string, default: usual}}}, size:`, 1)))
		s.deploy(gadgetWith("size: 1, plain: {a: b}, defaulted: {a: b}, parts: [{name: a}]"))
		change, err := s.plan(gadgetWith("size: 2, plain: {}, defaulted: {}, parts: []"))
		s.must(err)
		s.commit(change)
		s.expect("spec", `{"defaulted":{"a":"usual"},"parts":[],"plain":{},"size":2}`, "metadata.generation", "2")
		s.unchangedUnasked(gadgetWith("size: 2, plain: {}, defaulted: {}, parts: []"))
		s.deploy(gadgetWith("size: 3, parts: []"))
		s.expect("spec.plain", "null", "spec.size", "3")
	})
}

func TestStrayFieldsAreWarningsClientSide(t *testing.T) {
	s := newStory(t, apply.ClientSide)
	for _, tag := range []string{"1", "2"} {
		text := web{tag: tag, container: "securityContext: {fsGroup: 1}, env: [{$patch: replace}, {name: A, $patch: replace}, {name: B, $patch: delete}]"}.String()
		change, err := s.plan(text)
		s.must(err)
		if got := fmt.Sprint(change.Warnings); !strings.Contains(got, "fsGroup") || !strings.Contains(got, "$patch") {
			t.Errorf("warnings: %s", got)
		}
		s.commit(change)
		s.expect(webContainer+".env", `[{"name":"A"}]`)
		if change, err = s.plan(text); err != nil || change.Action != apply.Unchanged {
			t.Errorf("the same again: %v, %v", change.Fields, err)
		}
	}
}

func TestFieldOfAComingCRDIsNotDropped(t *testing.T) {
	s := newStory(t, apply.ClientSide)
	s.setUp(gadgetCRD("properties: {size: {type: integer}}"))
	s.deploy(gadgetWith("size: 1"))
	changes, err := s.client.Apply(t.Context(), objectList{s.object(gadgetCRD(gadgetSchema)), s.object(gadgetWith("size: 1, colour: red, stray: 1"))},
		apply.ApplyOptions{Method: apply.ClientSide})
	s.must(err)
	s.expect("spec", `{"colour":"red","size":1}`)
	if got := fmt.Sprint(changes[1].Warnings); !strings.Contains(got, "spec.stray") {
		t.Errorf("warnings: %s", got)
	}
}

func TestWebhookThatRewritesEveryWrite(t *testing.T) {
	underBoth(t, func(s *story) {
		var writes atomic.Int32
		webhook := s.cluster.Webhook(s, testcluster.WebhookOptions{Review: func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
			return &admissionv1.AdmissionResponse{Allowed: true, Patch: fmt.Appendf(nil, `[{"op":"add","path":"/data/image","value":"mirrored"},
  {"op":"add","path":"/data/stamp","value":"%[1]d"}, {"op":"add","path":"/data/named","value":"%[1]d"}]`, writes.Add(1))}
		}})
		s.setUp(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: NS},
  webhooks: [{name: stamp.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}},
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]}]}`,
			webhook.URL, strings.ReplaceAll(fmt.Sprintf("%q", base64.StdEncoding.EncodeToString(webhook.CABundle)), "NS", `\x4eS`)))
		text := func(value string) string {
			return configMapWith("data: {image: web, named: never, own: " + value + "}")
		}
		s.eventually(func() error {
			if change, err := s.plan(text("a")); err != nil || !strings.Contains(asJSON(change.Result), "mirrored") {
				return errors.Join(err, errors.New("the webhook is not called"))
			}
			return nil
		})
		for i, step := range []struct {
			value string
			want  apply.Action
		}{{"a", apply.Create}, {"a", apply.Unchanged}, {"b", apply.Update}, {"b", apply.Unchanged}} {
			change, err := s.plan(text(step.value))
			if s.must(err); change.Action != step.want {
				s.Errorf("step %d is %s: %v", i, change.Action, change.Fields)
			}
			s.commit(change)
		}
	})
}
