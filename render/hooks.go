package render

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// Hook is an object that is created for an event, such as pre-install, and is not in
// the release's manifest. If its document is a List, so is the object.
type Hook struct {
	Object
	// Events are "pre-install", "post-upgrade", "test" and so on.
	Events []string
	Weight int
	// DeletePolicies and LogPolicies are as annotated, without defaults.
	DeletePolicies, LogPolicies []string
}

const (
	hookAnnotation         = "helm.sh/hook"
	weightAnnotation       = "helm.sh/hook-weight"
	deletePolicyAnnotation = "helm.sh/hook-delete-policy"
	logPolicyAnnotation    = "helm.sh/hook-output-log-policy"

	testEvent = "test"
)

func annotatedAsHook(object map[string]any) bool {
	annotations, _ := nested.Value(object, "metadata", "annotations").(map[string]any)
	_, isHook := annotations[hookAnnotation]
	return isHook
}

// addHook takes a document if it is annotated as a hook. As under Helm, one
// unknown event makes it drop the whole document.
func (r *Result) addHook(d *document) bool {
	if !annotatedAsHook(d.tree) {
		return false
	}
	annotations, _ := nested.Value(d.tree, "metadata", "annotations").(map[string]any)
	written := map[string]string{} // warnings quote this spelling, by which a secret is masked
	words := func(annotation string) []string {
		if _, ok := annotations[annotation]; !ok {
			return nil
		}
		list := strings.Split(textAt(annotations, annotation), ",")
		for i, word := range list {
			word = strings.TrimSpace(word)
			list[i] = strings.ToLower(word)
			written[list[i]] = word
		}
		return list
	}
	p := d.whole()
	h := Hook{Object: p.Object, Events: words(hookAnnotation), DeletePolicies: words(deletePolicyAnnotation), LogPolicies: words(logPolicyAnnotation)}
	for i, event := range h.Events {
		switch event {
		case "pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-rollback", "post-rollback", "pre-delete", "post-delete", testEvent:
		case "test-success":
			h.Events[i] = testEvent
		case "crd-install":
			r.warnf(d.Source, "%s is left out: crd-install hooks work only in Helm 2; move the CRD to crds/", p.label())
			return true
		default:
			r.warnf(d.Source, "%s is left out: %q is not a hook event", p.label(), written[event])
			return true
		}
	}
	if weight := textAt(annotations, weightAnnotation); weight != "" {
		if n, err := strconv.Atoi(weight); err == nil {
			h.Weight = n
		} else {
			r.warnf(d.Source, "hook %s gets weight 0: %q is not a whole number", p.label(), weight)
		}
	}
	for _, policy := range slices.Concat(h.DeletePolicies, h.LogPolicies) {
		if !slices.Contains([]string{"", "before-hook-creation", "hook-succeeded", "hook-failed"}, policy) {
			r.warnf(d.Source, "hook %s has the unknown policy %q", p.label(), written[policy])
		}
	}
	r.Hooks, r.places = append(r.Hooks, h), append(r.places, p)
	return true
}
