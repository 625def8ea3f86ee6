package yamltree

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

func TestNumbers(t *testing.T) {
	for _, prefix := range []string{"", "!!seq "} { // the tag forces the general path
		doc := []byte(prefix + "[1, 1.0, 1.5, 1e3, 9007199254740992, 9007199254740993, 1e30]")
		for n, want := range map[Numbers][]any{
			Floats:   {1.0, 1.0, 1.5, 1000.0, 9007199254740992.0, int64(9007199254740993), 1e30},
			Integers: {int64(1), int64(1), 1.5, int64(1000), int64(9007199254740992), int64(9007199254740993), 1e30},
		} {
			if got, err := Decode(doc, n); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("Decode(%s, %d) = %#v, %v", doc, n, got, err)
			}
		}
	}
}

func TestSyntaxErrorsGiveTheLineAndQuoteNothing(t *testing.T) {
	for doc, line := range map[string]int{
		"a: hunter2: b":                     1,
		"a: 1\nb:\n\tc: hunter2":            3,
		"a:\n  b: [hunter2]\n c: 2\n":       3,
		"a: 1\nb: *hunter2\n":               2,
		"a: 1\nb: hunter2\xff\n":            2,
		"a: !!int hunter2":                  0,
		"a: {{ hunter2 }}":                  0,
		"~: hunter2":                        0,
		"a: &hunter2 [*hunter2\n":           1,
		"a:\n  - hunter2\n  b: 1\nc: 1\n\n": 3,
	} {
		_, err := Decode([]byte(doc), Floats)
		if e, ok := errors.AsType[*SyntaxError](err); !ok || e.Line != line || strings.Contains(e.Error(), "hunter2") {
			t.Errorf("Decode(%q) = %v, want line %d", doc, err, line)
		}
	}
}

func TestSyntaxErrorsNameInvisibleCauses(t *testing.T) {
	for doc, want := range map[string]string{
		"a:\n\tb: 1": "not tabs", "```yaml\na: 1\n```": "code fence", "a:\u00a01\nb: 2": "no-break space",
	} {
		if _, err := Decode([]byte(doc), Floats); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%q) = %v, want %q", doc, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	decode := func(l Limits, doc string) error { _, err := l.Decode([]byte(doc), Floats); return err }
	encode := func(l Limits, tree any) error { _, err := l.Encode(tree); return err }
	cyclic := map[string]any{}
	cyclic["self"] = cyclic
	type link struct{ Next *link }
	ring := &link{}
	ring.Next = ring
	var doubled any = "x"
	for range 60 {
		doubled = []any{doubled, doubled}
	}
	small := Limits{TreeBytes: 1 << 16}
	for name, c := range map[string]struct {
		err   error
		limit string
	}{
		"many aliases":       {decode(Limits{}, laughs), aliasBytes},
		"long aliases":       {decode(Limits{}, "a: &a "+strings.Repeat("x", 1<<16)+"\nb: ["+strings.Repeat("*a,", 400)+"]"), aliasBytes},
		"binary aliases":     {decode(Limits{}, "a: &a !!binary "+strings.Repeat("QUJD", 1<<16)+"\nb: ["+strings.Repeat("*a,", 40_000)+"]"), aliasBytes},
		"alias in itself":    {decode(Limits{}, "a: &a [*a]"), nesting},
		"deep by aliases":    {decode(Limits{Depth: 4}, "a: &a [[1]]\nb: [[*a]]"), nesting},
		"nested items":       {decode(Limits{Items: 100}, "["+strings.Repeat("[[[[[[[[[1]]]]]]]]],", 20)+"]"), Items},
		"nested, with a tag": {decode(Limits{Items: 100}, "!!seq ["+strings.Repeat("{a: {a: {a: {a: 1}}}},", 20)+"]"), Items},
		"deep flow":          {decode(Limits{}, strings.Repeat("[", 1e5)), nesting},
		"deep block":         {decode(Limits{}, strings.Repeat("- ", 600)+"x"), nesting},
		"lowered depth":      {decode(Limits{Depth: 2}, "a: {b: {c: 1}}"), nesting},
		"cyclic map":         {encode(Limits{}, cyclic), nesting},
		"cyclic struct":      {encode(Limits{}, ring), nesting},
		"shared lists":       {encode(small, doubled), treeBytes},
		"shared, elsewhere":  {encode(small, struct{ A any }{doubled}), treeBytes},
	} {
		if e, ok := errors.AsType[*limit.Error](c.err); !ok || e.What != c.limit {
			t.Errorf("%s: got %v, want the limit on %s", name, c.err, c.limit)
		}
	}
	if err := decode(Limits{Items: 100}, "a: '"+strings.Repeat("[1, 2], ", 100)+"'"); err != nil {
		t.Errorf("with marks in a string: %v", err)
	}
	if err := decode(Limits{Depth: 700}, strings.Repeat("- ", 600)+"x"); err != nil {
		t.Errorf("with the depth raised: %v", err)
	}
}

func TestDocuments(t *testing.T) {
	for stream, want := range map[string]string{
		"": "",
		"\ufeffa: 1\r\n---\r\n\r\n--- # c\r\nb: 2": `1"a: 1\r\n" 5"b: 2" `,
		"a: |\n  ---\n----: 1\n...\nb: 2\n":        `1"a: |\n  ---\n----: 1\n" 5"b: 2\n" `,
		"a: 1\r---\rb: 2\r":                        `1"a: 1\n" 3"b: 2\n" `,
		"# c\n--- {a: 1}\n---\n":                   `1"# c\n" 2"--- {a: 1}\n" `,
		"%YAML 1.1\n---\na: 1\n---\nb: 2\n":        `1"%YAML 1.1\n---\na: 1\n" 5"b: 2\n" `,
		"\xff\xfea\x00:\x00 \x001\x00":             `1"a: 1" `,
	} {
		got := ""
		for doc := range Documents([]byte(stream)) {
			got += fmt.Sprintf("%d%q ", doc.Line, doc.Text)
		}
		if got != want {
			t.Errorf("Documents(%q) = %s, want %s", stream, got, want)
		}
	}
}

const located = `metadata:
  labels: &l
    a.b/c: "é \" x" # note
    é: {k: [1, 2]}
data:
  file: short
  file.conf: |
    one
    two

  .env: x
  <<: *l
ports:
- port: 53
  protocol: UDP
- port: 53
containers:
  - name: web
    args: [a, 'b''c']
    image: one
      two
    empty:
`

func TestLocate(t *testing.T) {
	for path, want := range map[string]string{
		`metadata.labels["a.b/c"]`:       `3-3 "é \" x"`,
		`.metadata.labels[a.b/c]`:        `3-3 "é \" x"`,
		`metadata.labels.é`:              `4-4 {k: [1, 2]}`,
		`metadata.labels.é.k[1]`:         `4-4 2`,
		`data.file`:                      `6-6 short`,
		`data.file.conf`:                 "7-9 |\n    one\n    two",
		`.data..env`:                     `11-11 x`,
		`data.é.k`:                       `4-4 [1, 2]`,
		`ports[port=53,protocol=TCP]`:    `16-16 port: 53`,
		`.ports[port=53,protocol="UDP"]`: "14-15 port: 53\n  protocol: UDP",
		`.containers[name="web"].image`:  "20-21 one\n      two",
		`containers[name=web].args[1]`:   `19-19 'b''c'`,
		`containers[0].args[="a"]`:       `19-19 a`,
		`containers[0].empty`:            `22-22 `,
		`containers[0].args[7].x`:        `19-19 [a, 'b''c'] (parent)`,
	} {
		span, _ := Locate([]byte(located), path)
		got := fmt.Sprintf("%d-%d %s", span.Line, span.EndLine, located[span.Start:span.End])
		if !span.Exact {
			got += " (parent)"
		}
		if got != want {
			t.Errorf("Locate(%s) = %q, want %q", path, got, want)
		}
	}
	if _, ok := Locate([]byte("a: ["), "a"); ok {
		t.Error("located a field in broken YAML")
	}
}

func FuzzLocate(f *testing.F) {
	f.Add([]byte(located), `containers[name="web"].args[1]`)
	f.Add([]byte("\ufeffa: !!str &x 'b'\r\nc: [*x]"), "c[0]")
	f.Fuzz(func(t *testing.T, stream []byte, path string) {
		for _, doc := range append(slices.Collect(Documents(stream)), Document{Text: stream}) {
			if index, ok := NewIndex(doc.Text); ok {
				s := index.Locate(path)
				if s.KeyStart > s.Start || s.Start > s.End || s.End > len(doc.Text) || s.Line < 1 || s.EndLine < s.Line {
					t.Fatalf("%+v is not within %q", s, doc.Text)
				}
				index.Outline(s.Line-2, 5)
			}
		}
	})
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app.kubernetes.io/name: web, app.kubernetes.io/version: "1.2.3"}
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: web # the server
          image: "example.test/web:1.2.3"
          args:
            - |
              exec server --port=8080
          ports:
            - containerPort: 8080
          resources:
            limits:
              cpu: 500m
              memory: 128Mi
`

func BenchmarkDeployment(b *testing.B) {
	doc := []byte(deployment)
	tree, _ := Decode(doc, Integers)
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"Decode", func() error { _, err := Decode(doc, Integers); return err }},
		{"library Unmarshal", func() error { return yaml.Unmarshal(doc, new(any)) }},
		{"Encode", func() error { _, err := Encode(tree); return err }},
		{"library Marshal", func() error { _, err := yaml.Marshal(tree); return err }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
