package apply

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestJudgeReadiness(t *testing.T) {
	const (
		gadget     = "apiVersion: example.test/v1, kind: Gadget, metadata: {generation: 2}, "
		deployment = "apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, spec: {replicas: 1, progressDeadlineSeconds: 9}, "
		missedAt1  = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded, lastUpdateTime: '2026-01-01T00:00:00Z'}]"
		missedAt2  = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded, lastUpdateTime: '2026-01-02T00:00:00Z'}]"
	)
	parse := func(text string) *unstructured.Unstructured {
		data, _ := yaml.YAMLToJSON([]byte("{" + text + "}"))
		u, err := decodeObject(data)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return u
	}
	for name, c := range map[string]struct {
		live, first string
		want        State
	}{
		"no status":                 {live: gadget, want: Ready},
		"not ready":                 {live: gadget + "status: {conditions: [{type: Ready, status: 'False'}]}", want: Pending},
		"ready a generation ago":    {live: gadget + "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", want: Pending},
		"stalled":                   {live: gadget + "status: {conditions: [{type: Stalled, status: 'True', observedGeneration: 2}]}", want: Failed},
		"stalled a generation ago":  {live: gadget + "status: {conditions: [{type: Stalled, status: 'True', observedGeneration: 1}]}", want: Pending},
		"generation as text":        {live: gadget + "status: {observedGeneration: abc}", want: Ready},
		"the same, not ready":       {live: gadget + "status: {observedGeneration: abc, conditions: [{type: Ready, status: 'False'}]}", want: Pending},
		"status of another shape":   {live: gadget + "status: [1]", want: Ready},
		"deadline":                  {live: deployment + "status: {observedGeneration: 2, " + missedAt1 + "}", want: Failed},
		"deadline, not observed":    {live: deployment + "status: {observedGeneration: 1, " + missedAt1 + "}", want: Pending},
		"deadline, inherited":       {live: deployment + "status: {observedGeneration: 2, " + missedAt1 + "}", first: deployment + "status: {observedGeneration: 1, " + missedAt1 + "}", want: Pending},
		"deadline, missed again":    {live: deployment + "status: {observedGeneration: 2, " + missedAt2 + "}", first: deployment + "status: {observedGeneration: 1, " + missedAt1 + "}", want: Failed},
		"failed pod":                {live: "apiVersion: v1, kind: Pod, status: {phase: Failed}", want: Failed},
		"unschedulable pod":         {live: "apiVersion: v1, kind: Pod, status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}", want: Pending},
		"Job that will be retried":  {live: "apiVersion: batch/v1, kind: Job, status: {failed: 2}", want: Pending},
		"Job that is being stopped": {live: "apiVersion: batch/v1, kind: Job, status: {conditions: [{type: FailureTarget, status: 'True'}]}", want: Failed},
		"CRD not established":       {live: "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, status: {conditions: null}", want: Pending},
		"terminating":               {live: "apiVersion: v1, kind: ConfigMap, metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", want: Pending},
		"DaemonSet updated by hand": {live: "apiVersion: apps/v1, kind: DaemonSet, metadata: {generation: 2}, spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 1, numberReady: 1}", want: Ready},
	} {
		if c.first == "" {
			c.first = c.live
		}
		if got := judgeReadiness(parse(c.live), parse(c.first), &WaitOptions{Jobs: true}); got.state != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestLongLogLinesAreCutAfterHiding(t *testing.T) {
	padding := strings.Repeat("x", maxLogLineRunes-5)
	got := newLogCleaner([]*unstructured.Unstructured{{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "stringData": map[string]any{"t": "made-up-token"}}}}).lines(padding + " made-up-token and more")
	if want := padding + " (hid…"; len(got) != 1 || got[0] != want {
		t.Errorf("got %q", got)
	}
}
