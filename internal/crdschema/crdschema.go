// Package crdschema prunes, defaults and validates a custom resource by its
// CRD's schema, as an API server does.
package crdschema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

type tree = map[string]any

const (
	keepUnknown = "x-kubernetes-preserve-unknown-fields"
	// Embedded marks a schema whose value has an apiVersion, a kind and metadata.
	Embedded = "x-kubernetes-embedded-resource"
)

// Compile turns an openAPIV3Schema into the validator's form.
func Compile(schema tree) (*spec.Schema, error) {
	data, err := json.Marshal(schema)
	if err != nil {
		return nil, err
	}
	var compiled spec.Schema
	return &compiled, json.Unmarshal(data, &compiled)
}

// Conform drops from an object the fields that its schema lacks, which it lists,
// and fills in defaults.
func Conform(object, schema tree) (unknown []error) { return conform(object, schema, "") }

func conform(value any, node tree, path string) (unknown []error) {
	if list, ok := value.([]any); ok && node["items"] != nil {
		for i, item := range list {
			unknown = append(unknown, conform(item, nested.Map(node, "items"), fmt.Sprintf("%s[%d]", path, i))...)
		}
	}
	fields := nested.Map(value)
	if fields == nil {
		return unknown
	}
	for name, property := range nested.Map(node, "properties") {
		current, present := fields[name]
		if current != nil || present && nested.Value(property, "nullable") == true {
			continue
		}
		if delete(fields, name); nested.Value(property, "default") != nil {
			fields[name] = runtime.DeepCopyJSONValue(nested.Value(property, "default"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if (path == "" || node[Embedded] == true) && (name == "apiVersion" || name == "kind" || name == "metadata") {
			continue
		}
		below := strings.TrimPrefix(path+"."+name, ".")
		property := nested.Map(node, "properties", name)
		if property == nil {
			property = nested.Map(node, "additionalProperties")
		}
		if property != nil {
			unknown = append(unknown, conform(fields[name], property, below)...)
		} else if node[keepUnknown] != true && node["additionalProperties"] != true {
			delete(fields, name)
			unknown = append(unknown, fmt.Errorf("unknown field %q", below))
		}
	}
	return unknown
}

// Validate checks an object that conforms. It does not evaluate CEL rules.
func Validate(o, schema tree) (errs field.ErrorList) {
	compiled, err := Compile(schema)
	if err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}
	for _, err := range validate.NewSchemaValidator(compiled, nil, "", strfmt.Default).Validate(o).Errors {
		violation, ok := errors.AsType[*openapierrors.Validation](err)
		if !ok {
			errs = append(errs, field.Invalid(nil, "", err.Error()))
			continue
		}
		path := field.NewPath(strings.TrimPrefix(violation.Name, "."))
		switch violation.Code() {
		case openapierrors.RequiredFailCode:
			errs = append(errs, field.Required(path, ""))
		case openapierrors.EnumFailCode:
			var allowed []string
			for _, value := range violation.Values {
				allowed = append(allowed, fmt.Sprint(value))
			}
			errs = append(errs, field.NotSupported(path, violation.Value, allowed))
		case openapierrors.InvalidTypeCode:
			errs = append(errs, field.TypeInvalid(path, violation.Value, violation.Error()))
		default:
			errs = append(errs, field.Invalid(path, violation.Value, violation.Error()))
		}
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	return errs
}
