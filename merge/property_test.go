package merge

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// some keeps about half of the fields, and none that is empty.
func some(r *rand.Rand, fields object) object {
	for _, name := range sortedKeys(fields) {
		if text := show(fields[name]); r.IntN(2) == 0 || text == "{}" || text == "[]" {
			delete(fields, name)
		}
	}
	return fields
}

func with(fields, more object) object {
	copyKeys(fields, more, sortedKeys(more)...)
	return fields
}

// several gives at least least of the items, in random order.
func several(r *rand.Rand, least int, items ...any) []any {
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:least+r.IntN(len(items)-least+1)]
}

func randomLabels(r *rand.Rand) object {
	return some(r, object{"a": pick(r, "1", "2"), "example.com/b": pick(r, "1", "2"), "c": pick(r, "1", "2")})
}

func randomDeployment(r *rand.Rand) object {
	container := func(name string) any {
		env := func(name string) any { return object{"name": name, "value": pick(r, "x", "y")} }
		port := func(number int64) any {
			return object{"containerPort": number, "protocol": "TCP", "hostIP": pick(r, "127.0.0.1", "127.0.0.2")}
		}
		return with(object{"name": name, "image": pick(r, "web:1", "web:2")}, some(r, object{
			"args":      several(r, 1, "-a", "-b"),
			"env":       several(r, 0, env("A"), env("B"), env("C")),
			"ports":     several(r, 0, port(80), port(443)),
			"resources": some(r, object{"limits": some(r, object{"cpu": pick(r, "1", "2"), "memory": pick(r, "1Gi", "2Gi")})}),
		}))
	}
	return object{
		"apiVersion": "apps/v1", "kind": "Deployment",
		"metadata": with(object{"name": "web"}, some(r, object{
			"labels": randomLabels(r), "finalizers": several(r, 0, "example.com/a", "example.com/b"),
		})),
		"spec": with(some(r, object{"replicas": pick[int64](r, 2, 3), "minReadySeconds": pick[int64](r, 5, 6)}), object{
			"selector": object{"matchLabels": object{"app": "web"}},
			"template": object{
				"metadata": object{"labels": with(randomLabels(r), object{"app": "web"})},
				"spec": with(some(r, object{"nodeSelector": randomLabels(r)}), object{
					"containers": several(r, 1, container("web"), container("proxy"), container("log")),
				}),
			},
		}),
	}
}

func randomWidget(r *rand.Rand) object {
	port := func(fields object) any { return with(fields, some(r, object{"name": pick(r, "x", "y")})) }
	return object{
		"apiVersion": "example.com/v1", "kind": "Widget",
		"metadata": with(object{"name": "web"}, some(r, object{"annotations": randomLabels(r)})),
		"spec": with(object{"size": pick[int64](r, 0, 1)}, some(r, object{
			"settings": randomLabels(r), "selector": randomLabels(r),
			"free":   some(r, object{"nested": randomLabels(r), "list": several(r, 1, "a", "b")}),
			"tags":   several(r, 0, "a", "b", "c"),
			"tls":    some(r, object{"secret": pick(r, "x", "y"), "issuer": pick(r, "x", "y")}),
			"routes": several(r, 0, object{"path": "/a"}, object{"path": "/b", "weight": int64(2)}),
			"ports":  several(r, 0, port(object{"port": int64(53)}), port(object{"port": int64(53), "protocol": "UDP"})),
		})),
	}
}

func seeds(t *testing.T, count int, test func(r *rand.Rand)) {
	for seed := range effort(count) {
		if test(rand.New(rand.NewPCG(4, uint64(seed)))); t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

func TestThreeWayProperties(t *testing.T) {
	t.Parallel()
	schema := widgetSchema(t)
	seeds(t, 500, func(r *rand.Rand) {
		generate, opts := pick(r, randomDeployment, randomWidget), Options{Schema: schema}
		old, live, desired := generate(r), generate(r), generate(r)
		merged, err := ThreeWay(old, live, desired, opts)
		check(t, err)

		for _, base := range []object{old, desired, nil} {
			again, err := ThreeWay(base, merged, desired, opts)
			check(t, err)
			wantLines(t, changeLines(Diff(merged, again, opts)))
		}

		// Whatever changed in live is named by one of the manifests, and whatever
		// only old names is gone.
		root := opts.schemaFor(desired).root
		has := func(o object, p Path) bool { _, ok := lookup(root, o, p.steps, step.find); return ok }
		for _, c := range Diff(live, merged, opts) {
			p := c.Path
			if i := slices.IndexFunc(p.steps, func(s step) bool { return s.kind == indexStep || s.name == "nodeSelector" || s.name == "selector" }); i >= 0 {
				p.steps = p.steps[:i+1-int(p.steps[i].kind/indexStep)]
			}
			if !has(old, p) && !has(desired, p) {
				t.Errorf("the foreign field %s was %s", c.Path, c.Kind)
			}
		}
		for _, c := range Diff(old, desired, opts) {
			if c.Kind == Removed && isScalar(c.Before) && !has(desired, c.Path) && has(merged, c.Path) && c.Path.steps[len(c.Path.steps)-1].name != "weight" {
				t.Errorf("the dropped field %s is still there", c.Path)
			}
		}
	})
}

// TestAgreesWithStrategicMerge allows two differences: where a manifest drops a
// whole map or list, strategic merge wipes others' entries too; and it merges
// nodeSelector, which the server's schema says is one value.
func TestAgreesWithStrategicMerge(t *testing.T) {
	t.Parallel()
	patchMeta, err := strategicpatch.NewPatchMetaFromStruct(appsv1.Deployment{})
	check(t, err)
	var identical, all int
	seeds(t, 400, func(r *rand.Rand) {
		old, live, desired := randomDeployment(r), randomDeployment(r), randomDeployment(r)
		selector := mustPath(t, "spec.template.spec.nodeSelector")
		live = selector.Remove(live)
		patch, err := strategicpatch.CreateThreeWayMergePatch([]byte(show(old)), []byte(show(desired)), []byte(show(live)), patchMeta, true)
		check(t, err)
		patched, err := strategicpatch.StrategicMergePatchUsingLookupPatchMeta([]byte(show(live)), patch, patchMeta)
		check(t, err)
		if bytes.Contains(patched, []byte(`"$`)) {
			return // strategic merge leaves its directives in an item that live lacks
		}
		theirs := parse(t, string(patched))
		ours, err := ThreeWay(old, live, desired, Options{})
		check(t, err)
		changes := Diff(theirs, ours, Options{})
		if all++; len(changes) == 0 {
			identical++
		}
		for _, c := range changes {
			_, inOld := c.Path.Get(old)
			_, parentStays := c.Path.Parent().Get(desired)
			was, _ := c.Path.Get(live)
			switch {
			case c.Kind == Added && !inOld && !parentStays && equal(was, c.After):
			case c.Kind == Removed && slices.Contains([]string{"{}", "[]", "null"}, show(c.Before)): // stored alike
			case c.Kind == Changed && asList(c.After) != nil: // the place of others' items
			default:
				t.Errorf("unlike strategic merge: %s", changeLines([]Change{c}))
			}
		}
	})
	if identical < all/4 {
		t.Errorf("only %d of %d results are identical", identical, all)
	}
}

func TestOrderFollowsDesired(t *testing.T) {
	t.Parallel()
	seeds(t, 500, func(r *rand.Rand) {
		list := func() []any { return several(r, 0, "a", "b", "c", "d", "e", "f") }
		in := func(items []any) object { return object{"metadata": object{"finalizers": items}} }
		only := func(items []any, keep func(any) bool) string {
			return show(slices.DeleteFunc(append([]any{}, items...), func(v any) bool { return !keep(v) }))
		}
		old, live, desired := list(), list(), list()
		merged, err := ThreeWay(in(old), in(live), in(desired), Options{})
		check(t, err)
		got := asList(asMap(merged["metadata"])["finalizers"])
		ours := func(v any) bool { return slices.Contains(desired, v) }
		wantLines(t,
			[]string{only(got, ours), only(got, func(v any) bool { return !ours(v) })},
			show(desired), only(live, func(v any) bool { return !ours(v) && !slices.Contains(old, v) }))
	})
}

// TestDamagedInput feeds every function objects with values of the wrong type.
func TestDamagedInput(t *testing.T) {
	t.Parallel()
	objects, opts := load(t, "objects.yaml"), Options{Schema: widgetSchema(t), Manager: us}
	seeds(t, 400, func(r *rand.Rand) {
		base := pick(r, objects...)
		applied, err := ServerSide(nil, base, us, opts)
		check(t, err)
		damage := func(o object) object {
			for range r.IntN(4) {
				junk := pick[any](r, nil, "hunter2", 1.5, 7, true, object{}, object{"k:{": object{}}, []any{nil}, []any{[]any{}}, []any{object{}, object{}})
				o, err = pick(r, places(o, nil)...).Set(o, junk)
				check(t, err)
			}
			return o
		}
		old, live, desired := damage(base), damage(applied), damage(base)
		before := show([]any{old, live, desired})
		errs := make([]error, 6)
		var results [3]object
		results[0], errs[0] = ThreeWay(old, live, desired, opts)
		results[1], errs[1] = TwoWay(old, live, desired, opts)
		results[2], errs[2] = ServerSide(live, desired, us, opts)
		_, errs[3] = Conflicts(live, desired, "other", opts)
		_, errs[4] = Additions(live, desired, opts)
		_, errs[5] = Drift(live, desired, opts)
		Unchanged(live, desired, us, opts)
		if changes := Diff(live, clone(live), opts); len(changes) > 0 {
			t.Errorf("an object differs from itself: %s", changeLines(changes))
		}
		for _, err := range errs {
			if err != nil {
				wantInvalid(t, err, "invalid ")
			}
		}
		for _, result := range results {
			scribble(result)
		}
		if show([]any{old, live, desired}) != before {
			t.Error("an argument was modified, or shares memory with a result")
		}
	})
}

func scribble(v any) {
	for name, child := range asMap(v) {
		scribble(child)
		asMap(v)[name] = fmt.Sprint("scribbled ", name)
	}
	for i, item := range asList(v) {
		scribble(item)
		asList(v)[i] = i
	}
}
