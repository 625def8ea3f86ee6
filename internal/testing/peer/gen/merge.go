package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
)

// mergeTable joins two sources: client-go's server-side apply schema, which knows
// list keys and atomic values, and the Go types of k8s.io/api, which know what a
// round trip through the API server does to a value. merge/builtin.go describes the format.
func mergeTable() string {
	converter := applyconfigurations.NewTypeConverter(scheme.Scheme)
	g := generator{lines: lines{}}
	for gvk, t := range scheme.Scheme.AllKnownTypes() {
		if _, ok := t.FieldByName("ObjectMeta"); !ok {
			continue
		}
		empty := &unstructured.Unstructured{}
		empty.SetGroupVersionKind(gvk)
		typed, err := converter.ObjectToTyped(empty)
		if err != nil {
			continue // a request body such as TokenReview, which cannot be applied
		}
		g.schema = typed.Schema()
		g.lines[empty.GetAPIVersion()+"/"+gvk.Kind] = g.expression(t, typed.TypeRef())
	}
	return g.lines.String()
}

type generator struct {
	schema *schema.Schema
	lines  lines
}

// mergeEncodings names the types that have a JSON encoding of their own.
var mergeEncodings = map[string]string{
	"resource.Quantity":    "quantity",
	"intstr.IntOrString":   "scalar",
	"v1.Time":              "string",
	"v1.MicroTime":         "string",
	"v1.Duration":          "string",
	"v1.FieldsV1":          "any",
	"runtime.RawExtension": "any",
	"[]uint8":              "bytes",
	"v1.ResourceList":      "{}amount",
}

func (g *generator) expression(t reflect.Type, ref schema.TypeRef) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	atom, _ := g.schema.Resolve(ref)
	prefix := ""
	if atom.Map != nil && atom.Map.ElementRelationship == schema.Atomic {
		prefix = "!"
	}
	if name, ok := mergeEncodings[t.String()]; ok {
		return prefix + name
	}
	switch t.Kind() {
	case reflect.String:
		return "string"
	case reflect.Slice:
		keys := strings.Join(slices.Sorted(slices.Values(atom.Keys)), ",")
		if keys == "" && atom.List.ElementRelationship == schema.Associative {
			keys = "="
		}
		return "[" + keys + "]" + g.expression(t.Elem(), atom.List.ElementType)
	case reflect.Map:
		return prefix + "{}" + g.expression(t.Elem(), atom.Map.ElementType)
	case reflect.Struct:
		name := structName(t)
		if _, seen := g.lines[name]; !seen {
			g.lines[name] = ""
			g.lines[name] = strings.Join(g.fields(t, atom.Map), " ")
		}
		return prefix + name
	default:
		return "scalar"
	}
}

func (g *generator) fields(t reflect.Type, m *schema.Map) []string {
	var out []string
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "" && f.Anonymous {
			out = append(out, g.fields(f.Type, m)...)
			continue
		}
		declared, ok := m.FindField(name)
		if !ok {
			continue
		}
		text := name + ":"
		if f.Type.Kind() == reflect.Pointer {
			text += "*"
		}
		text += g.expression(f.Type, declared.Type)
		switch value := declared.Default.(type) {
		case string:
			text += fmt.Sprintf(":%q", value)
		case int, int64, float64, bool:
			text += fmt.Sprintf(":%v", value)
		}
		out = append(out, text)
	}
	return out
}
