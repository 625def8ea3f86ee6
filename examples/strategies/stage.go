package main

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
)

const registry = "example.invalid/"

type strategy struct {
	name   string
	method apply.Method
	twoWay bool
	answer apply.Resolution // to each conflict
}

var strategies = []strategy{
	{name: "two-way", method: apply.ClientSide, twoWay: true},
	{name: "three-way", method: apply.ClientSide, answer: apply.Force},
	{name: "server-side", method: apply.ServerSide, answer: apply.Fail},
	{name: "server-side-yield", method: apply.ServerSide, answer: apply.Yield},
}

// stage is where the chart and a person take turns, each under their own name.
type stage struct {
	chart, person *apply.Client
	namespace     string
}

// play installs, edits and upgrades a Deployment, and returns what became of it.
func (s stage) play(ctx context.Context, strategy strategy) (*unstructured.Unstructured, []apply.Conflict, error) {
	old := s.deployment(strategy.name, 3, map[string]any{"tier": "front"}, container("web", "1"))
	edit := s.deployment(strategy.name, 5, map[string]any{"team": "ops"}, container("web", "1"), container("proxy", "1"))
	desired := s.deployment(strategy.name, 3, map[string]any{}, container("web", "2"))

	live, err := s.chart.Create(ctx, old, strategy.method)
	if err != nil {
		return nil, nil, err
	}
	change, err := s.person.Plan(ctx, apply.Request{Desired: edit, Live: live, Method: apply.ClientSide})
	if err != nil {
		return nil, nil, err
	}
	if live, err = s.person.Commit(ctx, change); err != nil {
		return nil, nil, err
	}

	if strategy.twoWay {
		// The SDK has no two-way method, so merge here and write the outcome.
		if desired.Object, err = merge.TwoWay(old.Object, live.Object, desired.Object, merge.Options{}); err != nil {
			return nil, nil, err
		}
	}
	change, err = s.chart.Plan(ctx, apply.Request{
		Previous: []*unstructured.Unstructured{old}, Live: live, Desired: desired, Method: strategy.method,
		OnConflict: func(apply.Conflict) apply.Resolution { return strategy.answer },
	})
	if err == nil {
		live, err = s.chart.Commit(ctx, change)
	}
	if err != nil && !errors.As(err, new(*apply.ConflictError)) {
		return nil, nil, err
	}
	return live, change.Conflicts, nil
}

// deployment is paused, so that a real cluster starts no pods for it.
func (s stage) deployment(name string, replicas int64, labels map[string]any, containers ...any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apps/v1",
		"kind":       "Deployment",
		"metadata":   map[string]any{"name": name, "namespace": s.namespace, "labels": labels},
		"spec": map[string]any{
			"paused":   true,
			"replicas": replicas,
			"selector": map[string]any{"matchLabels": map[string]any{"app": name}},
			"template": map[string]any{
				"metadata": map[string]any{"labels": map[string]any{"app": name}},
				"spec":     map[string]any{"containers": containers},
			},
		},
	}}
}

func container(name, tag string) any {
	return map[string]any{"name": name, "image": registry + name + ":" + tag}
}
