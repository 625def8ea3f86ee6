package testcluster

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

func TestMain(m *testing.M) { Main(m) }

func eventually(t *testing.T, c *Cluster, want string, get func() (string, error)) {
	t.Helper()
	err := c.await(func() error {
		if got := fmt.Sprint(get()); !strings.Contains(got, want) {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestControllersMakePods(t *testing.T) {
	t.Parallel()
	c := Shared(t)
	ns := c.Namespace(t)
	if _, err := c.Kubectl(t, "", "-n", ns, "create", "deployment", "web", "--image=web"); err != nil {
		t.Fatal(err)
	}
	eventually(t, c, "pod/web-", func() (string, error) { return c.Kubectl(t, "", "-n", ns, "get", "pods", "-o", "name") })
}

func TestVersionIsTheChosenOne(t *testing.T) {
	t.Parallel()
	var info struct{ GitVersion string }
	if err := Shared(t).call(http.MethodGet, "/version", nil, &info); err != nil || !strings.HasPrefix(info.GitVersion, "v"+testtools.Kubernetes()) {
		t.Errorf("version %q, error %v; want %s", info.GitVersion, err, testtools.Kubernetes())
	}
}

func TestUserHasOnlyItsRules(t *testing.T) {
	t.Parallel()
	c := Shared(t)
	ns := c.Namespace(t)
	token := "--token=" + c.User(t, ns, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}}).BearerToken
	if _, err := c.Kubectl(t, "", token, "-n", ns, "get", "configmaps"); err != nil {
		t.Error(err)
	}
	if _, err := c.Kubectl(t, "", token, "-n", ns, "get", "secrets"); !strings.Contains(fmt.Sprint(err), "forbidden") {
		t.Errorf("listing secrets gave %v, want a refusal", err)
	}
}

func TestHelmReachesTheCluster(t *testing.T) {
	t.Parallel()
	c := Shared(t)
	for name, helm := range map[string]func(testing.TB, ...string) (string, error){"3": c.Helm3, "4": c.Helm4} {
		if out, err := helm(t, "list", "-n", c.Namespace(t), "-o", "json"); err != nil || strings.TrimSpace(out) != "[]" {
			t.Errorf("Helm %s listed %q, error %v", name, out, err)
		}
	}
}

func TestWebhook(t *testing.T) {
	t.Parallel()
	c := Shared(t)
	for _, by := range []string{"url", "service"} {
		t.Run(by, func(t *testing.T) {
			ns := c.Namespace(t)
			hook := c.Webhook(t, WebhookOptions{Namespace: ns, Service: "hook", Review: func(r *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
				return &admissionv1.AdmissionResponse{Result: &metav1.Status{Message: "refused in " + r.Namespace}}
			}})
			target := map[string]any{"url": hook.URL, "service": tree{"namespace": ns, "name": "hook"}}[by]
			c.create(t, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", ns, tree{"webhooks": []tree{{
				"name": "hook.example.com", "sideEffects": "None", "admissionReviewVersions": []string{"v1"}, "timeoutSeconds": 30,
				"clientConfig":   tree{by: target, "caBundle": base64.StdEncoding.EncodeToString(hook.CABundle)},
				"objectSelector": tree{"matchLabels": tree{"hook": ns}},
				"rules":          []tree{{"operations": []string{"CREATE"}, "apiGroups": []string{""}, "apiVersions": []string{"v1"}, "resources": []string{"configmaps"}}},
			}}})
			create := func() (string, error) {
				return "", c.call(http.MethodPost, "/api/v1/namespaces/"+ns+"/configmaps?dryRun=All", tree{"metadata": tree{"name": "x", "labels": tree{"hook": ns}}}, nil)
			}
			eventually(t, c, "refused in "+ns, create)
			hook.SetReady(false)
			eventually(t, c, "failed calling webhook", create)
		})
	}
}

func TestProxyKnowsOnlyWebhooks(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	reply := httptest.NewRecorder()
	new(Cluster).tunnel(reply, httptest.NewRequest(http.MethodConnect, other.Listener.Addr().String(), nil))
	if reply.Code != http.StatusBadGateway {
		t.Errorf("status %d, want a refusal", reply.Code)
	}
}
