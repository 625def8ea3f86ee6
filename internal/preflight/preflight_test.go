package preflight

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/order"
)

var groups = map[string]string{"Deployment": "apps", "DaemonSet": "apps", "Ingress": "networking.k8s.io", "Gadget": "x.test", "RuntimeClass": "node.k8s.io",
	"Role": "rbac.authorization.k8s.io", "RoleBinding": "rbac.authorization.k8s.io", "CustomResourceDefinition": "apiextensions.k8s.io",
	"ValidatingWebhookConfiguration": "admissionregistration.k8s.io"}

// parse reads lines of "+Kind name {YAML} ! Reason message", in the namespace ns.
// "+" creates, "*" updates, "~" updates metadata and "-" deletes.
func parse(t *testing.T, text string) []Change {
	var changes []Change
	for line := range strings.SplitSeq(text, "; ") {
		object, refusal, _ := strings.Cut(line, " ! ")
		parts := strings.SplitN(object[1:]+" ", " ", 3)
		tree := map[string]any{"kind": parts[0]}
		if err := yaml.Unmarshal([]byte(strings.TrimSpace(parts[2])), &tree); err != nil {
			t.Fatal(err)
		}
		if tree == nil {
			tree = map[string]any{}
		}
		c := Change{Change: order.Change{Ref: order.Ref{Group: groups[parts[0]], Kind: parts[0], Namespace: "ns", Name: parts[1]}, MetadataOnly: line[0] == '~'}}
		if line[0] != '-' {
			c.Desired = tree
		}
		if line[0] != '+' {
			c.Live = tree
		}
		if c.Kind == "Namespace" {
			c.Namespace = ""
		}
		c.Reason, c.Message, _ = strings.Cut(refusal, " ")
		changes = append(changes, c)
	}
	return changes
}

func TestDecide(t *testing.T) {
	const (
		crd     = "*CustomResourceDefinition crd {spec: {group: x.test, names: {kind: Gadget}}}"
		port    = " {spec: {ports: [{nodePort: 30000}]}}"
		denied  = `+Deployment web ! Forbidden User "ann" cannot create`
		binding = "+RoleBinding b {subjects: [{kind: User, name: %s}]}; "
	)
	for _, c := range []struct {
		name, changes string
		hooks         bool
		want          string // the names that are final, or that are written next
	}{
		{"nothing is refused", "+ConfigMap a; *Deployment web; -Secret old", false, "next a web"},

		{"a built-in schema", "+Namespace ns; *ConfigMap a; *Service s ! Invalid", true, "final s"},
		{"a conflict", "*ConfigMap a; *Deployment web ! Owned", true, "final web"},
		{"an immutable field", "*ConfigMap a; *Deployment web ! Immutable", false, "final web"},
		{"an immutable field after hooks", "*Deployment web ! Immutable", true, "next"},

		{"a CRD that changes", crd + "; *Deployment web; *Gadget g ! UnknownField", false, "next crd"},
		{"a CRD that stays", "*ConfigMap a; *Gadget g ! UnknownField", false, "final g"},
		{"a kind that a hook may bring", "+Gadget g ! UnknownKind", true, "next"},
		{"a new namespace", "+Namespace ns; +ConfigMap a ! NamespaceMissing", false, "next ns"},
		{"another namespace", "+Namespace other; +ConfigMap a ! NamespaceMissing", false, "final a"},
		{"a class that is missing", "+ConfigMap a; +Pod p ! NotFound", false, "final p"},
		{"a class that is created", "+Pod p ! NotFound; +RuntimeClass sandbox", false, "next sandbox"},
		{"a binding to the user", fmt.Sprintf(binding, "ann") + denied, false, "next b"},
		{"a binding to another", fmt.Sprintf(binding, "bob") + denied, false, "final web"},
		{"a quota that changes", "*ResourceQuota q; +Secret s ! Quota", false, "next q"},
		{"a quota that stays", "*ConfigMap a; +Service s ! Quota; -Service old", false, "final s"},
		{"Pod Security", "*ConfigMap a; +Pod p ! Policy violates PodSecurity", false, "final p"},
		{"Pod Security that changes", "~Namespace ns; +Pod p ! Policy violates PodSecurity", false, "next ns"},
		{"a port that is freed", "+Service new" + port + " ! Allocated; *Deployment web; -Service old" + port + "; -Service other", false, "next old"},
		{"a port that others hold", "+Service new" + port + " ! Allocated; -Service other", false, "final new"},

		{"a webhook, with nothing before", "*Deployment aside; *Deployment web ! Webhook; +Ingress i", false, "final web"},
		{"a webhook, after hooks", "*Deployment web ! Webhook", true, "next"},
		{"a policy, before workloads change", "*ConfigMap a; *DaemonSet d; *Deployment aside; *Deployment web ! Policy", false, "next a"},
		{"a policy, in Helm's place", "*DaemonSet d; *Deployment aside; *Deployment web ! Policy; +Ingress i", false, "next d"},
		{"a webhook that wants a sibling", "+Gadget parent; +Gadget child ! Webhook", false, "next parent"},
		{"a read that fails", "*Deployment operator; *Gadget g ! WebhookUnreachable", false, "next operator"},
		{"a binding waits for its role", "+Secret s; +Role r ! Webhook; +RoleBinding b {roleRef: {kind: Role, name: r}}", false, "next s"},
		{"a host that is freed", "+Ingress new ! Webhook the host is in ns/old; -Ingress old", false, "next old"},
		{"data is never deleted early", "+Gadget new ! Webhook the host is in ns/old; -Gadget old", false, "final new"},
		{"the set changes the webhook", `*ConfigMap a ! Webhook webhook "gate" denied; *ValidatingWebhookConfiguration w {webhooks: [{name: gate}]}`, false, "next w"},
		{"the set runs the webhook", "*ConfigMap a ! WebhookUnreachable https://gate.ns.svc:443; *Deployment gate", false, "next gate"},
		{"someone else runs the webhook", "*ConfigMap a ! WebhookUnreachable https://gate.other.svc:443; *Deployment web", false, "final a"},
		{"two wait for each other", "+ConfigMap a ! Webhook needs web; +Deployment web ! Webhook; +Ingress i", false, "final a web"},
	} {
		changes := parse(t, c.changes)
		d := Decide(changes, c.hooks)
		got, indexes := "next", d.Next
		if len(d.Final) > 0 {
			got, indexes = "final", d.Final
		}
		for _, i := range indexes {
			got += " " + changes[i].Name
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPatience(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"*ConfigMap a; *Service s ! Invalid":              0,
		"*Ingress i; +Secret s ! Quota":                   0,
		"*ResourceQuota q; +Secret s ! Quota":             controllerDelay,
		"*ConfigMap a; *Deployment web ! Policy":          CacheDelay,
		"*ConfigMap a; +Gadget g ! WebhookUnreachable":    controllerDelay,
		"*Deployment web; +Gadget g ! WebhookUnreachable": time.Hour,
	} {
		changes := parse(t, text)
		if got := Patience(changes[1], changes[:1], false, time.Hour); got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}
