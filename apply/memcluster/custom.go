package memcluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const (
	keepUnknown = "x-kubernetes-preserve-unknown-fields"
	embedded    = "x-kubernetes-embedded-resource"
)

// envelopeSchema describes what every object has besides its own schema.
const envelopeSchema = `
apiVersion: &text {type: string}
kind: *text
metadata:
  type: object
  properties:
    name: *text
    generateName: *text
    namespace: *text
    uid: *text
    resourceVersion: *text
    selfLink: *text
    creationTimestamp: *text
    deletionTimestamp: *text
    generation: {type: integer}
    deletionGracePeriodSeconds: {type: integer}
    labels: {type: object, additionalProperties: *text}
    annotations: {type: object, additionalProperties: *text}
    finalizers: {type: array, items: *text, x-kubernetes-list-type: set}
    managedFields: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    ownerReferences:
      type: array
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [uid]
      items:
        type: object
        x-kubernetes-map-type: atomic
        properties: {apiVersion: *text, kind: *text, name: *text, uid: *text, controller: {type: boolean}, blockOwnerDeletion: {type: boolean}}
`

// definitionSpec describes a CustomResourceDefinition's spec.
const definitionSpec = `
type: object
required: [group, names, scope, versions]
properties:
  group: &text {type: string}
  scope: {type: string, enum: [Cluster, Namespaced]}
  preserveUnknownFields: {type: boolean}
  conversion: {type: object, properties: {strategy: *text, webhook: &any {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  names:
    type: object
    required: [kind, plural]
    properties: {kind: *text, listKind: *text, plural: *text, singular: *text, shortNames: &texts {type: array, items: *text}, categories: *texts}
  versions:
    type: array
    items:
      type: object
      required: [name]
      properties:
        name: *text
        served: {type: boolean, default: false}
        storage: {type: boolean, default: false}
        deprecated: {type: boolean}
        deprecationWarning: *text
        schema: *any
        subresources: *any
        additionalPrinterColumns: {type: array, items: *any}
        selectableFields: {type: array, items: *any}
`

// extensionSchema returns a schema for the built-in kinds that client-go has no types for, and nil for others.
func extensionSchema(kind string) tree {
	open := tree{"type": "object", keepUnknown: true}
	switch kind {
	case "CustomResourceDefinition":
		return tree{"type": "object", "properties": tree{"spec": must(parse([]byte(definitionSpec))), "status": open}}
	case "APIService":
		return tree{"type": "object", "properties": tree{"spec": open, "status": open}}
	}
	return nil
}

func definitionKey(name schema.GroupResource) key {
	return key{resource: definitions, name: name.String()}
}

// definedBy returns the resources of a CustomResourceDefinition.
func definedBy(crd *object) ([]*resource, error) {
	spec := nested.Map(crd.Object, "spec")
	name := schema.GroupResource{Group: nested.Text(spec, "group"), Resource: nested.Text(spec, "names", "plural")}
	var versions []*resource
	var types managedfields.TypeConverter
	for _, v := range nested.Maps(spec, "versions") {
		versions = append(versions, &resource{
			GroupVersionKind: schema.GroupVersionKind{Group: name.Group, Version: nested.Text(v, "name"), Kind: nested.Text(spec, "names", "kind")},
			name:             name, singular: nested.Text(spec, "names", "singular"), custom: true, served: v["served"] == true,
			namespaced: spec["scope"] == "Namespaced", status: nested.Value(v, "subresources", "status") != nil,
			schema: nested.Map(v, "schema", "openAPIV3Schema"), types: func() managedfields.TypeConverter { return types },
		})
	}
	types, err := typesOf(versions)
	return versions, err
}

func typesOf(versions []*resource) (managedfields.TypeConverter, error) {
	envelope := must(parse([]byte(envelopeSchema)))
	models := map[string]*spec.Schema{}
	for _, r := range versions {
		if _, err := compile(r.schema); err != nil {
			return nil, err
		}
		root := runtime.DeepCopyJSON(r.schema)
		root[embedded] = true
		root["x-kubernetes-group-version-kind"] = []any{tree{"group": r.Group, "version": r.Version, "kind": r.Kind}}
		addEnvelopes(root, envelope)
		model, err := compile(root)
		if err != nil {
			return nil, err
		}
		models[r.Version] = model
	}
	return managedfields.NewTypeConverter(models, false)
}

func addEnvelopes(node, envelope tree) {
	if node == nil {
		return
	}
	for _, property := range nested.Map(node, "properties") {
		addEnvelopes(nested.Map(property), envelope)
	}
	addEnvelopes(nested.Map(node, "items"), envelope)
	addEnvelopes(nested.Map(node, "additionalProperties"), envelope)
	if node[embedded] == true {
		maps.Copy(child(node, "properties"), envelope)
	}
}

func compile(node tree) (*spec.Schema, error) {
	data := must(json.Marshal(node))
	var compiled spec.Schema
	return &compiled, json.Unmarshal(data, &compiled)
}

func validateDefinition(crd *object) (errs field.ErrorList) {
	spec, path := nested.Map(crd.Object, "spec"), fieldPath("spec", "versions")
	if crd.GetName() != nested.Text(spec, "names", "plural")+"."+nested.Text(spec, "group") {
		errs = append(errs, field.Invalid(fieldPath("metadata", "name"), crd.GetName(), `must be spec.names.plural+"."+spec.group`))
	}
	if group := nested.Text(spec, "group"); !strings.Contains(group, ".") {
		errs = append(errs, field.Invalid(fieldPath("spec", "group"), group, "should be a domain with at least one dot"))
	}
	var names []any
	stored := 0
	for i, v := range nested.Maps(spec, "versions") {
		if names = append(names, nested.Text(v, "name")); v["storage"] == true {
			stored++
		}
		root := path.Index(i).Child("schema", "openAPIV3Schema")
		if node := nested.Map(v, "schema", "openAPIV3Schema"); node == nil {
			errs = append(errs, field.Required(root, ""))
		} else if hasReference(node) {
			errs = append(errs, field.Forbidden(root, "$ref is not supported"))
		}
	}
	if stored != 1 {
		errs = append(errs, field.Invalid(path, names, "must have exactly one version marked as storage version"))
	}
	used, _ := nested.Value(crd.Object, "status", "storedVersions").([]any)
	for i, name := range used {
		if !slices.Contains(names, name) {
			errs = append(errs, field.Invalid(fieldPath("status", "storedVersions").Index(i), name, fmt.Sprintf("missing from spec.versions; %s was previously a storage version", name)))
		}
	}
	if len(errs) == 0 {
		if _, err := definedBy(crd); err != nil {
			errs = append(errs, field.Invalid(path, field.OmitValueType{}, err.Error()))
		}
	}
	return errs
}

func hasReference(node any) bool {
	if list, ok := node.([]any); ok {
		return slices.ContainsFunc(list, hasReference)
	}
	children := slices.Collect(maps.Values(nested.Map(node)))
	return nested.Text(node, "$ref") != "" || slices.ContainsFunc(children, hasReference)
}

// conform drops from value the fields that its schema lacks, which it lists, and fills in defaults.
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
		if (path == "" || node[embedded] == true) && (name == "apiVersion" || name == "kind" || name == "metadata") {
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

func validateSchema(o, node tree) (errs field.ErrorList) {
	compiled := must(compile(node)) // it compiled when its definition was accepted
	for _, err := range validate.NewSchemaValidator(compiled, nil, "", strfmt.Default).Validate(o).Errors {
		violation, ok := errors.AsType[*openapierrors.Validation](err)
		if !ok {
			errs = append(errs, field.Invalid(nil, "", err.Error()))
			continue
		}
		path := fieldPath(strings.TrimPrefix(violation.Name, "."))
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

// establish serves a definition's resources as it now describes them.
func (c *Cluster) establish(k key, crd *object) {
	spec := nested.Map(crd.Object, "spec")
	name := schema.ParseGroupResource(crd.GetName())
	if known := c.kinds[name]; known != nil && !known[0].custom {
		return // a built-in resource has the name
	}
	if c.defined[name] != crd.GetGeneration() {
		c.register(must(definedBy(crd)))
		c.defined[name] = crd.GetGeneration()
	}
	stored, _ := runtime.DeepCopyJSONValue(nested.Value(crd.Object, "status", "storedVersions")).([]any)
	for _, v := range nested.Maps(spec, "versions") {
		if v["storage"] == true && !slices.Contains(stored, v["name"]) {
			stored = append(stored, v["name"])
		}
	}
	c.setStatus(k, tree{"acceptedNames": spec["names"], "storedVersions": stored, "conditions": []any{
		condition("NamesAccepted", true, "NoConflicts", "no conflicts found"),
		condition("Established", true, "InitialNamesAccepted", "the initial names have been accepted"),
	}})
}
