package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

var key = release.Key{Namespace: "ns", Name: "web"}

// document expands "Kind name annotations". Its name is its UID too.
func document(text string) string {
	parts := strings.SplitN(text+" ", " ", 3)
	version, namespace := "v1", "ns"
	switch parts[0] {
	case "Deployment":
		version = "apps/v1"
	case "Gadget":
		version = "x.test/v1"
	case "Namespace":
		namespace = ""
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, uid: %[3]s, namespace: %q, annotations: {%s}}}\n", version, parts[0], parts[1], namespace, parts[2])
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	objects, err := render.ParseManifest(document(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return objects[0].Unstructured
}

func manifest(texts string) (text string) {
	for o := range strings.SplitSeq(texts, "; ") {
		if o != "" {
			text += "---\n" + document(o)
		}
	}
	return text
}

// fakeCluster holds live objects. Its dry run refuses by name, and takes an
// object for changed if it is annotated so.
type fakeCluster struct {
	Cluster  // what no case should need
	live     []*unstructured.Unstructured
	refusals map[string]apply.Reason
}

func (f *fakeCluster) Resolve(_ context.Context, gvk schema.GroupVersionKind) (apply.Resource, error) {
	return apply.Resource{Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Name: gvk.Kind + "s", Namespaced: gvk.Kind != "Namespace"}, nil
}

func (f *fakeCluster) Get(_ context.Context, gvk schema.GroupVersionKind, _, name string) (*unstructured.Unstructured, error) {
	if i := slices.IndexFunc(f.live, func(u *unstructured.Unstructured) bool { return u.GetKind() == gvk.Kind && u.GetName() == name }); i >= 0 {
		return f.live[i], nil
	}
	return nil, nil
}

func (f *fakeCluster) Read(ctx context.Context, objects []*unstructured.Unstructured, _ apply.ReadOptions) (live []*unstructured.Unstructured, err error) {
	for _, o := range objects {
		if o.GetName() == "unreadable" {
			return nil, &apply.RefusedError{Reason: apply.ReasonWebhookUnreachable}
		}
		found, _ := f.Get(ctx, o.GroupVersionKind(), "", o.GetName())
		live = append(live, found)
	}
	return live, nil
}

func (f *fakeCluster) NamespaceContents(context.Context, string) ([]*unstructured.Unstructured, error) {
	return nil, errors.New("an API is down")
}

func (f *fakeCluster) Plan(_ context.Context, r apply.Request) (*apply.Change, error) {
	change := &apply.Change{Object: apply.RefOf(r.Desired), Action: apply.Unchanged, Live: r.Live, Result: r.Desired}
	if r.Live == nil {
		change.Action = apply.Create
	} else if r.Desired.GetAnnotations()["changed"] != "" {
		change.Action = apply.Update
	}
	if reason := f.refusals[r.Desired.GetName()]; reason != "" {
		return change, &apply.RefusedError{Object: change.Object, Reason: reason}
	}
	return change, nil
}

func (f *fakeCluster) Allowed(context.Context, string, apply.Resource, string, string) (bool, error) {
	return true, nil
}

func (f *fakeCluster) DryRunDelete(context.Context, *unstructured.Unstructured) error { return nil }

// outline prints a plan's waves of operations, without the second tries of deletions.
func outline(p *plan.Plan) string {
	if len(p.Problems) > 0 {
		return "refused " + p.Problems[0].Object.Name
	}
	steps := strings.Fields("verify close begin begin check complete supersede status save purge")
	var waves []string
	for _, wave := range slices.Concat(p.Setup.Waves(), p.Graph.Waves()) {
		var names []string
		for _, op := range wave {
			switch op := op.(type) {
			case plan.Apply:
				names = append(names, "+"+p.Objects[op.Object].Ref.Name)
			case plan.Delete:
				if !op.Retry {
					names = append(names, "-"+p.Objects[op.Object].Ref.Name)
				}
			case plan.WriteRecord:
				names = append(names, steps[op.Step])
			case plan.RunHooks:
				names = append(names, op.Hooks[0].Event)
			default:
				names = append(names, strings.TrimPrefix(fmt.Sprintf("%T", op), "plan."))
			}
		}
		if len(names) > 0 {
			waves = append(waves, strings.Join(names, ","))
		}
	}
	for _, left := range p.Left {
		waves = append(waves, "keeps:"+left.Object.Name)
	}
	return strings.Join(waves, " ")
}

func TestPlans(t *testing.T) {
	const (
		app     = "Gadget g; Deployment web; ConfigMap a; Service s"
		changed = "ConfigMap a changed: x; Deployment web changed: x"
	)
	type revision struct {
		status  release.Status
		objects string
	}
	deployed := []revision{{release.Deployed, app}}
	for name, c := range map[string]struct {
		history  []revision // whose objects are all live
		verb     desired.Verb
		objects  string
		hook     string
		options  plan.Options
		refusals map[string]apply.Reason
		want     string
	}{
		"an install has three levels": {verb: desired.Install, objects: app, options: plan.Options{Wait: plan.WaitReady},
			want: "begin +a,+s +web +g ReplanWrites Wait check complete"},
		"an upgrade writes what changed, and then prunes": {history: deployed, verb: desired.Upgrade, objects: changed,
			want: "begin +a +web ReplanWrites ReplanDeletions,check -g -s check complete"},
		"an unchanged release needs no lock": {history: deployed, verb: desired.Repair, objects: app, want: ""},
		"hooks make it plan again": {history: deployed, verb: desired.Upgrade, objects: app, hook: "pre-upgrade",
			want: "begin pre-upgrade ReplanWrites check complete"},
		"a deferred workload holds back the others": {history: deployed, verb: desired.Upgrade, objects: changed + "; Deployment aside; Gadget g; Service s",
			refusals: map[string]apply.Reason{"web": apply.ReasonPolicy}, want: "begin +a ReplanWrites check complete"},
		"a final refusal gives no graph": {history: deployed, verb: desired.Upgrade, objects: changed,
			refusals: map[string]apply.Reason{"web": apply.ReasonInvalid}, want: "refused web"},
		"a dead run is closed first": {history: []revision{{release.PendingInstall, "ConfigMap a"}}, verb: desired.Install, objects: "ConfigMap a",
			want: "verify close begin ReplanWrites check complete"},
		"an uninstall runs backwards": {history: deployed, verb: desired.Uninstall,
			want: "verify supersede status ReplanWrites -g -web -s,-a purge"},
		"a test only runs hooks": {history: deployed, verb: desired.Test, objects: changed, hook: "test", want: "verify test ReplanWrites save"},
		"a failed attempt's claim stays": {history: []revision{{release.Deployed, ""}, {release.Failed, "PersistentVolumeClaim data; Secret left"}}, verb: desired.Upgrade,
			want: "begin ReplanWrites ReplanDeletions,check -left check complete keeps:data"},
		"a failed look-up is no evidence": {history: []revision{{release.Deployed, "Namespace more; Gadget unreadable"}}, verb: desired.Upgrade,
			want: "begin ReplanWrites check complete keeps:unreadable keeps:more"},
	} {
		t.Run(name, func(t *testing.T) {
			store, cluster := storage.NewMemory(), &fakeCluster{refusals: c.refusals, live: []*unstructured.Unstructured{object(t, "Namespace ns")}}
			for i, r := range c.history {
				if err := store.Create(t.Context(), &release.Release{Key: key, Revision: i + 1, Status: r.status, Manifest: manifest(r.objects), Method: "ssa"}); err != nil {
					t.Fatal(err)
				}
				for o := range strings.SplitSeq(r.objects, "; ") {
					if o != "" {
						cluster.live = append(cluster.live, object(t, o+" "+ours))
					}
				}
			}
			h, err := history.Read(t.Context(), store, key, nil)
			if err != nil {
				t.Fatal(err)
			}
			s := &desired.State{Verb: c.verb, Options: c.options, NewRevision: verbs[c.verb].pending != "",
				Record: &release.Release{Key: key, Revision: len(c.history) + 1, Manifest: manifest(c.objects)}}
			if c.hook != "" {
				s.Record.Hooks = []release.Hook{{Kind: "Secret", Name: "hook", Events: []string{c.hook}, Manifest: document("Secret hook")}}
			}
			if s.Objects, err = history.Objects(s.Record, nil); err != nil {
				t.Fatal(err)
			}
			p, err := Planner{Cluster: cluster, Workers: 1}.Plan(t.Context(), h, s, nil)
			if err != nil {
				t.Fatal(err)
			}
			if got := outline(p); got != c.want || p.ReadOnly != (c.want == "") {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
