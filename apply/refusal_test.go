package apply_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func podWith(spec, container string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {containers: [{name: c, image: c, ` + container + `}], ` + spec + `}}`
}

func (s *story) eventuallyRefused(text string, reason apply.Reason) apply.RefusedError {
	s.Helper()
	var refused *apply.RefusedError
	s.eventually(func() error {
		if _, err := s.plan(text); !errors.As(err, &refused) || refused.Reason != reason {
			return fmt.Errorf("want a refusal for %s, got %s", reason, asJSON(err))
		}
		return nil
	})
	return *refused
}

// review registers a webhook for the story's Secrets.
func (s *story) review(review func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse) *testcluster.Webhook {
	webhook := s.cluster.Webhook(s, testcluster.WebhookOptions{Review: review})
	s.setUp(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NS},
  webhooks: [{name: review.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}},
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}]}]}`,
		webhook.URL, strings.ReplaceAll(fmt.Sprintf("%q", base64.StdEncoding.EncodeToString(webhook.CABundle)), "NS", `\x4eS`)))
	return webhook
}

func TestReasons(t *testing.T) {
	underBoth(t, func(s *story) {
		s.refused(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: NS-absent}}`, apply.ReasonNamespaceMissing)
		s.refused(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a/b}}`, apply.ReasonInvalid)
		s.refused(`{apiVersion: v1, kind: ConfigMap, metadata: {name: Capital}}`, apply.ReasonInvalid)
		change, err := s.plan(`{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: a}}`)
		if change == nil || !errors.As(err, new(*apply.UnknownKindError)) || errors.As(err, new(*apply.RefusedError)) {
			s.Fatalf("want only an unknown kind, with a change, got %#v", err)
		}
		s.refused(podWith("serviceAccountName: absent", ""), apply.ReasonNotFound)
		s.refused(podWith("priorityClassName: absent", ""), apply.ReasonNotFound)

		s.deploy(serviceWith("type: NodePort, ports: [{port: 80}]"))
		port := s.live().Object["spec"].(map[string]any)["ports"].([]any)[0].(map[string]any)["nodePort"]
		rival, err := s.plan(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: rival}, spec: {type: NodePort, ports: [{port: 80, nodePort: %v}]}}`, port))
		if err == nil { // some servers do not look at ports in a dry run
			_, err = s.client.Commit(s.Context(), rival)
		}
		if refused := new(*apply.RefusedError); !errors.As(err, refused) || (*refused).Reason != apply.ReasonAllocated {
			s.Errorf("a port in use: %#v", err)
		}

		s.setUp(`{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {cpu: 1}}]}}`,
			`{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {secrets: 0}}}`)
		s.eventuallyRefused(podWith("", "resources: {limits: {cpu: 2}}"), apply.ReasonQuota)
		s.eventuallyRefused(secretWith(""), apply.ReasonQuota)

		s.setUp(`{apiVersion: v1, kind: Namespace, metadata: {name: NS, labels: {pod-security.kubernetes.io/enforce: restricted}}}`,
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NS}, spec: {validations: [{expression: "false"}],
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}},
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}]}}}`,
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NS}, spec: {policyName: NS, validationActions: [Deny]}}`)
		s.eventuallyRefused(podWith("", ""), apply.ReasonPolicy)
		s.eventuallyRefused(jobWith("1", ""), apply.ReasonPolicy)

		s.client = s.clientFor(s.cluster.User(s, s.namespace,
			rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"roles", "rolebindings"}, Verbs: []string{"get", "create", "patch"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}), "")
		s.refused(configMapWith(""), apply.ReasonForbidden)
		s.refused(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: more}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`, apply.ReasonEscalation)
		s.refused(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: more}, roleRef: {kind: Role, name: absent}}`, apply.ReasonNotFound)
	})
}

func TestSecretValuesAppearNowhere(t *testing.T) {
	t.Parallel()
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide, apply.LastApplied} {
		t.Run(string(method), func(t *testing.T) {
			s := newStory(t, method)
			check := func(shown any) {
				t.Helper()
				text := fmt.Sprintf("%v %#v %s", shown, shown, asJSON(shown))
				if err, ok := shown.(error); ok {
					text += asJSON(errors.Unwrap(err))
				}
				if containsOneOf(text, "hunter", "aHVudGVy", "918273", "9.18273") {
					t.Errorf("a value shows in %s", text)
				}
			}
			faulty := func() {
				for _, rest := range []string{
					"stringData: {pin: 918273645}", "data: {pin: 918273}", "stringData: {a: {nested: hunter4}}", "stringData: hunter4",
					"data: {a: hunter4!}", "stringData: {a: hunter4}, unknown: true", "stringdata: {a: hunter4}", "stringData: {a/b: hunter4}", "stringData: [hunter4]",
					"type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter4}",
				} {
					change, err := s.plan(secretWith(rest))
					stray := method == apply.ClientSide && containsOneOf(rest, "unknown", "stringdata")
					if !errors.As(err, new(*apply.RefusedError)) && !stray {
						t.Errorf("%s: got %v", rest, err)
					}
					check(err)
					check(change.Masked())
				}
			}
			faulty()
			check(s.deploy(secretWith("stringData: {same: hunter1}, data: {key: aHVudGVyMg==}")).Masked())
			faulty()

			s.edit("data: {key: aHVudGVyMw==}")
			s.answer(apply.Fail)
			change, err := s.plan(secretWith("stringData: {same: hunter1}, data: {key: aHVudGVyNQ==}"))
			check(err)
			masked := change.Masked()
			check(masked)
			before, after := masked.Live.Object["data"].(map[string]any), masked.Result.Object["data"].(map[string]any)
			if len(masked.Conflicts) != 1 || masked.Fields[0].Path.String() != "data.key" || before["key"] == after["key"] || before["same"] != after["same"] {
				t.Errorf("the changed key does not show in %s", asJSON(masked))
			}
			if _, err := s.client.Commit(t.Context(), masked); err == nil || !strings.Contains(asJSON(change), "aHVudGVyNQ==") {
				t.Error("masking must give a copy, which cannot be committed")
			}

			s.answer(apply.Force)
			webhook := s.review(func(r *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
				echo := fmt.Sprintf("hunter1 %s %q", r.Object.Raw, r.OldObject.Raw)
				return &admissionv1.AdmissionResponse{
					Allowed: !strings.Contains(string(r.Object.Raw), "deny"), Result: &metav1.Status{Message: echo}, Warnings: []string{"weak: hunter1"},
				}
			})
			check(new(s.eventuallyRefused(secretWith(`stringData: {deny: "hunter\"6\n<"}`), apply.ReasonWebhook)))
			if change, err = s.plan(secretWith("stringData: {a: hunter7}")); err != nil || len(change.Warnings) != 1 {
				t.Fatalf("want a warning, got %v", err)
			}
			check(change.Warnings)
			if method == apply.ServerSide {
				webhook.SetReady(false)
				s.refused(secretWith("stringData: {a: hunter7}"), apply.ReasonWebhookUnreachable)
			}
		})
	}
}
