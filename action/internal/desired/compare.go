package desired

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// renderer renders one source several times with the same random values, time and
// answers from the cluster, so that the results differ only by what it varies.
type renderer struct {
	source render.Source
	in     render.Input // with Draws
	cache  *lookupCache
	own    *ownObjects
}

// variant is what differs between the renders that are compared.
type variant struct {
	kubeVersion string // empty for today's
	isUpgrade   bool
	own         view // nil hides the release's objects, as before an install
}

func (r *renderer) render(ctx context.Context, v variant) (*render.Result, error) {
	if v.own == nil {
		v.own = always(absent)
	}
	in := r.in
	in.Capabilities.KubeVersion = cmp.Or(v.kubeVersion, in.Capabilities.KubeVersion)
	in.IsUpgrade, in.Lookup = v.isUpgrade, r.own.lookup(r.cache, v.own)
	return r.source.Render(ctx, in)
}

// try renders the first variant that the chart accepts, and returns nil if it
// accepts none. A template may well fail on an object that lacks its status.
func (r *renderer) try(ctx context.Context, variants ...variant) (*render.Result, variant, error) {
	for _, v := range variants {
		if result, err := r.render(ctx, v); err == nil {
			return result, v, nil
		}
		if err := r.cache.interrupted(ctx); err != nil {
			return nil, v, err
		}
	}
	return nil, variant{}, nil
}

// sameOutput reports whether two renders gave the same manifest and hooks.
func sameOutput(a, b *render.Result) bool {
	return a.Manifest == b.Manifest && slices.EqualFunc(a.Hooks, b.Hooks, func(a, b render.Hook) bool { return a.Text == b.Text })
}

// trees holds objects for comparison.
type trees map[apply.Ref]map[string]any

func treesOf(namespace string, objects []render.Object) trees {
	all := make(trees, len(objects))
	for _, o := range objects {
		ref := refIn(namespace, o.Unstructured)
		ref.Name = cmp.Or(ref.Name, o.GetGenerateName())
		all[ref] = withSecretData(o.Unstructured)
	}
	return all
}

// withSecretData returns an object's tree with a Secret's stringData merged into its data.
func withSecretData(u *unstructured.Unstructured) map[string]any {
	if u.GroupVersionKind().GroupKind() == kinds.Secret {
		if merged, err := merge.ThreeWay(nil, nil, u.Object, merge.Options{}); err == nil {
			return merged
		}
	}
	return u.Object
}

// hookTrees returns the hooks that the operation would run.
func hookTrees(namespace string, hooks []release.Hook, runs func(release.Hook) bool) trees {
	var objects []render.Object
	for _, hook := range hooks {
		if runs(hook) {
			parsed, _ := render.ParseManifest(hook.Manifest, nil) // the planner reports what does not parse
			objects = append(objects, parsed...)
		}
	}
	return treesOf(namespace, objects)
}

// differences lists the fields in which two trees differ. Either may be nil.
func differences(a, b map[string]any) []merge.Change {
	if reflect.DeepEqual(a, b) {
		return nil
	}
	return merge.Diff(a, b, merge.Options{})
}

// agreeAt reports whether two trees have the same value at a path, or both none.
func agreeAt(path merge.Path, a, b map[string]any) bool {
	inA, _ := path.Get(a)
	inB, _ := path.Get(b)
	return reflect.DeepEqual(inA, inB)
}

// lacksChange reports whether after differs from before in a field where stored
// does not have its value yet. Other fields are not compared, since stored has
// other random values than the two.
func lacksChange(stored, before, after trees) bool {
	refs := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	return slices.ContainsFunc(refs, func(ref apply.Ref) bool {
		return slices.ContainsFunc(differences(before[ref], after[ref]), func(c merge.Change) bool { return !agreeAt(c.Path, stored[ref], after[ref]) })
	})
}
