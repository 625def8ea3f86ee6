package apply

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// maxLogBytes bounds the log of one container.
const maxLogBytes = 4 << 20

// Log is what one container wrote.
type Log struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Text      string `json:"text"`
}

func hasPods(r Ref) bool {
	switch r.Group + "/" + r.Kind {
	case "apps/Deployment", "apps/ReplicaSet", "apps/StatefulSet", "apps/DaemonSet", "batch/Job", "/ReplicationController":
		return true
	}
	return false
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
	ref, podKind := RefOf(workload), schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	switch {
	case !isCorePod(ref) && !hasPods(ref):
		return nil, nil
	case ref.Namespace == "":
		return nil, fmt.Errorf("%s has no namespace", ref)
	case isCorePod(ref):
		pod, err := c.Get(ctx, podKind, ref.Namespace, ref.Name)
		if pod == nil {
			return nil, err
		}
		return []*unstructured.Unstructured{pod}, nil
	}
	selector, err := podSelector(workload)
	if err != nil {
		return nil, fmt.Errorf("reading the selector of %s: %w", ref, err)
	}
	pods, err := c.List(ctx, podKind, ref.Namespace, selector)
	if err != nil {
		return nil, err
	}
	// Selectors of different workloads often overlap.
	pods = slices.DeleteFunc(pods, func(pod *unstructured.Unstructured) bool { return !controlsPod(workload, pod) })
	slices.SortFunc(pods, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), strings.Compare(a.GetName(), b.GetName()))
	})
	return pods, nil
}

func controlsPod(workload, pod *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(pod)
	switch {
	case owner == nil:
		return false
	case workload.GetKind() == "Deployment":
		return owner.Kind == "ReplicaSet" && owner.Name == workload.GetName()+"-"+pod.GetLabels()["pod-template-hash"]
	case workload.GetUID() != "":
		return owner.UID == workload.GetUID()
	default:
		return owner.Kind == workload.GetKind() && owner.Name == workload.GetName()
	}
}

// podSelector returns the workload's selector or, where the server has yet to
// fill that in, its pod template's labels.
func podSelector(workload *unstructured.Unstructured) (string, error) {
	spec, _ := workload.Object["spec"].(map[string]any)
	tree, _ := spec["selector"].(map[string]any)
	switch {
	case tree == nil && workload.GetKind() == "Job":
		return labels.Set{"job-name": workload.GetName()}.String(), nil
	case tree == nil || workload.GetKind() == "ReplicationController":
		set, _, err := unstructured.NestedStringMap(spec, "template", "metadata", "labels")
		return labels.Set(set).String(), err
	}
	var typed metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(tree, &typed); err != nil {
		return "", err
	}
	selector, err := metav1.LabelSelectorAsSelector(&typed)
	if err != nil {
		return "", err
	}
	return selector.String(), nil
}

// LogOptions configure [Client.Logs].
type LogOptions struct {
	// Lines is the number of last lines of each container. Zero means all, up to 4 MiB.
	Lines int
	// Secrets have their values hidden, as in [WaitOptions].
	Secrets []*unstructured.Unstructured
}

// Logs returns the log of each container, init containers first, of the pods
// that [Client.Pods] finds. Containers that have not started are left out.
// Beside an error, it returns the logs that could be read.
func (c *Client) Logs(ctx context.Context, podOrWorkload *unstructured.Unstructured, opts LogOptions) ([]Log, error) {
	pods, err := c.Pods(ctx, podOrWorkload)
	if err != nil {
		return nil, err
	}
	var logs []Log
	for _, pod := range pods {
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
		logs[i].Text, err = c.containerLog(ctx, pod, logs[i].Container, opts.Lines, false)
		logs[i].Text = clean.hide(logs[i].Text)
		// The server calls it a bad request when the container has not started.
		if err == nil || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) {
			return nil
		}
		return fmt.Errorf("reading the log of container %s of %s: %w", logs[i].Container, pod, err)
	})
	return slices.DeleteFunc(logs, func(l Log) bool { return l.Text == "" }), err
}

// containerLog is not retried: an unreachable node would hold up the error that
// the log is to explain.
func (c *Client) containerLog(ctx context.Context, pod Ref, container string, lines int, previous bool) (string, error) {
	query := url.Values{"container": {container}, "limitBytes": {strconv.Itoa(maxLogBytes)}}
	if lines > 0 {
		query.Set("tailLines", strconv.Itoa(lines))
	}
	if previous {
		query.Set("previous", "true")
	}
	stream, err := c.api.Stream(ctx, kubeapi.Request{Path: kubeapi.Path("", "v1", "pods", pod.Namespace, pod.Name) + "/log", Query: query, Accept: "*/*", Once: true})
	if err != nil {
		return "", err
	}
	defer stream.Close()
	text, err := io.ReadAll(io.LimitReader(stream, maxLogBytes))
	return string(text), err
}
