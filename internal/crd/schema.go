// Package crd compares two forms of a CustomResourceDefinition, with each other
// and with the objects of their kind. It does no I/O.
package crd

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const keepsUnknown = "x-kubernetes-preserve-unknown-fields"

// schemas returns a CRD's schemas by the names of their versions.
func schemas(crd map[string]any) map[string]map[string]any {
	found := map[string]map[string]any{}
	for _, version := range nested.Maps(crd, "spec", "versions") {
		found[nested.Text(version, "name")] = nested.Map(version, "schema", "openAPIV3Schema")
	}
	return found
}

// Prune returns an object as one version of a CRD would store it, and the
// fields that this loses. The result shares no map or list that it changed.
func Prune(crd map[string]any, version string, object map[string]any) (pruned map[string]any, unknown []string) {
	schema := schemas(crd)[version]
	if schema == nil {
		return object, nil
	}
	var p pruner
	pruned = p.object("", schema, object)
	slices.Sort(p.unknown)
	return pruned, p.unknown
}

type pruner struct{ unknown []string }

func (p *pruner) object(path string, schema, fields map[string]any) map[string]any {
	out := maps.Clone(fields)
	for name, value := range fields {
		switch child, kept := propertyOf(schema, name, path == ""); {
		case !kept:
			p.unknown = append(p.unknown, (path + "." + name)[1:])
			delete(out, name)
		case child != nil:
			out[name] = p.value(path+"."+name, child, value)
		}
	}
	return out
}

func (p *pruner) value(path string, schema map[string]any, value any) any {
	switch value := value.(type) {
	case map[string]any:
		return p.object(path, schema, value)
	case []any:
		if item := nested.Map(schema, "items"); item != nil {
			out := make([]any, len(value))
			for i := range value {
				out[i] = p.value(fmt.Sprintf("%s[%d]", path, i), item, value[i])
			}
			return out
		}
	}
	return value
}

// propertyOf returns the schema of one field of an object, and whether the
// server keeps that field. A field that is kept without a schema is kept whole.
func propertyOf(schema map[string]any, name string, isRoot bool) (child map[string]any, kept bool) {
	if (isRoot || schema["x-kubernetes-embedded-resource"] == true) && (name == "apiVersion" || name == "kind" || name == "metadata") {
		return nil, true
	}
	if child = nested.Map(schema, "properties", name); child == nil {
		child = nested.Map(schema, "additionalProperties")
	}
	return child, child != nil || schema[keepsUnknown] == true || schema["additionalProperties"] == true
}

// Lost lists the fields of a stored object that desired could not hold: it
// lacks them, or gives them another type. Both CRDs must have the version.
// Fields that hold live's default are left out, as the default is all they say.
func Lost(live, desired map[string]any, version string, object map[string]any) []string {
	lost := lostIn("", schemas(live)[version], schemas(desired)[version], object)
	slices.Sort(lost)
	return slices.Compact(lost)
}

func lostIn(path string, was, now map[string]any, value any) (lost []string) {
	if now == nil || value == nil {
		return nil
	}
	if !hasType(value, now) && hasType(value, was) {
		return []string{path[1:]}
	}
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			before, _ := propertyOf(was, name, path == "")
			after, kept := propertyOf(now, name, path == "")
			if !kept && !reflect.DeepEqual(field, before["default"]) {
				lost = append(lost, (path + "." + name)[1:])
			}
			lost = append(lost, lostIn(path+"."+name, before, after, field)...)
		}
	case []any:
		for _, item := range value {
			lost = append(lost, lostIn(path+"[*]", nested.Map(was, "items"), nested.Map(now, "items"), item)...)
		}
	}
	return lost
}

func hasType(value any, schema map[string]any) bool {
	wanted := nested.Text(schema, "type")
	switch value.(type) {
	case map[string]any:
		return wanted == "" || wanted == "object"
	case []any:
		return wanted == "" || wanted == "array"
	case string:
		return wanted == "" || wanted == "string"
	case bool:
		return wanted == "" || wanted == "boolean"
	case int64:
		return wanted == "" || wanted == "integer" || wanted == "number"
	}
	return wanted == "" || wanted == "number"
}

// missing counts the places where one schema holds something and another does not.
func missing(from, in map[string]any) (count int) {
	if from == nil {
		return 0
	}
	retyped := in["type"] != nil && nested.Text(in, "type") != nested.Text(from, "type")
	if in == nil || retyped || from[keepsUnknown] == true && in[keepsUnknown] != true {
		return 1
	}
	for name := range nested.Map(from, "properties") {
		count += missing(nested.Map(from, "properties", name), nested.Map(in, "properties", name))
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		count += missing(nested.Map(from, keyword), nested.Map(in, keyword))
	}
	if from["additionalProperties"] == true && in["additionalProperties"] != true {
		count++
	}
	return count
}

// Narrowed lists the versions whose objects may have fields that desired cannot
// hold. Only for those is it worth asking [Lost].
func Narrowed(live, desired map[string]any) (versions []string) {
	before, after := schemas(live), schemas(desired)
	for _, version := range nested.Maps(live, "spec", "versions") {
		name := nested.Text(version, "name")
		readable := version["served"] == true && after[name] != nil
		if readable && (missing(before[name], after[name]) > 0 || declaresInOpenBlock(before[name], after[name])) {
			versions = append(versions, name)
		}
	}
	return versions
}

// declaresInOpenBlock reports whether now has a new property where was kept anything.
func declaresInOpenBlock(was, now map[string]any) bool {
	if was == nil || now == nil {
		return false
	}
	for name := range nested.Map(now, "properties") {
		before := nested.Map(was, "properties", name)
		if before == nil && was[keepsUnknown] == true || declaresInOpenBlock(before, nested.Map(now, "properties", name)) {
			return true
		}
	}
	return declaresInOpenBlock(nested.Map(was, "items"), nested.Map(now, "items")) ||
		declaresInOpenBlock(nested.Map(was, "additionalProperties"), nested.Map(now, "additionalProperties"))
}

// DroppedStoredVersions lists the versions that desired lacks and in which
// objects may be stored.
func DroppedStoredVersions(live, desired map[string]any) (versions []string) {
	stored, _ := nested.Value(live, "status", "storedVersions").([]any)
	after := schemas(desired)
	for _, version := range stored {
		name := fmt.Sprint(version)
		if _, kept := after[name]; !kept {
			versions = append(versions, name)
		}
	}
	return versions
}
