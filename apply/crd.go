package apply

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// UpgradeCRD returns desired as it should be applied over a live
// CustomResourceDefinition: with the live conversion, which a controller has
// often completed with its certificate.
//
// unsafe lists each way in which that would lose a version or a property, or
// refuse an object that is valid today. Apply the result only if it is empty.
func UpgradeCRD(live, desired *unstructured.Unstructured) (upgraded *unstructured.Unstructured, unsafe []string) {
	if desired == nil {
		return nil, []string{"there is no desired CustomResourceDefinition"}
	}
	upgraded = &unstructured.Unstructured{Object: yamltree.CopyMap(desired.Object)}
	if live == nil {
		return upgraded, nil
	}
	if conversion := nested.Map(live.Object, "spec", "conversion"); conversion != nil {
		upgraded.Object = with(upgraded.Object, yamltree.CopyMap(conversion), "spec", "conversion")
	}
	var found narrowings
	before, after := nested.Map(live.Object, "spec"), nested.Map(desired.Object, "spec")
	for _, keys := range [][]string{{"scope"}, {"names", "kind"}} {
		if was, now := nested.Text(before, keys...), nested.Text(after, keys...); was != now {
			found.add("the %s changes from %s to %s", keys[len(keys)-1], was, now)
		}
	}
	if before["preserveUnknownFields"] == true && after["preserveUnknownFields"] != true {
		found.add("unknown fields are no longer kept")
	}
	versions := map[string]map[string]any{}
	for _, version := range nested.Maps(after, "versions") {
		versions[nested.Text(version, "name")] = version
	}
	for _, was := range nested.Maps(before, "versions") {
		name := nested.Text(was, "name")
		found.compareVersion(name, was, versions[name])
		delete(versions, name)
	}
	if len(versions) > 0 && nested.Text(after, "conversion", "strategy") == "Webhook" && nested.Text(before, "conversion", "strategy") != "Webhook" {
		found.add("a new version needs a conversion webhook, and the live definition has none")
	}
	return upgraded, found
}

type narrowings []string

func (n *narrowings) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

func (n *narrowings) compareVersion(name string, was, now map[string]any) {
	if now == nil {
		n.add("version %s is removed", name)
		return
	}
	if was["served"] == true && now["served"] != true {
		n.add("version %s is no longer served", name)
	}
	for _, subresource := range []string{"scale", "status"} {
		if nested.Value(was, "subresources", subresource) != nil && nested.Value(now, "subresources", subresource) == nil {
			n.add("version %s loses its %s subresource", name, subresource)
		}
	}
	if lost := missingFrom(was["selectableFields"], now["selectableFields"]); len(lost) > 0 {
		n.add("version %s loses a selectable field", name)
	}
	n.compareSchema(name, nested.Map(was, "schema", "openAPIV3Schema"), nested.Map(now, "schema", "openAPIV3Schema"))
}

const keepsUnknown = "x-kubernetes-preserve-unknown-fields"

func (n *narrowings) compareSchema(path string, was, now map[string]any) {
	for _, keyword := range slices.Sorted(maps.Keys(now)) {
		if tightens(keyword, was, now) {
			n.add("%s: %s is new or stricter", path, keyword)
		}
	}
	for _, keyword := range []string{keepsUnknown, "nullable", "x-kubernetes-embedded-resource"} {
		if was[keyword] == true && now[keyword] != true {
			n.add("%s: %s is removed", path, keyword)
		}
	}
	open := now[keepsUnknown] == true
	before, after := nested.Map(was, "properties"), nested.Map(now, "properties")
	for _, name := range slices.Sorted(maps.Keys(before)) {
		switch {
		case after[name] != nil:
			n.compareSchema(path+"."+name, nested.Map(before, name), nested.Map(after, name))
		case !open:
			n.add("%s.%s is removed", path, name)
		}
	}
	// Where anything was kept, a newly declared property may meet stored values.
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if was[keepsUnknown] == true && before[name] == nil {
			n.compareSchema(path+"."+name, nil, nested.Map(after, name))
		}
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		switch {
		case was[keyword] == nil || was[keyword] == false:
		case now[keyword] == nil || now[keyword] == false:
			if !open {
				n.add("%s: %s is removed", path, keyword)
			}
		default:
			n.compareSchema(path+"[*]", nested.Map(was, keyword), nested.Map(now, keyword))
		}
	}
}

// tightens reports whether one keyword of now may refuse a value that was allows.
// A keyword that is not understood counts, unless it is unchanged.
func tightens(keyword string, was, now map[string]any) bool {
	before, after := was[keyword], now[keyword]
	switch keyword {
	case "description", "title", "example", "externalDocs", "default", "nullable", "properties", "items", "additionalProperties",
		keepsUnknown, "x-kubernetes-map-type":
		return false
	case "required":
		return len(missingFrom(after, before)) > 0
	case "enum":
		return after != nil && (before == nil || len(missingFrom(before, after)) > 0)
	case "x-kubernetes-validations":
		return len(missingFrom(rulesOf(now), rulesOf(was))) > 0
	case "x-kubernetes-list-type":
		return after != "atomic" && after != before
	case "x-kubernetes-list-map-keys":
		return len(missingFrom(before, after)) > 0
	case "x-kubernetes-int-or-string":
		return after == true && before != true && was["type"] != "string" && was["type"] != "integer"
	case "anyOf":
		// The usual companion of int-or-string says nothing more than it does.
		intOrString := []any{map[string]any{"type": "integer"}, map[string]any{"type": "string"}}
		if now["x-kubernetes-int-or-string"] == true && reflect.DeepEqual(after, intOrString) {
			return false
		}
	case "type":
		if before == "integer" && after == "number" {
			return false
		}
	case "format":
		if before == "int32" && after == "int64" {
			return false
		}
	case "maximum", "maxLength", "maxItems", "maxProperties":
		return after != nil && (before == nil || number(after) < number(before))
	case "minimum":
		return after != nil && (before == nil || number(after) > number(before))
	case "minLength", "minItems", "minProperties":
		return number(after) > number(before)
	}
	return after != nil && after != false && after != "" && !reflect.DeepEqual(before, after)
}

func rulesOf(schema map[string]any) []any {
	var rules []any
	for _, validation := range nested.Maps(schema, "x-kubernetes-validations") {
		rules = append(rules, validation["rule"])
	}
	return rules
}

// missingFrom returns the items of one list that another does not have.
func missingFrom(list, other any) []any {
	items, _ := list.([]any)
	others, _ := other.([]any)
	return slices.DeleteFunc(slices.Clone(items), func(item any) bool {
		return slices.ContainsFunc(others, func(o any) bool { return reflect.DeepEqual(item, o) })
	})
}

func number(value any) float64 {
	if whole, ok := value.(int64); ok {
		return float64(whole)
	}
	fraction, _ := value.(float64)
	return fraction
}
