package order

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/graph"
)

// change reads "group/Kind name {more YAML}", in the namespace ns. A "~" before
// it marks an update of metadata.
func change(t *testing.T, text string) Change {
	text, metadataOnly := strings.CutPrefix(text, "~")
	parts := strings.SplitN(text+" ", " ", 3)
	group, kind, _ := strings.Cut(parts[0], "/")
	c := Change{Ref: Ref{group, kind, "ns", parts[1]}, Desired: map[string]any{}, MetadataOnly: metadataOnly}
	if strings.HasPrefix(kind, "Cluster") || strings.HasSuffix(kind, "Class") || kind == "Namespace" {
		c.Namespace = ""
	}
	if err := yaml.Unmarshal([]byte(parts[2]), &c.Desired); err != nil {
		t.Fatal(err)
	}
	return c
}

func waves(t *testing.T, add func(*graph.Graph[string], []Change, graph.Node, AddFunc) graph.Node, texts []string) string {
	var changes []Change
	for _, text := range texts {
		changes = append(changes, change(t, text))
	}
	var g graph.Graph[string]
	add(&g, changes, g.Join(), func(i int, after graph.Node) graph.Node { return g.Add(changes[i].Name, after) })
	if _, err := g.Sorted(); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(g.Waves())
}

const (
	rbac    = "rbac.authorization.k8s.io/"
	webhook = "admissionregistration.k8s.io/ValidatingWebhookConfiguration webhook {webhooks: [{rules: [{apiGroups: [%s]}]}]}"
)

func TestOrderOfWrites(t *testing.T) {
	binding := rbac + "RoleBinding binding {roleRef: {kind: ClusterRole, name: role}}"
	dependents := []string{"networking.k8s.io/Ingress ingress", "autoscaling/HorizontalPodAutoscaler hpa", "x.test/Gadget gadget"}
	for want, texts := range map[string][]string{
		"[[account config service] [db web] [ingress hpa gadget]]": append([]string{
			"/ServiceAccount account", "/ConfigMap config", "/Service service", "apps/StatefulSet db", "apps/Deployment web"}, dependents...),
		"[[ns other] [quota] [config]]":       {"/Namespace ns", "/Namespace other", "/ResourceQuota quota", "/ConfigMap config"},
		"[[role unbound] [binding] [web]]":    {rbac + "ClusterRole role", rbac + "Role unbound", binding, "apps/Deployment web"},
		"[[role binding]]":                    {"~" + rbac + "ClusterRole role", binding},
		"[[class config] [claim]]":            {"storage.k8s.io/StorageClass class", "/PersistentVolumeClaim claim", "/ConfigMap config"},
		"[[sandbox] [pod]]":                   {"/Pod pod", "node.k8s.io/RuntimeClass sandbox"},
		"[[account plain] [token]]":           {"/ServiceAccount account", "/Secret plain", "/Secret token {metadata: {annotations: {kubernetes.io/service-account.name: account}}}"},
		"[[ingress hpa gadget] [webhook]]":    append(dependents[:3:3], fmt.Sprintf(webhook, "networking.k8s.io")),
		"[[ingress hpa] [webhook] [gadget]]":  append(dependents[:3:3], fmt.Sprintf(webhook, "'*'")),
		"[[ingress hpa gadget webhook]]":      append(dependents[:3:3], fmt.Sprintf(webhook, "apps")),
		"[[ingress hpa gadget] [own-policy]]": append(dependents[:3:3], "admissionregistration.k8s.io/ValidatingAdmissionPolicyBinding own-policy"),
	} {
		if got := waves(t, AddWrites, texts); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOrderOfDeletions(t *testing.T) {
	got := waves(t, AddDeletions, []string{"/Namespace ns", "/ConfigMap config", "apiextensions.k8s.io/CustomResourceDefinition crd",
		"apps/Deployment web", "apiregistration.k8s.io/APIService api", fmt.Sprintf(webhook, "apps"), "x.test/Gadget gadget"})
	if want := "[[webhook] [gadget] [web api] [config crd] [ns]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
