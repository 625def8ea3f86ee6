package merge

import (
	"fmt"
	"testing"
)

func TestDiff(t *testing.T) {
	for _, c := range []struct {
		wrapper, before, after string
		want                   []string
	}{
		{inSecret, ``, `data: {b: x, a.crt: z}`, []string{`added data["a.crt"] null "z"`, `added data.b null "x"`}},
		{inSecret, `metadata: {resourceVersion: "1"}`, `metadata: {resourceVersion: "2"}`, nil},
		{inContainer, `image: a`, `image: b`, []string{`changed spec.containers[name=web].image "a" "b"`}},
		{inService, `ports: [{port: 1}]`, `ports: [{port: 1, protocol: UDP}]`, []string{
			`removed spec.ports[port=1,protocol=TCP] {"port":1} null`, `added spec.ports[port=1,protocol=UDP] null {"port":1,"protocol":"UDP"}`,
		}},
		{inPod, `containers: [{name: a}, {name: b}]`, `containers: [{name: b}, {name: a}]`, []string{`changed spec.containers ["name=a","name=b"] ["name=b","name=a"]`}},
		{inContainer, `env: [{name: A}, {name: A}]`, `env: [{name: A}, {name: A, value: x}]`, []string{`added spec.containers[name=web].env[1].value null "x"`}},
		{inWidget, `a: [p, r, s]`, `a: [p, q, r, s]`, []string{`added spec.a[1] null "q"`}},
		{inWidget, `a: [{b: 1}]`, `a: [{b: 2}]`, []string{`changed spec.a[0].b 1 2`}},
		{inWidget, `a: {b: 1}`, `a: [1], b: null, c: {}`, []string{`changed spec.a {"b":1} [1]`, `added spec.b null null`, `added spec.c null {}`}},
	} {
		wantLines(t, changeLines(Diff(wrap(t, c.wrapper, c.before), wrap(t, c.wrapper, c.after), Options{})), c.want...)
	}
	wantLines(t, changeLines(Diff(object{"a": 1.0}, object{"a": int64(1)}, Options{})))
}

func TestDriftAndAdditions(t *testing.T) {
	desired := wrap(t, inContainer, `image: "web:1", tty: false, resources: {limits: {cpu: 0.5}}, env: [{name: A, valueFrom: {fieldRef: {fieldPath: a}}}]`)
	live := parse(t, `{apiVersion: v1, kind: Pod, status: {phase: Running}, spec: {containers: [
    {name: web, image: "web:2", resources: {limits: {cpu: 500m}}, env: [{name: A, valueFrom: {fieldRef: {fieldPath: a, apiVersion: v1}}}]},
    {name: proxy}]},
    metadata: {name: web, uid: u, labels: {team: a}, managedFields: [{manager: kubectl, operation: Update, fieldsV1: {"f:metadata": {"f:labels": {"f:team": {}}}}}]}}`)
	drift, err := Drift(live, desired, Options{})
	check(t, err)
	wantLines(t, changeLines(drift), `changed spec.containers[name=web].image "web:2" "web:1"`)

	additions, err := Additions(live, desired, Options{})
	check(t, err)
	var got []string
	for _, a := range additions {
		got = append(got, fmt.Sprint(a.Path, " ", a.Owners, " ", a.Default))
	}
	wantLines(t, got,
		`metadata.labels.team [kubectl] false`,
		`spec.containers[name=web].env[name=A].valueFrom.fieldRef.apiVersion [] true`,
		`spec.containers[name=proxy] [] false`)
}

func TestHugeExponentIsLeftAlone(t *testing.T) {
	wantLines(t, []string{show(canonicalQuantity("1e-999999999", true))}, `"1e-999999999"`)
}
