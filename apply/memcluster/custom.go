package memcluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/fairlead-sdk/fairlead/internal/crdschema"
	"github.com/fairlead-sdk/fairlead/internal/nested"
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
	open := tree{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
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
		if _, err := crdschema.Compile(r.schema); err != nil {
			return nil, err
		}
		root := runtime.DeepCopyJSON(r.schema)
		root[crdschema.Embedded] = true
		root["x-kubernetes-group-version-kind"] = []any{tree{"group": r.Group, "version": r.Version, "kind": r.Kind}}
		addEnvelopes(root, envelope)
		model, err := crdschema.Compile(root)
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
	if node[crdschema.Embedded] == true {
		maps.Copy(child(node, "properties"), envelope)
	}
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
