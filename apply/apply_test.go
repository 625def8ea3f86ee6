package apply_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

func (s *story) applyAll(opts apply.ApplyOptions, texts ...string) ([]*apply.Change, error) {
	var objects objectList
	for _, text := range texts {
		objects = append(objects, parseObject(s, strings.ReplaceAll(text, "NS", s.namespace)))
	}
	s.subject = s.object(texts[0])
	if opts.Namespace == "" {
		opts.Namespace = s.namespace
	}
	return s.client.Apply(s.Context(), objects, opts)
}

func TestApplyTakesTurnsWithKubectl(t *testing.T) {
	s := newStory(t, apply.LastApplied)
	one, two := web{labels: "type: front"}.String(), web{tag: "2", labels: "zone: a"}.String()
	s.kubectl("---\n"+one, "apply", "-f-")
	changes, err := s.applyAll(apply.ApplyOptions{}, one)
	if s.must(err); changes[0].Action != apply.Unchanged {
		t.Errorf("what kubectl applied is %s: %v", changes[0].Action, changes[0].Fields)
	}
	s.edit("metadata: {labels: {team: ops}}")
	changes, err = s.applyAll(apply.ApplyOptions{}, two)
	if s.must(err); len(changes[0].Conflicts) > 0 {
		t.Errorf("conflicts: %v", changes[0].Conflicts)
	}
	s.expect("metadata.labels", `{"app":"web","team":"ops","zone":"a"}`)
	if out := s.kubectl("---\n"+two, "apply", "-f-"); !strings.Contains(out, "unchanged") {
		t.Errorf("kubectl says %s", out)
	}
	s.kubectl("---\n"+one, "apply", "-f-")
	s.expect("metadata.labels", `{"app":"web","team":"ops","type":"front"}`)

	s.edit(`metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"metadata": ['}}`)
	changes, err = s.applyAll(apply.ApplyOptions{}, two)
	if s.must(err); len(changes[0].Warnings) != 1 {
		t.Errorf("warnings: %v", changes[0].Warnings)
	}
	s.expect("metadata.labels", `{"app":"web","team":"ops","type":"front","zone":"a"}`)
}

func TestApplyOrdersWhatDependsOnOthers(t *testing.T) {
	s := newStory(t, apply.LastApplied)
	texts := []string{
		gadgetWith("size: 1"), podWith("serviceAccountName: robot", ""), gadgetCRD(gadgetSchema), gadgetWith("size: 1"),
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}`, `{apiVersion: v1, kind: Namespace, metadata: {name: NS-new}}`,
	}
	for _, step := range []struct {
		dryRun bool
		action apply.Action
		writes int
	}{{true, apply.Create, 0}, {false, apply.Create, 5}, {false, apply.Unchanged, 0}} {
		s.traffic.Reset()
		changes, err := s.applyAll(apply.ApplyOptions{Namespace: s.namespace + "-new", DryRun: step.dryRun}, texts...)
		s.must(err)
		for _, change := range changes {
			if change.Action != step.action {
				t.Errorf("%s is %s, want %s", change.Object, change.Action, step.action)
			}
		}
		if writes := s.traffic.Requests(faults.Writes); len(changes) != 5 || len(writes) != step.writes {
			t.Errorf("%d changes, writes %v", len(changes), writes)
		}
	}
}

func TestApplyWritesNothingIfAnythingIsRefused(t *testing.T) {
	s := newStory(t, apply.LastApplied)
	_, err := s.applyAll(apply.ApplyOptions{}, configMapWith(""), secretWith("typo: 1"), web{spec: "replicas: -1"}.String())
	if !errors.As(err, new(*apply.RefusedError)) || !strings.Contains(err.Error(), "typo") || !strings.Contains(err.Error(), "replicas") {
		t.Errorf("got %v", err)
	}
	if _, err := s.applyAll(apply.ApplyOptions{}, configMapWith(""), configMapWith("data: {a: b}")); err == nil {
		t.Error("an object defined twice was accepted")
	}
	if writes := s.traffic.Requests(faults.Writes); len(writes) > 0 {
		t.Errorf("writes: %v", writes)
	}
}
