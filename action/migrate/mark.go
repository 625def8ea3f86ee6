package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// markObjects marks the live objects of the installed revision, and those that
// failed attempts after it left behind.
func (m *Migrator) markObjects(ctx context.Context, j *journal, l *legacy) error {
	seen := map[string]bool{} // by UID: a kind may have moved to another group
	for _, r := range l.revisions[l.current:] {
		if r.Status == release.Uninstalled {
			continue
		}
		parsed, err := render.ParseManifest(r.Manifest, nil)
		if err != nil {
			j.leave(fmt.Sprintf("some objects of release %s revision %d", l.key, r.Revision), "%v", err)
		}
		var stored []*unstructured.Unstructured
		for _, o := range parsed {
			if o.GetNamespace() == "" {
				o.SetNamespace(r.Namespace)
			}
			if group, moved := kinds.Moved(o.GroupVersionKind().Group, o.GetKind()); moved {
				o.SetAPIVersion(group + "/v1")
			}
			if o.GetName() != "" {
				stored = append(stored, o.Unstructured)
			}
		}
		found, err := m.cluster.Read(ctx, stored, apply.ReadOptions{})
		if err != nil {
			return err
		}
		for i, live := range found {
			if live == nil || seen[string(live.GetUID())] || ownership.Owner(live) == l.key {
				continue
			}
			subject := apply.RefOf(live).String()
			if owner := ownership.Owner(live); owner != (release.Key{}) {
				j.leave(subject, "it belongs to release %s", owner)
			} else if !madeBy(live, r) {
				j.leave(subject, "it is listed only in the unsuccessful revision %d, which did not create it", r.Revision)
				continue
			} else if err := j.do(Mark, subject, func() error { return m.mark(ctx, l.key, stored[i], live) }); err != nil {
				return err
			}
			seen[string(live.GetUID())] = true
		}
	}
	return nil
}

// madeBy reports whether an object in r's manifest is r's. An attempt may have
// failed just because someone else's object had the name.
func madeBy(live *unstructured.Unstructured, r *release.Release) bool {
	if r.Status != release.Failed && !r.Status.IsPending() {
		return true
	}
	after := live.GetCreationTimestamp().Sub(r.LastDeployed.Truncate(time.Second))
	return after >= 0 && after < time.Hour
}

// mark adds Helm's label and annotations, and takes the fields over from Tiller,
// in one write.
func (m *Migrator) mark(ctx context.Context, key release.Key, stored, live *unstructured.Unstructured) error {
	gvk := live.GroupVersionKind()
	resource, err := m.cluster.Resolve(ctx, gvk)
	if err != nil {
		return err
	}
	for tries := 1; ; tries++ {
		managedFields, err := m.takeFields(stored, live)
		if err != nil {
			return err
		}
		marked := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": managedFields}}}
		ownership.Set(marked, key)
		patch, err := json.Marshal(marked.Object)
		if err != nil {
			return err
		}
		_, err = m.api.Do(ctx, kubeapi.Request{
			Method: http.MethodPatch, ContentType: "application/merge-patch+json", Body: patch,
			Path:  kubeapi.Path(gvk.Group, gvk.Version, resource.Name, live.GetNamespace(), live.GetName()),
			Query: url.Values{"fieldManager": {m.manager}},
		})
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) || tries == 10 {
			return err
		}
		if live, err = m.cluster.Get(ctx, gvk, live.GetNamespace(), live.GetName()); err != nil || live == nil || ownership.Owner(live) == key {
			return err
		}
		if owner := ownership.Owner(live); owner != (release.Key{}) {
			return fmt.Errorf("release %s has adopted it in the meantime", owner)
		}
	}
}
