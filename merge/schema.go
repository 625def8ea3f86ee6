package merge

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	smd "sigs.k8s.io/structured-merge-diff/v4/schema"
)

// Schema describes a custom resource: the keys of its lists, the values that
// are replaced whole, and its defaults. It is immutable and safe to share.
type Schema struct {
	root              *node
	statusSubresource bool
	secret            bool

	convert   sync.Once
	converted *smd.Schema
}

// newSchema reads the openAPIV3Schema of one version of a
// CustomResourceDefinition. Errors are of type [*InvalidError].
func newSchema(openAPIV3Schema map[string]any) (*Schema, error) {
	return (&schemaReader{}).read(openAPIV3Schema)
}

// SchemaFromCRD reads one version, such as "v1", of a whole
// CustomResourceDefinition. Errors are of type [*InvalidError].
func SchemaFromCRD(crd map[string]any, version string) (*Schema, error) {
	for _, item := range asList(asMap(crd["spec"])["versions"]) {
		if v := asMap(item); v["name"] == version {
			s, err := newSchema(asMap(asMap(v["schema"])["openAPIV3Schema"]))
			if err != nil {
				return nil, err
			}
			s.statusSubresource = asMap(v["subresources"])["status"] != nil
			return s, nil
		}
	}
	return nil, &InvalidError{Input: "schema", Reason: fmt.Sprintf("the CustomResourceDefinition has no version %q", version)}
}

// SchemaFromOpenAPI finds a kind in the document that an API server gives at
// /openapi/v3/apis/GROUP/VERSION. Errors are of type [*InvalidError].
func SchemaFromOpenAPI(document map[string]any, apiVersion, kind string) (*Schema, error) {
	isKind := func(v any) bool {
		gvk := asMap(v)
		return gvk["kind"] == kind && strings.TrimPrefix(asString(gvk["group"])+"/"+asString(gvk["version"]), "/") == apiVersion
	}
	r := &schemaReader{definitions: asMap(asMap(document["components"])["schemas"]), named: map[string]*node{}}
	for _, name := range sortedKeys(r.definitions) {
		definition := asMap(r.definitions[name])
		if !slices.ContainsFunc(asList(definition["x-kubernetes-group-version-kind"]), isKind) {
			continue
		}
		s, err := r.read(definition)
		if err != nil {
			return nil, err
		}
		for path, operations := range asMap(document["paths"]) {
			if strings.HasSuffix(path, "}/status") && isKind(asMap(asMap(operations)["get"])["x-kubernetes-group-version-kind"]) {
				s.statusSubresource = true
			}
		}
		return s, nil
	}
	return nil, &InvalidError{Input: "schema", Reason: fmt.Sprintf("the OpenAPI document does not describe %s %s", apiVersion, kind)}
}

type schemaReader struct {
	definitions map[string]any
	named       map[string]*node
	at          trail
	err         error
}

func (r *schemaReader) read(source map[string]any) (*Schema, error) {
	if len(source) == 0 {
		return nil, &InvalidError{Input: "schema", Reason: "it is empty"}
	}
	if t, ok := source["type"]; ok && t != "object" {
		return nil, &InvalidError{Input: "schema", Reason: "its root is not an object"}
	}
	root := &node{}
	r.object(root, source)
	root.atomic = false
	root.fields["metadata"] = &field{node: objectMeta()}
	if r.err != nil {
		return nil, r.err
	}
	return &Schema{root: root}, nil
}

func (r *schemaReader) fail(reason string) {
	if r.err == nil {
		r.err = &InvalidError{Input: "schema", Path: r.at.path(), Reason: reason}
	}
}

func (r *schemaReader) node(value any) *node {
	source, ok := value.(map[string]any)
	if !ok {
		return nil
	}
	if all := asList(source["allOf"]); len(all) == 1 && source["type"] == nil && asMap(all[0])["$ref"] != nil {
		source = asMap(all[0])
	}
	n := &node{}
	if ref := asString(source["$ref"]); ref != "" {
		if known, ok := r.named[ref]; ok {
			return known
		}
		if source = asMap(r.definitions[strings.TrimPrefix(ref, "#/components/schemas/")]); source == nil {
			r.fail(fmt.Sprintf("the reference %q cannot be resolved", ref))
			return nil
		}
		if t := source["type"]; t == "object" || t == "array" {
			r.named[ref] = n
		}
	}
	switch source["type"] {
	case "object":
		r.object(n, source)
	case "array":
		r.list(n, source)
	case "string", "integer", "number", "boolean":
	default:
		return nil
	}
	return n
}

func (r *schemaReader) object(n *node, source map[string]any) {
	n.shape, n.fields = structShape, map[string]*field{}
	n.atomic = source["x-kubernetes-map-type"] == "atomic"
	properties, ok := source["properties"].(map[string]any)
	if !ok && source["properties"] != nil {
		r.fail("properties is not a map")
	}
	for _, name := range sortedKeys(properties) {
		property := asMap(properties[name])
		r.at.pushField(name)
		f := &field{node: r.node(property), nullable: property["nullable"] == true}
		r.at.pop()
		if value := property["default"]; value != nil {
			f.keyDefault = deepCopy(value)
			f.fallback = constant(f.keyDefault)
		}
		n.fields[name] = f
	}
	if elem, ok := source["additionalProperties"].(map[string]any); ok {
		n.shape, n.elem = mapShape, r.node(elem)
	}
	if source["x-kubernetes-embedded-resource"] == true {
		n.fields["metadata"] = &field{node: objectMeta()}
	}
}

func (r *schemaReader) list(n *node, source map[string]any) {
	n.shape = listShape
	n.elem = r.node(source["items"])
	switch source["x-kubernetes-list-type"] {
	case "map":
		for _, key := range asList(source["x-kubernetes-list-map-keys"]) {
			n.keys = append(n.keys, asString(key))
		}
		slices.Sort(n.keys)
		if len(n.keys) == 0 || n.keys[0] == "" {
			r.fail("a list of type map needs names in x-kubernetes-list-map-keys")
		}
	case "set":
		n.set = true
	case "atomic":
	case nil:
		if strings.Contains(asString(source["x-kubernetes-patch-strategy"]), "merge") {
			if key := asString(source["x-kubernetes-patch-merge-key"]); key != "" {
				n.keys = []string{key}
			} else {
				n.set = true
			}
		}
	default:
		r.fail("x-kubernetes-list-type is not atomic, set or map")
	}
}
