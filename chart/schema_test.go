package chart_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

func TestSchemaViolations(t *testing.T) {
	c := specs{
		"": {deps: "{name: a, alias: db}, {name: b, condition: up}", values: "up: false\nport: 0\n", schema: `{
			"required": ["tenant"],
			"properties": {
				"port": {"minimum": 1},
				"hosts": {"items": {"type": "string"}},
				"either": {"anyOf": [{"type": "string"}, {"type": "boolean"}]},
				"probe": {"oneOf": [{"type": "null"}, {"type": "object", "required": ["path"]}]}}}`},
		"a": {schema: `{"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"auth": {"additionalProperties": false,
			"properties": {"password": {"pattern": "^x"}, "mail": {"format": "email"}, "pin": {"maximum": 9}}}}}`},
		"b": {schema: "false"},
	}.chart()
	user := must(values.Flags{
		Files: []string{"prod.yaml"}, Set: []string{"db.auth.pin=424242,either=1"},
		ReadFile: func(string) ([]byte, error) {
			return []byte("hosts:\n- a\n- 1\ndb:\n  auth:\n    password: hunter2\n    mail: hunter2\n    pasword: hunter2\nprobe: {}\n"), nil
		},
	}.Values())
	err := must(c.Resolve(user)).Validate(t.Context(), chart.SchemaOptions{})
	e, ok := errors.AsType[*chart.SchemaError](err)
	if !ok {
		t.Fatal(err)
	}
	got := ""
	for _, v := range e.Violations {
		got += v.String() + "\n"
	}
	want := `either: matches none of the allowed schemas: got number, want string; or got number, want boolean (set by --set either)
hosts[1]: got number, want string (set by prod.yaml:3)
port: must be at least 1 (set by top/values.yaml:2)
probe.path: is required
tenant: is required
db.auth.mail: must be a valid email (set by prod.yaml:7)
db.auth.password: must match the pattern "^x" (set by prod.yaml:6)
db.auth.pasword: is not a known key (set by prod.yaml:8)
db.auth.pin: must be at most 9 (set by --set db.auth.pin)
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if all := e.Error() + asJSON(e); strings.Contains(all, "hunter2") || strings.Contains(all, "424") {
		t.Errorf("a value is in the error: %s", all)
	}
	if !strings.Contains(e.Error(), ">    2 | port: …") || !strings.Contains(e.Error(), "top/charts/db/values.schema.json") {
		t.Errorf("no excerpt or schema name in: %v", e)
	}
}

func TestSchemaReferences(t *testing.T) {
	const needsTenant = `{"required": ["tenant"]}`
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = fmt.Fprint(w, needsTenant)
	}))
	defer server.Close()
	referring := func(ref string) *chart.Resolved {
		files := append(specs{"": {schema: `{"$ref": "` + ref + `"}`}}.files(), chart.File{Name: "own.json", Data: []byte(needsTenant)})
		return must(must(chart.New(files, chart.LoadOptions{})).Resolve(values.Values{}))
	}
	applied := func(err error) bool { _, ok := errors.AsType[*chart.SchemaError](err); return ok }

	for ref, allowed := range map[string]chart.SchemaOptions{
		server.URL + "/s.json?token=hunter2": {HTTPClient: server.Client()},
		"file:///schemas/s.json":             {Files: fstest.MapFS{"schemas/s.json": {Data: []byte(needsTenant)}}},
	} {
		r := referring(ref)
		for range 2 { // what an allowed call loaded must not serve the next
			before := requests.Load()
			err := r.Validate(t.Context(), chart.SchemaOptions{})
			if !errors.Is(err, chart.ErrExternalReference) || requests.Load() != before || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s by default: %v", ref, err)
			}
			if err := r.Validate(t.Context(), allowed); !applied(err) {
				t.Errorf("%s when allowed: %v", ref, err)
			}
		}
	}
	if err := referring("own.json").Validate(t.Context(), chart.SchemaOptions{}); !applied(err) {
		t.Errorf("the chart's own file: %v", err)
	}
	if err := referring("urn:example:thing").Validate(t.Context(), chart.SchemaOptions{}); err != nil {
		t.Errorf("a URN: %v", err)
	}
}

func TestBrokenSchema(t *testing.T) {
	for schema, want := range map[string]string{
		"{\n\"type\": x}": "top/charts/a/values.schema.json:2: invalid JSON",
		`{"type": 5}`:     "top/charts/a/values.schema.json: ",
		strings.Repeat(`{"not":`, 600) + "{}" + strings.Repeat("}", 600): "limit of 500",
	} {
		err := specs{"": {}, "a": {schema: schema}}.resolve("").Validate(t.Context(), chart.SchemaOptions{})
		if _, ok := errors.AsType[*chart.FileError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSubchartSchemaNeedNotExpectGlobals(t *testing.T) {
	const strict = `{"additionalProperties": false, "properties": {"size": {}}}`
	for _, c := range []struct{ schema, user, want string }{
		{strict, "", ""},
		{strict, "global: {a: 1}", ""},
		{strict, "a: {sise: 1}", "a.sise"},
		{`{"allOf": [{"additionalProperties": {"type": "string"}}]}`, "", ""},
		{`{"propertyNames": {"enum": ["size"]}}`, "", ""},
		{`{"$ref": "#/$defs/v", "$defs": {"v": {"properties": {"global": {"required": ["b"]}}}}}`, "global: {a: 1}", "a.global.b"},
		{`{"required": ["global"]}`, "", ""},
	} {
		got := ""
		err := specs{"": {}, "a": {schema: c.schema}}.resolve(c.user).Validate(t.Context(), chart.SchemaOptions{})
		if e, ok := errors.AsType[*chart.SchemaError](err); ok && len(e.Violations) == 1 {
			got = strings.Join(e.Violations[0].Path, ".")
		} else if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s with %q: got %q, want %q", c.schema, c.user, got, c.want)
		}
	}
}

// definitions returns n definitions, in which NEXT refers to the next one.
func definitions(n int, body string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `"a%d": %s, `, i, strings.ReplaceAll(body, "NEXT", fmt.Sprintf(`{"$ref": "#/$defs/a%d"}`, i+1)))
	}
	return fmt.Sprintf(`%s"a%d": {}`, &b, n)
}

func TestSchemaLimits(t *testing.T) {
	t.Parallel()
	// The long enum makes each level count for much, and so the test quick.
	doubling := definitions(40, `{"allOf": [NEXT, NEXT], "not": {"enum": [`+strings.Repeat("1,", 2000)+`2]}}`)
	for schema, want := range map[string]string{
		`{"$ref": "#/$defs/a0", "$defs": {` + doubling + `}}`: "steps",
		`{"$id": "https://a.test/r", "$ref": "i", "$defs": {"hidden": {"$dynamicAnchor": "x", "$ref": "#/$defs/a0"},
			"i": {"$id": "i", "$dynamicRef": "#x", "$defs": {"d": {"$dynamicAnchor": "x"}}}, ` + doubling + `}}`: "steps",
		`{"$ref": "#/$defs/a0", "$defs": {` + definitions(2000, "NEXT") + `}}`:           "depth",
		`{"properties": {"s": {"pattern": "` + strings.Repeat("[ab]{1000}", 20) + `"}}}`: "times the length",
		`{"pattern": "` + strings.Repeat("[ab]{1000}", 300) + `"}`:                       "repetitions",
		`{"maximum": 1e999999}`:                                "exponent",
		`{"allOf": [` + strings.Repeat("{},", 70_000) + `{}]}`: "objects",
		`{"$defs": {"` + strings.Repeat("k", 1e5) + `": {"allOf": [` + strings.Repeat("{},", 999) + `{}]}}}`: "paths",
	} {
		r := specs{"": {schema: schema, values: "s: " + strings.Repeat("a", 1e5)}}.resolve("")
		err := r.Validate(t.Context(), chart.SchemaOptions{})
		if limit, ok := errors.AsType[*chart.LimitError](err); !ok || !strings.Contains(limit.What, want) {
			t.Errorf("%.80s: got %.200v, want a limit on %s", schema, err, want)
		}
	}
}

func TestCancellingStopsASchemaCheck(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	doubling := `{"$ref": "#/$defs/a0", "$defs": {` + definitions(40, `{"allOf": [NEXT, NEXT]}`) + `}}`
	files := cancellingFS{fstest.MapFS{"s.json": {Data: []byte(doubling)}}, cancel}
	err := specs{"": {schema: `{"$ref": "s.json"}`}}.resolve("").Validate(ctx, chart.SchemaOptions{Files: files})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

type cancellingFS struct {
	files  fs.FS
	cancel func()
}

func (c cancellingFS) Open(name string) (fs.File, error) {
	c.cancel()
	return c.files.Open(name)
}
