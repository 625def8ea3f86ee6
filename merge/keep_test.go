package merge

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func pathLines(paths []Path) string {
	var lines []string
	for _, path := range paths {
		lines = append(lines, path.String())
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func TestPatterns(t *testing.T) {
	pod := parse(t, `{apiVersion: v1, kind: Pod, metadata: {annotations: {example.com/a: x, b: x}}, spec: {
  containers: [{name: web, image: a, args: [p, q], ports: [{name: http, containerPort: 80, hostPort: 1}]}, {name: log, image: b}]}}`)
	for text, want := range map[string]string{
		"spec.containers[*].image":                          "spec.containers[name=log].image spec.containers[name=web].image",
		".spec.containers[1].image":                         "spec.containers[name=log].image",
		"spec.containers[0].args[1]":                        "spec.containers[name=web].args[1]",
		"spec.containers[*].ports[name=http].hostPort":      "spec.containers[name=web].ports[containerPort=80,protocol=TCP].hostPort",
		"spec.containers[*].ports[name=http].containerPort": "spec.containers[name=web].ports[containerPort=80,protocol=TCP]",
		"metadata.annotations.example.com/a":                `metadata.annotations["example.com/a"]`,
		`metadata.annotations["example.com/a"]`:             `metadata.annotations["example.com/a"]`,
		"metadata.annotations.*":                            `metadata.annotations.b metadata.annotations["example.com/a"]`,
		"spec.containers.image":                             "",
		"spec.replicas":                                     "",
	} {
		pattern, err := ParsePattern(text)
		check(t, err)
		if got := pathLines(pattern.Find(pod, Options{})); got != want {
			t.Errorf("%s finds %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", ".", "/spec/replicas", "$.spec", "{.spec}", "spec..a", "spec.a[", "spec.a b", "a.b*", `spec.c[?(@.name=="a")].image`, "a[name==b]", "[0]"} {
		_, err := ParsePattern(text)
		wantInvalid(t, err, "invalid path")
	}
}

func TestPlaceholders(t *testing.T) {
	live := wrap(t, inContainer, `image: a, imagePullPolicy: Always, args: [a], workingDir: /, env: [{name: A, value: a}, {name: B, value: b}, {name: C}]`)
	desired := wrap(t, inContainer, `image: a, imagePullPolicy: "", args: [], workingDir: /x, env: [{name: B, value: "\n"}, {name: C, value: ""}]`)
	wantLines(t, []string{pathLines(Placeholders(live, desired, Options{}))}, "spec.containers[name=web].args spec.containers[name=web].env[name=B].value")
}

func TestKeep(t *testing.T) {
	for _, c := range []struct{ name, ours, theirs, desired, pattern, want string }{
		{"ours keeps its value", `image: a`, ``, `image: b`, "image", `image: a`},
		{"theirs is left out", `image: a`, `image: c`, `image: b`, "image", ``},
		{"what is absent stays so", ``, ``, `resources: {limits: {cpu: "1"}}`, "resources.limits.cpu", ``},
		{"a shared block", `resources: {limits: {cpu: "1"}}`, `resources: {limits: {memory: 1Gi}}`, ``, "resources", `resources: {limits: {cpu: "1"}}`},
		{"inside a whole list", `args: [a, b]`, `args: [a, c]`, `args: [x, y]`, "args[1]", `args: [x, c]`},
		{"a dropped item keeps its place", `env: [{name: A}, {name: B}, {name: C}]`, ``, `env: [{name: A}, {name: C}]`, "env[name=B]", `env: [{name: A}, {name: B}, {name: C}]`},
		{"a new item is written", `env: [{name: A, value: a}]`, ``, `env: [{name: B, value: b}]`, "env[*].value", `env: [{name: B, value: b}]`},
		{"a field goes with its block", `livenessProbe: {periodSeconds: 3, exec: {}}`, ``, ``, "livenessProbe.periodSeconds", ``},
	} {
		live, err := ServerSide(nil, wrap(t, inContainer, c.ours), us, Options{})
		check(t, err)
		live, err = ServerSide(live, wrap(t, inContainer, c.theirs), "other", Options{})
		check(t, err)
		pattern, err := ParsePattern("spec.containers[*]." + c.pattern)
		check(t, err)
		desired := wrap(t, inContainer, c.desired)
		got, err := Keep(live, desired, append(pattern.Find(live, Options{}), pattern.Find(desired, Options{})...), Options{Manager: us})
		check(t, err)
		if want := wrap(t, inContainer, c.want); !equal(got, want) {
			t.Errorf("%s: got %s, want %s", c.name, show(got), show(want))
		}
	}
}

func TestKeptFieldsNeitherChangeNorConflict(t *testing.T) {
	t.Parallel()
	opts := Options{Schema: widgetSchema(t), Manager: us}
	seeds(t, 400, func(r *rand.Rand) {
		generate := pick(r, randomDeployment, randomWidget)
		live, err := ServerSide(nil, generate(r), us, opts)
		check(t, err)
		live, err = ServerSide(live, generate(r), "other", opts)
		check(t, err)
		pattern, err := ParsePattern(pick(r, "spec", "metadata.labels.*", "spec.replicas", "spec.template.spec.containers", "spec.ports", "spec.free.nested", "spec.tags[*]"))
		check(t, err)
		desired := generate(r)
		paths := append(pattern.Find(live, opts), pattern.Find(desired, opts)...)
		kept, err := Keep(live, desired, paths, opts)
		check(t, err)
		conflicts, err := Conflicts(live, kept, us, opts)
		check(t, err)
		applied, err := ServerSide(live, kept, us, opts)
		check(t, err)
		for _, c := range conflicts {
			if slices.ContainsFunc(paths, c.Path.HasPrefix) {
				t.Errorf("conflict at %s", c.Path)
			}
		}
		for _, c := range Diff(live, applied, opts) {
			if slices.ContainsFunc(paths, c.Path.HasPrefix) {
				t.Errorf("changed: %s", changeLines([]Change{c}))
			}
		}
	})
}

func TestRenumberedPortReplacesItsNamesake(t *testing.T) {
	for _, c := range [][3]string{
		{`{name: http, port: 1}, {name: theirs, port: 2}`, `{name: http, port: 3}`, "[3 2]"},
		{`{port: 1}`, `{port: 3}`, "[3]"},
	} {
		merged, err := ThreeWay(nil, wrap(t, inService, "ports: ["+c[0]+"]"), wrap(t, inService, "ports: ["+c[1]+"]"), Options{})
		check(t, err)
		var got []any
		for _, port := range asList(asMap(merged["spec"])["ports"]) {
			got = append(got, asMap(port)["port"])
		}
		wantLines(t, []string{fmt.Sprint(got)}, c[2])
	}
}
