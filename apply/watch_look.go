package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// look reads the present state of all targets.
func (f *objectFeed) look(ctx context.Context) error {
	f.from = ""
	if !f.noList {
		err := f.lookByList(ctx)
		if !apierrors.IsForbidden(err) && !apierrors.IsMethodNotSupported(err) {
			return err
		}
		f.noList = true
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(f.targets)), func(name string) bool { return f.targets[name].finished })
	objects, errs := make([]*unstructured.Unstructured, len(names)), make([]error, len(names))
	if err := parallel.Each(ctx, len(names), 8, func(i int) error {
		objects[i], errs[i] = f.client.fetch(ctx, f.resource, f.namespace, names[i])
		return nil
	}); err != nil {
		return err
	}
	found := map[string]*unstructured.Unstructured{}
	for i, name := range names {
		if f.kindWent(errs[i]) {
			return nil
		} else if errs[i] != nil {
			return errs[i]
		}
		found[name] = objects[i]
	}
	f.settle(ctx, found)
	return nil
}

func (f *objectFeed) lookByList(ctx context.Context) error {
	found := map[string]*unstructured.Unstructured{}
	version, err := listInPages(ctx, f.client.api, f.request(f.onlyName(), "PartialObjectMetadataList"), func(item json.RawMessage) error {
		var head struct{ Metadata struct{ Name string } }
		if err := json.Unmarshal(item, &head); err != nil || f.targets[head.Metadata.Name] == nil {
			return err
		}
		u, err := f.decode(item)
		found[head.Metadata.Name] = u
		return err
	})
	if apierrors.IsNotFound(err) {
		if _, err := f.client.resolve(ctx, f.resource.GroupVersionKind(), 0); f.kindWent(err) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	f.from = version
	f.settle(ctx, found)
	return nil
}

// kindWent reports whether err says that the resource is no longer served, and
// if so has the next step find out whether another version is.
func (f *objectFeed) kindWent(err error) bool {
	var unknown *UnknownKindError
	if !errors.As(err, &unknown) {
		return false
	}
	f.resource = Resource{}
	return true
}

// listInPages hands each item of a list to handle, and returns the list's
// resourceVersion.
func listInPages[T any](ctx context.Context, api *kubeapi.Client, r kubeapi.Request, handle func(T) error) (string, error) {
	r.Query.Set("limit", "500")
	for {
		reply, err := api.Do(ctx, r)
		if err != nil {
			return "", err
		}
		var page struct {
			Metadata struct{ ResourceVersion, Continue string }
			Items    []T
		}
		if err := json.Unmarshal(reply.Body, &page); err != nil {
			return "", fmt.Errorf("reading the list %s: %w", r.Path, err)
		}
		for _, item := range page.Items {
			if err := handle(item); err != nil {
				return "", err
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		r.Query.Set("continue", page.Metadata.Continue)
	}
}

// settle sends the result of a look, in which targets not found are gone.
func (f *objectFeed) settle(ctx context.Context, found map[string]*unstructured.Unstructured) {
	var batch []sighting
	for name, t := range f.targets {
		switch u := found[name]; {
		case t.finished:
		case f.runsOnce() && t.uid != "" && (u == nil || u.GetUID() != t.uid):
			t.finished = true
			batch = t.sightings(batch, f.lastTrace(ctx, name, t))
		default:
			batch = f.record(batch, t, u, u == nil)
		}
	}
	f.send(ctx, batch)
}

// lastTrace looks for the result of a Job or Pod that was removed while nobody
// watched: in the server's recent history, then in the Job's events.
func (f *objectFeed) lastTrace(ctx context.Context, name string, t *feedTarget) sighting {
	s := sighting{gone: true}
	if !f.noWatch && t.version != "" {
		_ = f.watch(ctx, name, t.version, time.Second, func(u *unstructured.Unstructured, deleted bool) bool {
			if deleted && u.GetUID() == t.uid {
				s.live = u
			}
			return s.live == nil
		})
	}
	if s.live != nil || f.gvk.Kind != "Job" {
		return s
	}
	// The controller sends its event just after it has written the result.
	for _, pause := range []time.Duration{0, time.Second} {
		select {
		case <-ctx.Done():
			return s
		case <-time.After(pause):
		}
		for _, e := range f.client.eventFacts(ctx, f.namespace, "involvedObject.uid="+string(t.uid))[t.uid] {
			switch e.Reason {
			case "Completed":
				s.result = &ranToEnd
				return s
			case "BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy", "FailedIndexes", "MaxFailedIndexesExceeded":
				s.result = &verdict{state: Failed, message: e.Message}
				return s
			}
		}
	}
	return s
}
