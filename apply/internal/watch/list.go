package watch

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// read fetches the present state of all targets.
func (w *Watcher) read(ctx context.Context) error {
	w.from = ""
	if !w.noList {
		err := w.readByList(ctx)
		if !apierrors.IsForbidden(err) && !apierrors.IsMethodNotSupported(err) {
			return err
		}
		w.noList = true
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(w.targets)), func(name string) bool { return w.targets[name].finished })
	objects, errs := make([]*unstructured.Unstructured, len(names)), make([]error, len(names))
	if err := parallel.Each(ctx, len(names), 8, func(i int) error {
		objects[i], errs[i] = w.api.Get(ctx, w.resource, w.namespace, names[i])
		return nil
	}); err != nil {
		return err
	}
	found := map[string]*unstructured.Unstructured{}
	for i, name := range names {
		if w.resourceIsGone(errs[i]) {
			return nil
		} else if errs[i] != nil {
			return errs[i]
		}
		found[name] = objects[i]
	}
	w.sendAll(ctx, found)
	return nil
}

func (w *Watcher) readByList(ctx context.Context) error {
	list, err := kubeapi.List[json.RawMessage](ctx, w.api, w.request(w.onlyName(), kubeapi.AcceptMetadataList), json.Unmarshal)
	if err = w.api.ExplainListFailure(ctx, w.resource, err); w.resourceIsGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	found := map[string]*unstructured.Unstructured{}
	for _, item := range list.Items {
		var head struct{ Metadata struct{ Name string } }
		if err = json.Unmarshal(item, &head); err == nil && w.targets[head.Metadata.Name] != nil {
			found[head.Metadata.Name], err = w.decode(item)
		}
		if err != nil {
			return err
		}
	}
	w.from = list.Metadata.ResourceVersion
	w.sendAll(ctx, found)
	return nil
}

// resourceIsGone reports whether err says that the resource is no longer served, and
// if so has the next step find out whether another version is.
func (w *Watcher) resourceIsGone(err error) bool {
	var unknown *kubeapi.UnknownKindError
	if !errors.As(err, &unknown) {
		return false
	}
	w.resource = kubeapi.Resource{}
	return true
}

// sendAll sends the result of a read, in which targets not found are gone.
func (w *Watcher) sendAll(ctx context.Context, found map[string]*unstructured.Unstructured) {
	var batch []Event
	for name, t := range w.targets {
		switch u := found[name]; {
		case t.finished:
		case w.runsOnce() && t.uid != "" && (u == nil || u.GetUID() != t.uid):
			t.finished = true
			batch = t.events(batch, w.lastResult(ctx, name, t))
		default:
			batch = w.record(batch, t, u, u == nil)
		}
	}
	w.send(ctx, batch)
}

// lastResult looks for the result of a Job or Pod that was removed while nobody
// watched: in the server's recent history, then in the Job's events.
func (w *Watcher) lastResult(ctx context.Context, name string, t *target) Event {
	event := Event{Gone: true}
	if !w.noWatch && t.version != "" {
		_ = w.watch(ctx, name, t.version, time.Second, func(u *unstructured.Unstructured, deleted bool) bool {
			if deleted && u.GetUID() == t.uid {
				event.Live = u
			}
			return event.Live == nil
		})
	}
	if event.Live != nil || w.gvk.Kind != "Job" {
		return event
	}
	// The controller sends its event just after it has written the result.
	request := kubeapi.Request{Path: kubeapi.Path("", "v1", "events", w.namespace, ""), Query: url.Values{"fieldSelector": {"involvedObject.uid=" + string(t.uid)}}}
	for attempt := range retry.Attempts(ctx, time.Second, time.Second) {
		list, _ := kubeapi.List[struct{ Reason, Message string }](ctx, w.api, request, json.Unmarshal)
		for _, e := range list.Items {
			switch e.Reason {
			case "Completed":
				event.Result = &readiness.Completed
			case "BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy", "FailedIndexes", "MaxFailedIndexesExceeded":
				event.Result = &readiness.Result{State: readiness.Failed, Message: e.Message}
			}
		}
		if event.Result != nil || attempt > 0 {
			break
		}
	}
	return event
}
