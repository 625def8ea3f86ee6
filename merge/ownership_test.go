package merge

import (
	"fmt"
	"testing"
)

const sharedPod = `
apiVersion: v1
kind: Pod
spec: {containers: [{name: web, image: a, args: [x]}]}
metadata:
  labels: {a.b: c, unowned: d}
  managedFields:
  - manager: helm
    operation: Update
    apiVersion: v1
    time: "2026-01-02T03:04:05Z"
    fieldsV1: {"f:metadata": {"f:labels": {}}, "f:spec": {"f:containers": {'k:{"name":"web"}': {.: {}, "f:name": {}, "f:args": {}}}}}
  - manager: kubectl
    operation: Update
    apiVersion: v1
    fieldsV1: {"f:metadata": {"f:labels": {"f:a.b": {}}}, "f:spec": {"f:containers": {'k:{"name":"web"}': {"f:image": {}}}}}
`

func managedBy(manager string) func(Owner) bool {
	return func(o Owner) bool { return o.Manager == manager }
}

func TestOwners(t *testing.T) {
	o, err := ReadOwnership(parse(t, sharedPod))
	check(t, err)
	for text, want := range map[string]string{
		`spec.containers[name=web].image`:   "[kubectl]",
		`spec.containers[name=web].args[0]`: "[helm]",
		`spec.containers[name=web]`:         "[helm kubectl]",
		`.metadata.labels.a.b`:              "[kubectl]",
		`metadata.labels.unowned`:           "[]",
	} {
		wantLines(t, []string{text + fmt.Sprint(o.Owners(mustPath(t, text)))}, text+want)
	}
	wantLines(t, []string{fmt.Sprint(o.Fields(managedBy("kubectl")))}, `[metadata.labels["a.b"] spec.containers[name=web].image]`)
}

func TestEditOwnership(t *testing.T) {
	live := parse(t, sharedPod)
	o, err := ReadOwnership(live)
	check(t, err)
	done := []bool{
		o.Transfer(managedBy("helm"), "helm"),
		o.Transfer(managedBy("helm"), "helm"),
		o.Transfer(managedBy("kubectl"), "helm", mustPath(t, "spec")),
		o.Drop(managedBy("helm"), mustPath(t, "spec.containers[name=web].args"), mustPath(t, "metadata")),
		o.Drop(managedBy("helm"), mustPath(t, "status")),
	}
	o.Claim("helm", mustPath(t, "metadata.labels.unowned"))
	again, err := ReadOwnership(object{"metadata": object{"managedFields": o.ManagedFields()}})
	check(t, err)
	wantLines(t,
		[]string{fmt.Sprint(done), show(again.Entries()[0]), fmt.Sprint(again.Fields(managedBy("helm"))), fmt.Sprint(again.Fields(managedBy("kubectl"))), show(live)},
		"[true false true true false]",
		`{"manager":"helm","operation":"Apply","apiVersion":"v1","time":"2026-01-02T03:04:05Z"}`,
		"[metadata.labels.unowned spec.containers[name=web].image spec.containers[name=web].name]",
		`[metadata.labels["a.b"]]`, show(parse(t, sharedPod)))
}

func TestMalformedManagedFields(t *testing.T) {
	for fields, want := range map[string]string{
		`text`:                                "metadata.managedFields: expected a list",
		`[7]`:                                 "metadata.managedFields[0]: operation",
		`[{operation: Apply, time: soon}]`:    "time is not",
		`[{operation: Apply, fieldsType: V}]`: "fieldsType",
		`[{operation: Apply, fieldsV1: [a]}]`: "fieldsV1",
		`[{operation: Apply, fieldsV1: {"f:a": 1}}]`:  "fieldsV1",
		`[{operation: Apply, fieldsV1: {"k:{": {}}}]`: "fieldsV1",
	} {
		live := wrap(t, inConfigMap, "metadata: {managedFields: "+fields+"}")
		_, err := Conflicts(live, wrap(t, inConfigMap, ""), us, Options{})
		wantInvalid(t, err, want)
	}
}

func TestBlankKeyIsNotProved(t *testing.T) {
	live, err := ServerSide(nil, wrap(t, inService, `ports: [{port: 53, protocol: TCP}]`), us, Options{})
	check(t, err)
	for protocol, want := range map[string]bool{`TCP`: true, `null`: false, `""`: false} {
		desired := wrap(t, inService, `ports: [{port: 53, protocol: `+protocol+`}]`)
		desired["metadata"] = object{}
		if got := Unchanged(live, desired, us, Options{}); got != want {
			t.Errorf("with protocol %s: got %v", protocol, got)
		}
	}
}

func TestUnchangedPreconditions(t *testing.T) {
	desired := wrap(t, inConfigMap, `metadata: {name: a}, data: {a: b}`)
	live, err := ServerSide(nil, desired, us, Options{})
	check(t, err)
	if !Unchanged(live, desired, us, Options{}) || Unchanged(nil, desired, us, Options{}) || Unchanged(live, nil, us, Options{}) {
		t.Fatal("wrong for the object as applied, or for nil")
	}
	for text, value := range map[string]any{
		"metadata.deletionTimestamp":           "2026-01-01T00:00:00Z",
		"metadata.name":                        "b",
		"metadata.managedFields[0].apiVersion": "v2",
		"metadata.managedFields[0].manager":    "other",
		"metadata.managedFields[1]":            object{"manager": us, "operation": OperationUpdate},
		"data.a":                               "c",

		`metadata.managedFields[0].fieldsV1["f:data"]["f:dropped"]`: object{},
	} {
		edited, err := mustPath(t, text).Set(live, value)
		check(t, err)
		if Unchanged(edited, desired, us, Options{}) {
			t.Errorf("proved unchanged in spite of %s", text)
		}
	}
}
