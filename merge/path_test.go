package merge

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
)

var canonicalPaths = []string{
	``, `spec.containers[name=web].image`, `ports[port=53,protocol=TCP]`, `metadata.labels["a.b/c"]`, `args[0]`, `["a b"][""].c`,
	`finalizers[=example.com/a]`, `env[name="53"]`, `env[name="true"]`, `env[name=""]`, `a[on=true,ratio=0.5]`, `a["k,"="x]\n"]`,
	`volumeMounts[mountPath=/etc/web]`, `a[id=9007199254740993]`,
}

func TestPathText(t *testing.T) {
	for _, text := range canonicalPaths {
		data, err := json.Marshal(mustPath(t, text))
		check(t, err)
		var p Path
		check(t, json.Unmarshal(data, &p))
		wantLines(t, []string{p.String()}, text)
	}
	for _, text := range []string{`a..b`, `a.`, `a[`, `a[]`, `a[-1]`, `a[b=]`, `a[b=c,]`, `a["b]`, `a[0]b`, `a]`, `]`} {
		_, err := ParsePath(text)
		wantInvalid(t, err, "expected")
	}
}

func FuzzParsePath(f *testing.F) {
	for _, text := range append(canonicalPaths, `.spec.containers[name="web"].image`, `.data..a`) {
		f.Add(text)
	}
	f.Fuzz(checkPath)
}

func TestRandomPaths(t *testing.T) {
	seeds(t, 20000, func(r *rand.Rand) {
		var text string
		for range r.IntN(9) {
			text += pick(r, "spec", ".", "[", "]", "[a=", "[=", ",b=", `"`, `\`, "0", "-", "1e30", "0.5", "null", " ", "{}", "\xff")
		}
		checkPath(t, text)
	})
}

func checkPath(t *testing.T, text string) {
	p, err := ParsePath(text)
	if err != nil {
		return
	}
	if again := mustPath(t, p.String()); !again.Equal(p) {
		t.Errorf("%q prints as %q, which reads as %q", text, p, again)
	}
	if changed, err := p.Set(object{"spec": []any{nil, object{"a": "spec"}}}, "x"); err == nil {
		p.Remove(changed)
	}
}

func TestServerPaths(t *testing.T) {
	for _, c := range []struct{ object, text, want string }{
		{`{}`, `.spec.ports[protocol="TCP",port=53].name`, `spec.ports[port=53,protocol=TCP].name`},
		{`{}`, `.metadata.finalizers[="a/b"]`, `metadata.finalizers[=a/b]`},
		{`{}`, `.metadata.labels.app.kubernetes.io/name`, `metadata.labels["app.kubernetes.io/name"]`},
		{`{apiVersion: v1, kind: Secret, data: {a: x}}`, `.data.a.conf`, `data["a.conf"]`},
		{`{apiVersion: v1, kind: Secret, data: {a: x, a.conf: x}}`, `.data.a`, `data.a`},
		{`{apiVersion: v1, kind: Secret}`, `.data..dockerconfigjson`, `data[".dockerconfigjson"]`},
		{`{spec: {a: {c: 1}, a.b: {c.d: [1]}}}`, `.spec.a.b.c.d[0]`, `spec["a.b"]["c.d"][0]`},
	} {
		wantLines(t, []string{mustPath(t, c.text).Resolve(parse(t, c.object)).String()}, c.want)
	}
}

func TestGetSetRemove(t *testing.T) {
	service := wrap(t, inService, `ports: [{port: 53, name: a}], selector: {a.b: c}`)
	before := show(service)
	get := func(text string) string {
		if v, ok := mustPath(t, text).Get(service); ok {
			return show(v)
		}
		return "absent"
	}
	wantLines(t,
		[]string{get(`spec.ports[port=53,protocol=TCP].name`), get(`spec.ports[port=53,protocol=UDP]`), get(`.spec.selector.a.b`), get(`spec.ports[1]`), get(`kind.x`)},
		`"a"`, "absent", `"c"`, "absent", "absent")

	changed, err := mustPath(t, `spec.ports[port=53,protocol=UDP].name`).Set(service, "b")
	check(t, err)
	changed = mustPath(t, `.spec.selector.a.b`).Remove(mustPath(t, `spec.ports[port=53,protocol=TCP]`).Remove(changed))
	wantLines(t, []string{show(changed["spec"]), show(service)}, `{"ports":[{"name":"b","port":53,"protocol":"UDP"}],"selector":{}}`, before)

	for text, want := range map[string]string{`kind.x`: "not a map", `spec[0]`: "not a list", `spec.ports[5]`: "only 1 items", ``: "must be a map"} {
		_, err := mustPath(t, text).Set(service, 1)
		wantInvalid(t, err, want)
	}
}
