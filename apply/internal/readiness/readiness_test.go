package readiness

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	data, _ := yaml.YAMLToJSON([]byte("{" + text + "}"))
	tree, err := kubeapi.DecodeTree(data)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return &unstructured.Unstructured{Object: tree}
}

func TestStandardRules(t *testing.T) {
	const (
		gadget     = "apiVersion: example.test/v1, kind: Gadget, metadata: {generation: 2}, "
		deployment = "apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, spec: {replicas: 1, progressDeadlineSeconds: 9}, "
		onDelete   = "apiVersion: apps/v1, kind: StatefulSet, metadata: {generation: 2}, spec: {replicas: 2, updateStrategy: {type: OnDelete}}, "
		readyPod   = "apiVersion: v1, kind: Pod, metadata: {generation: 2}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}], "
		gateway    = "apiVersion: gateway.networking.k8s.io/v1, metadata: {generation: 2}, kind: "
		accepted   = "{conditions: [{type: Accepted, status: 'True', observedGeneration: 2}]}"
		rollout    = "apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {generation: 2}, "
		elastic    = "apiVersion: elasticsearch.k8s.elastic.co/v1, kind: Elasticsearch, "
		missedAt1  = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded, lastUpdateTime: '2026-01-01T00:00:00Z'}]"
		missedAt2  = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded, lastUpdateTime: '2026-01-02T00:00:00Z'}]"
	)
	for name, c := range map[string]struct {
		live, first string
		want        string
	}{
		"no status":                        {live: gadget, want: Ready},
		"not ready":                        {live: gadget + "status: {conditions: [{type: Ready, status: 'False'}]}", want: Pending},
		"ready a generation ago":           {live: gadget + "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", want: Pending},
		"stalled":                          {live: gadget + "status: {conditions: [{type: Stalled, status: 'True', observedGeneration: 2}]}", want: Failed},
		"stalled a generation ago":         {live: gadget + "status: {conditions: [{type: Stalled, status: 'True', observedGeneration: 1}]}", want: Pending},
		"generation as text":               {live: gadget + "status: {observedGeneration: abc}", want: Ready},
		"the same, not ready":              {live: gadget + "status: {observedGeneration: abc, conditions: [{type: Ready, status: 'False'}]}", want: Pending},
		"status of another shape":          {live: gadget + "status: [1]", want: Ready},
		"deadline":                         {live: deployment + "status: {observedGeneration: 2, " + missedAt1 + "}", want: Failed},
		"deadline, not observed":           {live: deployment + "status: {observedGeneration: 1, " + missedAt1 + "}", want: Pending},
		"deadline, inherited":              {live: deployment + "status: {observedGeneration: 2, " + missedAt1 + "}", first: deployment + "status: {observedGeneration: 1, " + missedAt1 + "}", want: Pending},
		"deadline, missed again":           {live: deployment + "status: {observedGeneration: 2, " + missedAt2 + "}", first: deployment + "status: {observedGeneration: 1, " + missedAt1 + "}", want: Failed},
		"failed pod":                       {live: "apiVersion: v1, kind: Pod, status: {phase: Failed}", want: Failed},
		"unschedulable pod":                {live: "apiVersion: v1, kind: Pod, status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}", want: Pending},
		"Job that will be retried":         {live: "apiVersion: batch/v1, kind: Job, status: {failed: 2}", want: Pending},
		"Job that is being stopped":        {live: "apiVersion: batch/v1, kind: Job, status: {conditions: [{type: FailureTarget, status: 'True'}]}", want: Failed},
		"CRD not established":              {live: "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, status: {conditions: null}", want: Pending},
		"terminating":                      {live: "apiVersion: v1, kind: ConfigMap, metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", want: Pending},
		"StatefulSet updated by hand, new": {live: onDelete + "status: {replicas: 0}", want: Pending},
		"the same, one pod short":          {live: onDelete + "status: {observedGeneration: 2, readyReplicas: 1}", want: Pending},
		"the same, not updated":            {live: onDelete + "status: {observedGeneration: 2, readyReplicas: 2, updatedReplicas: 0}", want: Ready},
		"ReplicationController":            {live: "apiVersion: v1, kind: ReplicationController, spec: {replicas: 1}", want: Pending},
		"APIService that is down":          {live: "apiVersion: apiregistration.k8s.io/v1, kind: APIService, status: {conditions: [{type: Available, status: 'False'}]}", want: Pending},
		"pod of an old generation":         {live: readyPod + "observedGeneration: 1}", want: Pending},
		"pod of this generation":           {live: readyPod + "observedGeneration: 2}", want: Ready},
		"pod on an older node":             {live: readyPod + "}", want: Ready},
		"Gateway, not programmed":          {live: gateway + "Gateway, status: {conditions: [{type: Accepted, status: 'True'}]}", want: Pending},
		"Gateway, programmed":              {live: gateway + "Gateway, status: {conditions: [{type: Programmed, status: 'True', observedGeneration: 2}]}", want: Ready},
		"route, accepted":                  {live: gateway + "HTTPRoute, status: {parents: [" + accepted + "]}", want: Ready},
		"route, refused by one":            {live: gateway + "HTTPRoute, status: {parents: [" + accepted + ", {conditions: [{type: Accepted, status: 'False'}]}]}", want: Pending},
		"route, a generation ago":          {live: gateway + "HTTPRoute, status: {parents: [{conditions: [{type: Accepted, status: 'True', observedGeneration: 1}]}]}", want: Pending},
		"route without a backend":          {live: gateway + "GRPCRoute, status: {parents: [{conditions: [{type: Accepted, status: 'True'}, {type: ResolvedRefs, status: 'False'}]}]}", want: Pending},
		"route of no controller":           {live: gateway + "HTTPRoute, status: {parents: []}", want: Ready},
		"Rollout, healthy":                 {live: rollout + "status: {phase: Healthy, observedGeneration: '2'}", want: Ready},
		"Rollout, was degraded":            {live: rollout + "status: {phase: Degraded, observedGeneration: '1'}", want: Pending},
		"Rollout, degraded":                {live: rollout + "status: {phase: Degraded, observedGeneration: '2'}", want: Failed},
		"Prometheus, in part":              {live: "apiVersion: monitoring.coreos.com/v1, kind: Prometheus, status: {conditions: [{type: Reconciled, status: 'True'}, {type: Available, status: Degraded}]}", want: Pending},
		"Elasticsearch, yellow":            {live: elastic + "status: {phase: Ready, health: yellow}", want: Ready},
		"Elasticsearch, red":               {live: elastic + "status: {phase: Ready, health: red}", want: Pending},
		"DaemonSet updated by hand":        {live: "apiVersion: apps/v1, kind: DaemonSet, metadata: {generation: 2}, spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 1, numberReady: 1}", want: Ready},
	} {
		if c.first == "" {
			c.first = c.live
		}
		if got := (&Judge{Jobs: true}).Ready(parse(t, c.live), parse(t, c.first)); got.State != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestDefaultsAreNoStatus(t *testing.T) {
	for fields, want := range map[string]bool{"f:spec": true, "f:status": false} {
		live := parse(t, "apiVersion: example.test/v1, kind: Gadget, status: {phase: New}, metadata: {managedFields: [{fieldsV1: {'"+fields+"': {}}}]}")
		if got := (&Judge{}).Ready(live, live); got.NoStatus != want {
			t.Errorf("with %s owned: %+v", fields, got)
		}
	}
}

func TestLegacyRules(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 4, strategy: {rollingUpdate: {maxUnavailable: 25%, maxSurge: 1}}}, "
		daemonSet  = "apiVersion: apps/v1, kind: DaemonSet, spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 1}}}, "
		balancer   = "apiVersion: v1, kind: Service, spec: {type: LoadBalancer, clusterIP: 10.0.0.1}, "
	)
	for text, want := range map[string]string{
		deployment + "status: {replicas: 4, updatedReplicas: 4, readyReplicas: 3}":                      Ready,
		deployment + "status: {replicas: 4, updatedReplicas: 4, readyReplicas: 2}":                      Pending,
		deployment + "status: {replicas: 5, updatedReplicas: 2, readyReplicas: 4}":                      Pending,
		"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 1, strategy: {type: Recreate}}":        Pending,
		daemonSet + "status: {desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberReady: 2}":    Ready,
		daemonSet + "status: {desiredNumberScheduled: 3, updatedNumberScheduled: 2, numberReady: 3}":    Pending,
		"apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 1, updateStrategy: {type: OnDelete}}": Ready,
		balancer: Pending,
		balancer + "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}":                                   Ready,
		"apiVersion: v1, kind: Service, spec: {type: ExternalName}":                                         Ready,
		"apiVersion: example.test/v1, kind: Gadget, status: {conditions: [{type: Ready, status: 'False'}]}": Ready,
	} {
		if got := (&Judge{Legacy: true}).Ready(parse(t, text), nil); got.State != want {
			t.Errorf("%s: got %+v, want %s", text, got, want)
		}
	}
}

func TestChecks(t *testing.T) {
	live := parse(t, `apiVersion: example.test/v1, kind: Gadget, metadata: {generation: 2}, spec: {size: 10},
  status: {phase: Up, size: 9, version: "1.10", open: true, nodes: [{name: a, up: true}, {name: b, up: false}],
    conditions: [{type: Synced, status: "True"}, {type: Old, status: "True", observedGeneration: 1}]}`)
	for check, want := range map[Check][2]bool{ // as a check of Ready, and of Failed
		{Condition: "Synced"}:                                          {true, true},
		{Condition: "Synced", Value: "false"}:                          {},
		{Condition: "Old"}:                                             {},
		{Condition: "Other", Operator: "!=", Value: "False"}:           {true, true},
		{Path: "{.status.phase}", Value: "Up"}:                         {true, true},
		{Path: "status.open", Value: "true"}:                           {true, true},
		{Path: ".status.version", Value: "1.1"}:                        {},
		{Path: ".status.other", Operator: "!=", Value: "x"}:            {},
		{Path: ".status.other.deeper[3]", Operator: "absent"}:          {true, true},
		{Path: ".status.phase[0]", Operator: "exists"}:                 {},
		{Path: ".status.size", Operator: "<", ValuePath: ".spec.size"}: {true, true},
		{Path: ".status.size", Operator: ">=", Value: "9"}:             {true, true},
		{Path: ".status.size", Operator: ">", Value: "9"}:              {},
		{Path: ".status.nodes[*].up", Value: "true"}:                   {false, true},
		{Path: `$.status.nodes[?(@.name=="a")].up`, Value: "true"}:     {true, true},
	} {
		if err := check.validate(); err != nil {
			t.Errorf("%+v: %v", check, err)
		}
		ready, _ := (&Rule{Ready: []Check{check}}).judge(live)
		failed, _ := (&Rule{Failed: []Check{check}}).judge(live)
		if got := [2]bool{ready.State == Ready, failed.State == Failed}; got != want {
			t.Errorf("%+v: got %v, want %v", check, got, want)
		}
	}
}

func TestBadChecksAreRefused(t *testing.T) {
	bad := []Check{
		{}, {Path: ".a"}, {Path: ".a", Operator: "=", Value: "1"}, {Path: ".a", Operator: "<", Value: "many"}, {Path: ".a", Operator: "exists", Value: "1"},
		{Path: ".a", Value: "1", ValuePath: ".b"}, {Path: ".a", ValuePath: ".b["}, {Condition: "A", Operator: ">"},
	}
	for _, path := range []string{".", "{}", "{.a", ".a[", ".a]", ".a.", ".a b", ".a[x y]", "{.a}{.b}", "{.a}=1", ".a==1", `.a[?(@.b="c")]`, `.a[?(@.b==c)]`, "{range .a}"} {
		bad = append(bad, Check{Path: path, Value: "1"})
	}
	for _, check := range bad {
		if check.validate() == nil {
			t.Errorf("%+v passed", check)
		}
	}
	for _, rule := range popularRules {
		if err := rule.Validate(); err != nil {
			t.Errorf("%s: %v", rule.Kind, err)
		}
	}
}

func TestOrderOfRules(t *testing.T) {
	live := parse(t, "apiVersion: v1, kind: ConfigMap, metadata: {name: c}")
	lacks := func(name, field string) Rule {
		return Rule{Kind: "ConfigMap", Name: name, Ready: []Check{{Path: field, Operator: "exists"}}}
	}
	judge := Judge{
		Rules:       []Rule{lacks("other", "other"), lacks("", "kind-wide"), lacks("c", "named")},
		Funcs:       map[schema.GroupKind]Func{{Kind: "ConfigMap"}: func(*unstructured.Unstructured) (string, string) { return Pending, "func is not set" }},
		ClientRules: []Rule{lacks("", "client")},
	}
	for _, want := range []string{"named", "kind-wide", "func", "client"} {
		if got := judge.Ready(live, live).Message; got != want+" is not set" {
			t.Errorf("got %q, want the rule %s", got, want)
		}
		if len(judge.Rules) > 1 {
			judge.Rules = judge.Rules[:len(judge.Rules)-1]
		} else {
			judge.Funcs = nil
		}
	}
}
