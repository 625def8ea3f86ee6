package main

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// kindsTable returns the catalog that internal/kinds/catalog.go describes.
func kindsTable() string {
	all := lines{}
	for gvk, t := range scheme.Scheme.AllKnownTypes() {
		if _, ok := t.FieldByName("ObjectMeta"); ok {
			all[kindName(gvk)] = all.expression(t) + " " + lifecycle(gvk, reflect.New(t).Interface())
		}
	}
	return all.String()
}

func kindName(gvk schema.GroupVersionKind) string {
	return gvk.GroupVersion().String() + "/" + gvk.Kind
}

func lifecycle(gvk schema.GroupVersionKind, object any) string {
	var introduced, deprecated, removed int
	var replacement string
	if o, ok := object.(interface{ APILifecycleIntroduced() (int, int) }); ok {
		_, introduced = o.APILifecycleIntroduced()
	}
	if o, ok := object.(interface{ APILifecycleDeprecated() (int, int) }); ok {
		_, deprecated = o.APILifecycleDeprecated()
	}
	if o, ok := object.(interface{ APILifecycleRemoved() (int, int) }); ok {
		_, removed = o.APILifecycleRemoved()
	}
	if o, ok := object.(interface {
		APILifecycleReplacement() schema.GroupVersionKind
	}); ok {
		replacement = strings.TrimSuffix(kindName(o.APILifecycleReplacement()), "List") // IngressClass names its list
	} else if stable := gvk.GroupKind().WithVersion("v1"); deprecated != 0 && stable != gvk && scheme.Scheme.Recognizes(stable) {
		replacement = kindName(stable)
	}
	return fmt.Sprintf("%d %d %d %s", introduced, deprecated, removed, cmp.Or(replacement, "-"))
}

// kindsEncodings names the types that have a JSON encoding of their own.
var kindsEncodings = map[string]string{
	"resource.Quantity":    "amount",
	"intstr.IntOrString":   "amount",
	"v1.Time":              "string",
	"v1.MicroTime":         "string",
	"v1.Duration":          "string",
	"v1.FieldsV1":          "any",
	"runtime.RawExtension": "any",
	"[]uint8":              "string",
}

func (all lines) expression(t reflect.Type) string {
	if name, ok := kindsEncodings[t.String()]; ok {
		return name
	}
	switch t.Kind() {
	case reflect.Pointer:
		return all.expression(t.Elem())
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "bool"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return "int"
	case reflect.Slice:
		return "[]" + all.expression(t.Elem())
	case reflect.Map:
		return "{}" + all.expression(t.Elem())
	case reflect.Struct:
		name := structName(t)
		if _, seen := all[name]; !seen {
			all[name] = ""
			all[name] = cmp.Or(strings.Join(all.fields(t), " "), "-")
		}
		return name
	default:
		return "any"
	}
}

func (all lines) fields(t reflect.Type) []string {
	var out []string
	_, isObject := t.FieldByName("TypeMeta")
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			out = append(out, all.fields(f.Type)...)
		case name == "status" && isObject:
			out = append(out, "status:any") // charts do not write it
		case name != "" && name != "-":
			out = append(out, name+":"+all.expression(f.Type))
		}
	}
	return out
}
