package merge

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	smdmerge "sigs.k8s.io/structured-merge-diff/v4/merge"
)

func TestConflictsAgreeWithTheLibrary(t *testing.T) {
	t.Parallel()
	objects, opts, total := load(t, "objects.yaml"), Options{Schema: widgetSchema(t)}, 0
	seeds(t, 600, func(r *rand.Rand) {
		base := pick(r, objects...)
		next := pick(r, randomDeployment, randomWidget, func(r *rand.Rand) object { return mutate(r, base) })
		var live object
		for range 3 {
			if applied, err := ServerSide(live, next(r), pick(r, "a", "b", us), opts); err == nil {
				live = applied
			}
		}
		if r.IntN(5) == 0 {
			delete(asMap(live["metadata"]), "managedFields")
		}
		desired := next(r)
		p, err := newPrediction(live, desired, us, opts)
		if err != nil {
			return
		}
		_, _, err = p.apply(false)
		reported, _ := errors.AsType[smdmerge.Conflicts](err)
		conflicts, err := Conflicts(live, desired, us, opts)
		check(t, err)
		var got, want []string
		for _, c := range reported {
			i, _ := strconv.Atoi(c.Manager)
			want = append(want, pathOf(c.Path).String()+" "+p.ownership.entries[i].Manager)
		}
		for _, c := range conflicts {
			got = append(got, c.Path.String()+" "+c.Owner.Manager)
		}
		slices.Sort(got)
		slices.Sort(want)
		wantLines(t, got, want...)
		total += len(want)
	})
	if total < 300 {
		t.Errorf("the objects test little: %d conflicts", total)
	}
}
