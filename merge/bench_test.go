package merge

import (
	"fmt"
	"math/rand/v2"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// upgrade gives a Deployment as it was applied, as it is, and with a new image.
func upgrade(b *testing.B) (old, live, desired object) {
	old = load(b, "objects.yaml")[0]
	live, err := ServerSide(nil, old, us, Options{})
	check(b, err)
	desired, err = mustPath(b, "spec.template.spec.containers[name=web].image").Set(old, "nginx:2")
	check(b, err)
	return old, live, desired
}

func BenchmarkDeployment(b *testing.B) {
	old, live, desired := upgrade(b)
	oldJSON, liveJSON, desiredJSON := []byte(show(old)), []byte(show(live)), []byte(show(desired))
	patchMeta, err := strategicpatch.NewPatchMetaFromStruct(appsv1.Deployment{})
	check(b, err)
	measure(b, "ThreeWay", func() error { _, err := ThreeWay(old, live, desired, Options{}); return err })
	measure(b, "CreateThreeWayMergePatch", func() error {
		_, err := strategicpatch.CreateThreeWayMergePatch(oldJSON, desiredJSON, liveJSON, patchMeta, true)
		return err
	})
	measure(b, "Conflicts", func() error { _, err := Conflicts(live, desired, us, Options{}); return err })
	measure(b, "Unchanged", func() error { return mustProve(live, old) })
	measure(b, "FirstUse", func() error { newCatalog().schema("apps/v1", "Deployment"); return nil })
}

func mustProve(live, desired object) error {
	if !Unchanged(live, desired, us, Options{}) {
		return fmt.Errorf("%s is not proved", kindAndName(desired))
	}
	return nil
}

func measure(b *testing.B, name string, work func() error) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			check(b, work())
		}
	})
}

func BenchmarkListLength(b *testing.B) {
	r := rand.New(rand.NewPCG(5, 5))
	for _, size := range []int{100, 1000, 10000} {
		pod := func() object {
			env := make([]any, size)
			for i, n := range r.Perm(size + size/10)[:size] {
				env[i] = object{"name": fmt.Sprint("V", n), "value": pick(r, "a", "b")}
			}
			o, err := mustPath(b, "spec.containers[name=web].env").Set(parse(b, `{apiVersion: v1, kind: Pod, metadata: {name: a}}`), env)
			check(b, err)
			return o
		}
		old, desired := pod(), pod()
		live, err := ServerSide(nil, old, us, Options{})
		check(b, err)
		measure(b, fmt.Sprint("ThreeWay/", size), func() error { _, err := ThreeWay(old, live, desired, Options{}); return err })
		measure(b, fmt.Sprint("Diff/", size), func() error { Diff(live, desired, Options{}); return nil })
		measure(b, fmt.Sprint("Unchanged/", size), func() error { return mustProve(live, old) })
		measure(b, fmt.Sprint("Conflicts/", size), func() error { _, err := Conflicts(live, desired, "other", Options{}); return err })
	}
}
