package action

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// remedy is the part of the work that may end a refusal.
type remedy struct {
	reason string
	// by are the steps that must run first. Hooks and time need none.
	by []*step
}

// cure returns what in this work may end a refusal, or nil if nothing can. The
// preflight must never block a change that would go through, so a refusal stops
// the work only when this finds nothing.
func (w *work) cure(s *step, refusal error) *remedy {
	reason, text := reasonOf(refusal), refusal.Error()
	if reason == "" {
		return nil
	}
	var by []*step
	for _, other := range w.mayCure(reason) {
		if other != s && other.writes() && w.cures(other, s, reason, text) {
			by = append(by, other)
		}
	}
	switch {
	case len(by) > 0:
		return &remedy{reason: fmt.Sprintf("it needs the %s of %s first", strings.ToLower(string(by[0].change.Action)), by[0].ref), by: by}
	case reason == apply.ReasonWebhookUnreachable && slices.ContainsFunc(w.steps, func(other *step) bool { return servesWebhook(other, text) }) &&
		slices.ContainsFunc(w.steps, func(other *step) bool { return other != s && other.writes() }):
		return &remedy{reason: "a webhook of this release does not answer yet", by: slices.DeleteFunc(w.writing(), func(other *step) bool { return !isWorkload(other.ref) })}
	case w.hooksAhead && hooksMayCure(s, reason):
		return &remedy{reason: "the hooks before it may change the answer"}
	}
	return nil
}

// mayCure returns the steps worth asking about a refusal. The refusals that
// a whole release can meet at once have few, which keeps the search linear.
func (w *work) mayCure(reason apply.Reason) []*step {
	switch reason {
	case apply.ReasonNamespaceMissing, apply.ReasonUnknownKind, apply.ReasonInvalid, apply.ReasonUnknownField, apply.ReasonImmutable:
		return w.foundations()
	}
	return slices.Concat(w.writing(), w.deletions)
}

// findFoundations returns the steps that others depend on wholesale: namespaces,
// APIs and the bindings of policies.
func (w *work) findFoundations() []*step {
	return slices.DeleteFunc(slices.Concat(w.sharedSteps(), w.steps), func(s *step) bool {
		return s.ref.GroupKind() != namespaceKind && s.ref.GroupKind() != crdKind && s.ref.Kind != "APIService" && s.ref.Kind != "ValidatingAdmissionPolicyBinding"
	})
}

// hooksMayCure covers hooks that recreate a StatefulSet, grant rights, or
// install and upgrade CRDs.
func hooksMayCure(s *step, reason apply.Reason) bool {
	switch reason {
	case apply.ReasonInvalid, apply.ReasonUnknownField, apply.ReasonUnknownKind:
		return isCustom(s.ref.Group)
	case apply.ReasonWebhook:
		return false
	}
	return true
}

// cures reports whether writing or deleting other may end a refusal of s.
func (w *work) cures(other, s *step, reason apply.Reason, text string) bool {
	kind, action := other.ref.Kind, other.change.Action
	isHome := other.ref.GroupKind() == namespaceKind && other.ref.Name == s.ref.Namespace && action != apply.Delete
	sibling := other.ref.GroupKind() == s.ref.GroupKind() && action != apply.Create
	defines := action != apply.Delete && kind == crdKind.Kind && definedKind(other.desired) == s.ref.GroupKind()
	mutates := action != apply.Delete && strings.HasPrefix(kind, "MutatingAdmissionPolicy")
	switch reason {
	case apply.ReasonNamespaceMissing:
		return isHome
	case apply.ReasonUnknownKind:
		return defines && definesVersion(other.desired, s.from.GroupVersionKind()) ||
			kind == "APIService" && action != apply.Delete && nested.Text(other.desired.Object, "spec", "group") == s.ref.Group
	case apply.ReasonInvalid, apply.ReasonUnknownField, apply.ReasonImmutable:
		return defines
	case apply.ReasonNotFound:
		return isHome || action == apply.Create && mentions(text, other.ref.Name) && (isReferable(kind) || isCustom(other.ref.Group))
	case apply.ReasonForbidden:
		return isRBAC(other.ref) && action != apply.Delete && w.grantsTo(text)
	case apply.ReasonEscalation:
		return isRBAC(other.ref) && action != apply.Delete && (w.grantsTo(text) || nested.Text(s.desired.Object, "roleRef", "name") == other.ref.Name && kind == nested.Text(s.desired.Object, "roleRef", "kind") && other.refusal == nil)
	case apply.ReasonQuota:
		return other.ref.Namespace == s.ref.Namespace && (kind == "ResourceQuota" && action != apply.Create || kind == "LimitRange" ||
			sibling && action != apply.Delete && kind == "Service" && strings.Contains(text, "services."))
	case apply.ReasonPolicy:
		return isHome || mutates || w.isParameter(other, text) ||
			strings.HasPrefix(kind, "ValidatingAdmissionPolicy") && action != apply.Create && mentions(text, other.ref.Name) ||
			kind == "StorageClass" && s.ref.Kind == "PersistentVolumeClaim" || sibling && kind == "PriorityClass" && mentions(text, other.ref.Name)
	case apply.ReasonWebhook:
		// Webhooks name the object that is missing, or that holds a host or path.
		named := other.ref.Name != s.ref.Name && mentions(text, other.ref.Name)
		return strings.HasSuffix(kind, "WebhookConfiguration") && servesWebhook(other, text) || named && (sibling || action == apply.Create)
	case apply.ReasonWebhookUnreachable:
		return servesWebhook(other, text) || defines
	case apply.ReasonAllocated:
		return sibling && holdsAddressOf(other, s)
	}
	return false
}

// isParameter reports whether a step's object may be a parameter of the admission
// policy whose denial is text. Only the release's own bindings are known.
func (w *work) isParameter(s *step, text string) bool {
	if s.ref.Kind != "ConfigMap" && !isCustom(s.ref.Group) {
		return false
	}
	return slices.ContainsFunc(w.foundations(), func(binding *step) bool {
		reference, _, _ := unstructured.NestedMap(binding.desired.Object, "spec", "paramRef")
		return mentions(text, binding.ref.Name) && (reference["name"] == s.ref.Name || reference["selector"] != nil)
	})
}

func isRBAC(ref apply.Ref) bool { return ref.Group == "rbac.authorization.k8s.io" }

func isWorkload(ref apply.Ref) bool {
	return ref.Group == "apps" || ref.Group == "" && (ref.Kind == "Pod" || ref.Kind == "ReplicationController")
}

// isReferable lists the built-in kinds whose existence admission checks.
func isReferable(kind string) bool {
	return slices.Contains([]string{"ServiceAccount", "Role", "ClusterRole", "PriorityClass", "RuntimeClass", "StorageClass", "ConfigMap", "Secret"}, kind)
}

// mentions reports whether text holds name as a whole Kubernetes name.
func mentions(text, name string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`/,;()[]{}\\", r) }),
		func(word string) bool { return strings.TrimRight(word, ".:") == name })
}

// servesWebhook reports whether a step is the configuration or the Service of
// the webhook that text complains about.
func servesWebhook(s *step, text string) bool {
	if s.ref.Group == "" && s.ref.Kind == "Service" {
		return strings.Contains(text, "//"+s.ref.Name+"."+s.ref.Namespace+".svc")
	}
	hooks := nested.Maps(s.desired.Object, "webhooks")
	if s.live != nil {
		hooks = append(hooks, nested.Maps(s.live.Object, "webhooks")...)
	}
	return slices.ContainsFunc(hooks, func(hook map[string]any) bool { return strings.Contains(text, fmt.Sprintf("webhook %q", hook["name"])) })
}

var deniedUser = regexp.MustCompile(`[Uu]ser "([^"]+)"`)

// grantsTo reports whether a binding of the release may apply to the user whom
// text names. Groups are not known here, so any group may.
func (w *work) grantsTo(text string) bool {
	var user string
	if match := deniedUser.FindStringSubmatch(text); match != nil {
		user = match[1]
	}
	return slices.ContainsFunc(w.steps, func(s *step) bool {
		return isRBAC(s.ref) && s.refusal == nil && slices.ContainsFunc(nested.Maps(s.desired.Object, "subjects"), func(subject map[string]any) bool {
			name := nested.Text(subject, "name")
			return subject["kind"] == "Group" || subject["kind"] == "User" && name == user ||
				subject["kind"] == "ServiceAccount" && strings.HasPrefix(user, "system:serviceaccount:") && strings.HasSuffix(user, ":"+name)
		})
	})
}

// holdsAddressOf reports whether the live Service of other has a node port or
// cluster IP that s asks for.
func holdsAddressOf(other, s *step) bool {
	addresses := func(tree map[string]any) []string {
		found := []string{nested.Text(tree, "spec", "clusterIP")}
		spec, _ := tree["spec"].(map[string]any)
		found = append(found, fmt.Sprint(spec["healthCheckNodePort"]))
		for _, port := range nested.Maps(tree, "spec", "ports") {
			found = append(found, fmt.Sprint(port["nodePort"]))
		}
		return slices.DeleteFunc(found, func(a string) bool { return a == "" || a == "None" || a == "<nil>" || a == "0" })
	}
	held := addresses(other.live.Object)
	return slices.ContainsFunc(addresses(s.desired.Object), func(a string) bool { return slices.Contains(held, a) })
}
