package planner

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/apply"
)

const (
	ours   = "meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: ns"
	theirs = "meta.helm.sh/release-name: other, meta.helm.sh/release-namespace: ns"
	keep   = "helm.sh/resource-policy: keep"
)

func TestGate(t *testing.T) {
	prune, uninstall := gate{key: key, keepsRecords: true}, gate{key: key, uninstall: true}
	undo := gate{key: key, keepsRecords: true, created: map[types.UID]bool{"new": true}}
	wanting := gate{key: key, wanted: map[apply.Ref]bool{{Kind: "Secret", Namespace: "ns", Name: "a"}: true}}
	needing := gate{key: key, otherUse: func(candidate) string { return "it is now a hook" }}
	for _, c := range []struct {
		name     string
		gate     gate
		object   string // kind, name and annotations
		evidence candidate
		stays    string
	}{
		{"ours", prune, "Secret a " + ours, candidate{}, ""},
		{"unreadable", uninstall, "", candidate{unreadable: errors.New("timeout")}, "could not be read: timeout"},
		{"unmarked", uninstall, "Secret a", candidate{current: true}, "ownership metadata"},
		{"older than ownership metadata", prune, "Secret a", candidate{claimed: true}, ""},
		{"another release's", uninstall, "Secret a " + theirs, candidate{claimed: true}, "release ns/other"},
		{"kept on the live object", uninstall, "Secret a " + ours + ", " + keep, candidate{}, "policy is keep"},
		{"kept in a manifest", prune, "Secret a " + ours, candidate{stored: []*unstructured.Unstructured{object(t, "Secret a "+keep)}}, "policy is keep"},
		{"another policy", uninstall, "Secret a " + ours + ", helm.sh/resource-policy: delete", candidate{}, ""},
		{"still needed", needing, "Secret a " + ours, candidate{}, "now a hook"},
		{"the records' namespace", prune, "Namespace ns " + ours, candidate{}, "history"},
		{"the same, with the records", uninstall, "Namespace ns " + ours, candidate{}, ""},

		{"a claim that is dropped", prune, "PersistentVolumeClaim a " + ours, candidate{current: true}, ""},
		{"a claim of a failed attempt", prune, "PersistentVolumeClaim a " + ours, candidate{}, "holds data"},
		{"a claim on uninstall", uninstall, "PersistentVolumeClaim a " + ours, candidate{current: true}, ""},
		{"a claim with any policy", uninstall, "PersistentVolumeClaim a " + ours + ", helm.sh/resource-policy: retain", candidate{current: true}, "resource policy"},

		{"an undo of what it created", undo, "PersistentVolumeClaim new " + ours, candidate{}, ""},
		{"an undo of what was there", undo, "ConfigMap old " + ours, candidate{current: true}, "existed before"},

		{"a hook's last run", undo, "Pod a", candidate{hook: true, claimed: true, replaced: true}, ""},
		{"a stranger of a hook's name", prune, "Secret a", candidate{hook: true, explicit: true}, "ownership metadata"},
		{"a hook that is kept", prune, "Secret a " + keep, candidate{hook: true, claimed: true, replaced: true}, "policy is keep"},
		{"the same, if the chart asks", prune, "Secret a " + keep, candidate{hook: true, claimed: true, explicit: true}, ""},
		{"a hook in the manifest too", wanting, "Secret a " + ours, candidate{hook: true, explicit: true}, "both a hook and an object"},
		{"a hook's earlier claim", prune, "PersistentVolumeClaim a", candidate{hook: true, claimed: true, explicit: true, replaced: true}, "holds data"},
		{"a hook's new claim", prune, "PersistentVolumeClaim a", candidate{hook: true, claimed: true, explicit: true, justCreated: true}, ""},

		{"recreating", undo, "Service a " + ours, candidate{claimed: true, replaced: true}, ""},
		{"recreating what is kept", prune, "Service a " + ours + ", " + keep, candidate{claimed: true, replaced: true}, "policy is keep"},
		{"recreating a namespace", prune, "Namespace other " + ours, candidate{claimed: true, replaced: true}, "its contents"},
	} {
		if c.object != "" {
			c.evidence.live = object(t, c.object)
			c.evidence.ref = apply.RefOf(c.evidence.live)
		}
		if got := c.gate.reasonToKeep(c.evidence); !strings.Contains(got, c.stays) || (got == "") != (c.stays == "") {
			t.Errorf("%s: got %q, want %q", c.name, got, c.stays)
		}
	}
}

func TestContents(t *testing.T) {
	// "a<b" is an object a that is owned by b. Names are UIDs too.
	parse := func(text string) *unstructured.Unstructured {
		text, owners, _ := strings.Cut(text, "<")
		u := object(t, text)
		var refs []any
		for owner := range strings.FieldsSeq(owners) {
			refs = append(refs, map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": owner})
		}
		u.Object["metadata"].(map[string]any)["ownerReferences"] = refs
		return u
	}
	outside := map[string]*unstructured.Unstructured{"stranger": parse("ConfigMap stranger"), "middle": parse("ConfigMap middle<dropped"), "dropped": parse("ConfigMap dropped")}
	for objects, want := range map[string]string{
		"ConfigMap dropped; Service web; Endpoints web":               "",
		"ServiceAccount default; ConfigMap kube-root-ca.crt; Event e": "",
		"ConfigMap dropped; Pod a<b; ConfigMap b<dropped":             "",
		"Pod a<middle":                                  "",
		"Pod a<long-gone":                               "",
		"Secret hook helm.sh/hook: test":                "",
		"Pod a<dropped stranger":                        "a",
		"Pod a<unreadable":                              "a",
		"ConfigMap a<b; ConfigMap b<a":                  "a",
		"Endpoints other":                               "other",
		"PersistentVolumeClaim data":                    "data",
		"Secret other helm.sh/hook: test":               "other",
		"PersistentVolumeClaim hook helm.sh/hook: test": "hook",
		"Secret sh.helm.release.v1.other.v1":            "sh.helm.release.v1.other.v1",
	} {
		var listed []*unstructured.Unstructured
		for text := range strings.SplitSeq(objects, "; ") {
			listed = append(listed, parse(text))
		}
		c := contents{key: key, isOwnHook: func(ref apply.Ref) bool { return ref.Name == "hook" },
			deleted: map[apply.Ref]bool{{Kind: "ConfigMap", Namespace: "ns", Name: "dropped"}: true, {Kind: "Service", Namespace: "ns", Name: "web"}: true},
			get: func(_ schema.GroupVersionKind, _, name string) (*unstructured.Unstructured, error) {
				if name == "unreadable" {
					return nil, errors.New("forbidden")
				}
				return outside[name], nil
			}}
		if got := apply.RefOf(c.firstThatStays(listed)).Name; got != want {
			t.Errorf("%s: %q stays, want %q", objects, got, want)
		}
	}
}
