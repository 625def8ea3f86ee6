package memcluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/apply/memcluster"
)

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	definition  = definitions + "/widgets.NS.example.com"
	widgets     = "/apis/NS.example.com/v1/namespaces/NS/widgets"

	widgetSchema = `{type: object, properties: {status: {type: object, properties: {ready: {type: boolean}}},
  spec: {type: object, required: [size], properties: {
    size: {type: integer, minimum: 1}, colour: {type: string, default: red, enum: [red, blue]},
    extra: {type: object, x-kubernetes-preserve-unknown-fields: true}, port: {x-kubernetes-int-or-string: true},
    tags: {type: object, additionalProperties: {type: string}},
    parts: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
      items: {type: object, required: [name], properties: {name: {type: string}, count: {type: integer}}}}}}}}`
)

func widgetDefinition(schema string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.NS.example.com},
  spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [
    {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: %s}},
    {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: %[1]s}}]}}`, schema)
}

func widget(spec string) string {
	return fmt.Sprintf(`{apiVersion: NS.example.com/v1, kind: Widget, metadata: {name: a}, spec: {%s}}`, spec)
}

func TestCustomResources(t *testing.T) {
	contract(t, func(s *session) {
		s.want(404, "GET", widgets, "")
		created := s.want(201, "APPLY", definition+"?fieldManager=m", widgetDefinition(widgetSchema))
		s.note("definition", []any{created["spec"], created["metadata"]})
		s.await(widgets, exists)
		s.note("discovery", s.await("/apis/NS.example.com", func(_ int, group tree) bool { return len(column(group["versions"])) == 2 }))

		s.same(422, "POST", widgets, widget(`colour: blue`))
		s.same(422, "POST", widgets, widget(`size: 0`))
		s.refused(422, "must be of type integer", "POST", widgets, widget(`size: big`))
		s.refused(422, `supported values: "red", "blue"`, "POST", widgets, widget(`size: 1, colour: green`))
		s.same(400, "POST", widgets+"?fieldValidation=Strict", widget(`size: 1, sise: 2`))
		s.refused(500, ".spec.sise: field not declared in schema", "APPLY", widgets+"/a?fieldManager=m", widget(`sise: 2`))
		s.same(201, "POST", widgets+"?dryRun=All", widget(`size: 1, sise: 2, colour: null, port: http, tags: {a: b}, extra: {any: {thing: [1]}}`))

		s.same(201, "APPLY", widgets+"/a?fieldManager=one", widget(`size: 1, parts: [{name: x, count: 1}]`))
		s.same(200, "APPLY", widgets+"/a?fieldManager=two", widget(`parts: [{name: z}]`))
		s.same(409, "APPLY", widgets+"/a?fieldManager=two", widget(`parts: [{name: x, count: 2}]`))
		s.same(200, "MERGE", widgets+"/a/status", `{spec: {size: 9}, status: {ready: true}}`)
		s.same(200, "MERGE", widgets+"/a", `{spec: {size: 2}, status: {ready: false}}`)
		s.want(415, "STRATEGIC", widgets+"/a", `spec: {size: 3}`)
		s.refused(422, "must be specified for an update", "PUT", widgets+"/a", widget(`size: 1`))
		beta := strings.NewReplacer("/v1", "/v1beta1")
		s.same(200, "APPLY", beta.Replace(widgets)+"/a?fieldManager=one", beta.Replace(widget(`size: 2`)))
		s.equal(column(s.want(200, "GET", widgets, "")["items"], "apiVersion"), []string{s.namespace + ".example.com/v1"})

		s.refused(422, "missing from spec.versions", "JSONPATCH", definition, `[{op: replace, path: /spec/versions/0/name, value: v2}]`)
		s.want(200, "DELETE", definition, "")
		s.await(definition, gone)
		s.await(widgets, gone)
	})
}

func TestBadDefinitionsAreRefused(t *testing.T) {
	s := inMemory(t, memcluster.New(memcluster.Options{}))
	for _, bad := range []string{
		widgetDefinition(`null`),
		widgetDefinition(`{type: object, properties: 3}`),
		widgetDefinition(`{type: object, properties: {a: {$ref: "#/b"}}}`),
		widgetDefinition(`{type: object, properties: {a: {type: array, x-kubernetes-list-type: map, items: {type: object}}}}`),
		strings.Replace(widgetDefinition(widgetSchema), "plural: widgets", "plural: gadgets", 1),
		strings.Replace(widgetDefinition(widgetSchema), "storage: false", "storage: true", 1),
		`{metadata: {name: a}, spec: {versions: 1}}`,
		`{metadata: {name: a}}`,
	} {
		s.want(422, "POST", definitions, bad)
	}
}
