// Package pods finds the pods of workloads, and reads their logs.
package pods

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

const (
	// maxLogBytes bounds the log of one container.
	maxLogBytes = 4 << 20
	// MaxSelected is the number of workloads up to which listing the pods of each
	// by label is cheaper than listing all pods of their namespace.
	MaxSelected = 3
)

var resource = kubeapi.Resource{Version: "v1", Kind: "Pod", Name: "pods", Namespaced: true}

// BelongTo reports whether an object is a Pod, or a built-in workload that has pods.
func BelongTo(u *unstructured.Unstructured) bool {
	kind := readiness.KindOf(u)
	return kinds.RoleOf(kind) == kinds.Workload && kind.Kind != "CronJob"
}

// OfEach returns the pods of each object, by index and oldest first.
func OfEach(ctx context.Context, api *kubeapi.Client, objects []*unstructured.Unstructured) ([][]*unstructured.Unstructured, error) {
	found := make([][]*unstructured.Unstructured, len(objects))
	lists := map[kubeapi.Query][]*unstructured.Unstructured{}
	for i, u := range objects {
		if !BelongTo(u) {
			continue
		}
		if readiness.KindOf(u) == kinds.Pod {
			pod, err := api.Get(ctx, resource, u.GetNamespace(), u.GetName())
			if err != nil {
				return nil, err
			}
			if pod != nil {
				found[i] = append(found[i], pod)
			}
			continue
		}
		query := kubeapi.Query{Namespace: u.GetNamespace()}
		var err error
		if len(objects) <= MaxSelected {
			query.Selector, err = Selector(u)
		}
		if _, listed := lists[query]; !listed && err == nil {
			lists[query], err = api.ListObjects(ctx, resource, query)
		}
		if err != nil {
			return nil, err
		}
		// Selectors of different workloads often overlap.
		found[i] = slices.DeleteFunc(slices.Clone(lists[query]), func(pod *unstructured.Unstructured) bool { return !controlsPod(u, pod) })
		slices.SortFunc(found[i], func(a, b *unstructured.Unstructured) int {
			return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), strings.Compare(a.GetName(), b.GetName()))
		})
	}
	return found, nil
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

// Selector returns the workload's selector or, where the server has yet to
// fill that in, its pod template's labels.
func Selector(workload *unstructured.Unstructured) (string, error) {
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

// Log returns the last lines of a container's log, or all if lines is zero.
func Log(ctx context.Context, api *kubeapi.Client, namespace, pod, container string, lines int, previous bool) (string, error) {
	query := url.Values{"container": {container}, "limitBytes": {strconv.Itoa(maxLogBytes)}}
	if lines > 0 {
		query.Set("tailLines", strconv.Itoa(lines))
	}
	if previous {
		query.Set("previous", "true")
	}
	stream, err := openLog(ctx, api, namespace, pod, query)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	text, err := io.ReadAll(io.LimitReader(stream, maxLogBytes))
	return string(text), err
}

// openLog is not retried: an unreachable node would hold up the error that the
// log is to explain.
func openLog(ctx context.Context, api *kubeapi.Client, namespace, pod string, query url.Values) (io.ReadCloser, error) {
	return api.Stream(ctx, kubeapi.Request{Path: resource.Path(namespace, pod) + "/log", Query: query, Accept: "*/*", Once: true})
}
