package apply

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply/internal/pods"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// Log is what one container wrote.
type Log struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Text      string `json:"text"`
}

// Pods returns the pods of a Deployment, ReplicaSet, StatefulSet, DaemonSet,
// Job or ReplicationController, oldest first. For a Pod it returns the live
// one, and for other kinds none.
func (c *Client) Pods(ctx context.Context, workload *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	if err := checkAwaitable([]*unstructured.Unstructured{workload}); err != nil {
		return nil, err
	}
	if pods.BelongTo(workload) && workload.GetNamespace() == "" {
		return nil, fmt.Errorf("%s has no namespace", RefOf(workload))
	}
	found, err := pods.OfEach(ctx, c.api, []*unstructured.Unstructured{workload})
	if err != nil {
		return nil, fmt.Errorf("finding the pods of %s: %w", RefOf(workload), publicError(err))
	}
	return found[0], nil
}

// LogOptions configure [Client.Logs].
type LogOptions struct {
	// Lines is the number of last lines of each container. Zero means all, up to 4 MiB.
	Lines int
	// Secrets have their values hidden, as in [WaitOptions].
	Secrets []*unstructured.Unstructured
}

// Logs returns the log of each container, init containers first, of the pods that
// [Client.Pods] finds. Containers that have not started are left out. With an
// error, it still returns the logs that could be read.
func (c *Client) Logs(ctx context.Context, podOrWorkload *unstructured.Unstructured, opts LogOptions) ([]Log, error) {
	found, err := c.Pods(ctx, podOrWorkload)
	if err != nil {
		return nil, err
	}
	var logs []Log
	for _, pod := range found {
		spec, _ := pod.Object["spec"].(map[string]any)
		for _, field := range []string{"initContainers", "containers"} {
			containers, _ := spec[field].([]any)
			for _, item := range containers {
				container, _ := item.(map[string]any)
				name, _ := container["name"].(string)
				logs = append(logs, Log{Pod: pod.GetName(), Container: name})
			}
		}
	}
	clean := newLogCleaner(opts.Secrets)
	err = parallel.Each(ctx, len(logs), 8, func(i int) (err error) {
		pod := Ref{Kind: "Pod", Namespace: podOrWorkload.GetNamespace(), Name: logs[i].Pod}
		logs[i].Text, err = pods.Log(ctx, c.api, pod.Namespace, pod.Name, logs[i].Container, opts.Lines, false)
		logs[i].Text = clean.hide(logs[i].Text)
		// The server calls it a bad request when the container has not started.
		if err == nil || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) {
			return nil
		}
		return fmt.Errorf("reading the log of container %s of %s: %w", logs[i].Container, pod, err)
	})
	return slices.DeleteFunc(logs, func(l Log) bool { return l.Text == "" }), err
}
