package lint

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const (
	labelRule     = "may hold only lower-case letters, digits and -, and must start and end with a letter or digit"
	subdomainRule = "may hold only lower-case letters, digits, - and ., and must start and end with a letter or digit"
	// Services may start with a digit from this version on.
	relaxedServiceNames = 36
)

// checkNames checks an object's name, namespace and labels.
func (l *linter) checkNames(o *object, isBuiltin bool) {
	// An aggregated API server may have rules of its own.
	severity, kind := Warning, ""
	if isBuiltin {
		severity, kind = Error, o.GetKind()
	}
	name, _, _ := unstructured.NestedFieldNoCopy(o.Unstructured.Object, "metadata", "name")
	if text, _ := name.(string); text != "" {
		limit, rule := nameRule(kind, text)
		if kind == "Service" && rule == "" && text[0] <= '9' && l.minor < relaxedServiceNames {
			rule = "must start with a letter"
		}
		if len(text) > limit {
			o.addf(severity, RuleName, "metadata.name", "the name has %d characters, and may have %d", len(text), limit)
		} else if rule != "" {
			o.addf(severity, RuleName, "metadata.name", "the name %s", rule)
		}
	} else if name == nil || name == "" {
		checkUnnamed(o)
	} else if !isBuiltin { // the field types of built-in kinds are checked
		o.addf(Error, RuleName, "metadata.name", "the name must be a string: put it in quotes")
	}
	if namespace := o.GetNamespace(); namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		o.addf(Error, RuleName, "metadata.namespace", "the namespace %s, with 63 characters at most", labelRule)
	}
	checkLabels(o, "metadata", "labels")
	if isBuiltin {
		checkLabels(o, "spec", "template", "metadata", "labels")
	}
}

func checkUnnamed(o *object) {
	switch {
	case o.GetGenerateName() == "":
		o.addf(Error, RuleName, "metadata.name", "the object has no name")
	case mapAt(o, "metadata", "annotations")["helm.sh/hook"] == nil:
		o.addf(Warning, RuleName, "metadata.generateName", "the object has no name, only a generateName, so Helm can neither upgrade nor uninstall it")
	}
}

// nameRule returns the longest name that a kind allows, and the rule for its
// characters if name breaks it.
func nameRule(kind, name string) (limit int, broken string) {
	limit, rule, check := validation.DNS1123SubdomainMaxLength, subdomainRule, validation.IsDNS1123Subdomain
	switch kind {
	case "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "APIService", "CertificateSigningRequest",
		"ClusterTrustBundle", "Event", "IPAddress", "LeaseCandidate", "PodDisruptionBudget":
		if name == "." || name == ".." || strings.ContainsAny(name, "/%") {
			broken = "may not be . or .., nor hold / or %"
		}
		return len(name), broken
	case "Service", "Namespace", "StatefulSet":
		limit, rule, check = validation.DNS1123LabelMaxLength, labelRule, validation.IsDNS1123Label
	case "CronJob":
		limit = 52 // its Jobs add 11 characters
	case "Job":
		limit = validation.LabelValueMaxLength // its pods carry the name as a label
	case "CSIDriver":
		name = strings.ToLower(name)
	}
	if len(check(name)) > 0 {
		broken = rule
	}
	return limit, broken
}

func mapAt(o *object, keys ...string) map[string]any {
	return nested.Map(o.Unstructured.Object, keys...)
}

func checkLabels(o *object, keys ...string) {
	const rule = "up to 63 letters, digits, -, _ and ., starting and ending with a letter or digit"
	labels := mapAt(o, keys...)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		f := flaw{Finding: Finding{Severity: Error, Rule: RuleName, Field: joinField(strings.Join(keys, "."), key)}, key: key}
		if value, _ := labels[key].(string); len(validation.IsQualifiedName(key)) > 0 {
			f.Message = "the key of " + f.Field + " must be an optional DNS name and /, then " + rule
		} else if len(validation.IsValidLabelValue(value)) > 0 {
			f.Message, f.isEntry = "the value of "+f.Field+" must be "+rule, true
		} else {
			continue
		}
		o.add(f)
	}
}

// checkSelector checks that a workload selects its own pods.
func checkSelector(o *object) {
	if o.GetAPIVersion() != "apps/v1" || o.GetKind() == "ControllerRevision" {
		return
	}
	selected, labels := mapAt(o, "spec", "selector", "matchLabels"), mapAt(o, "spec", "template", "metadata", "labels")
	if expressions, _ := mapAt(o, "spec", "selector")["matchExpressions"].([]any); len(selected)+len(expressions) == 0 {
		o.addf(Error, RuleSelector, "spec.selector", "spec.selector needs matchLabels or matchExpressions")
	}
	for _, key := range slices.Sorted(maps.Keys(selected)) {
		if want, isText := selected[key].(string); isText && labels[key] != want {
			field := joinField("spec.selector.matchLabels", key)
			f := Finding{Severity: Error, Rule: RuleSelector, Field: field, Message: "the labels of the pod template do not match " + field}
			o.add(flaw{Finding: f, key: key, isEntry: true})
		}
	}
}
