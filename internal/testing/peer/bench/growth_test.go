//go:build bench

package bench

import (
	"fmt"
	"testing"
)

const growth = 10

// grown is the row that sets fairlead at ten times the size against itself.
func grown(work string, base, large cost) row {
	slower, allocated := large.seconds/base.seconds, large.allocated/base.allocated
	return row{
		work: work,
		fairlead: fmt.Sprintf("%v (%.2f× as much), peak heap %s; at a tenth: %v, peak heap %s",
			large, allocated, megabytes(large.peak), base, megabytes(base.peak)),
		ratio:  slower,
		target: fmt.Sprintf("time and allocation at most %d×", growth),
		met:    slower <= growth && allocated <= growth,
	}
}

func measureGrowth(t *testing.T, out *table) {
	cluster := startCluster(t)
	s := newSide(t, cluster, cluster.Namespace(t), true)
	var base, large lifecycles
	for range *rounds {
		base.run(s, "base-", baseObjects)
	}
	large.run(s, "growth-", growth*baseObjects)
	for i, stage := range stages {
		out.add(grown(fmt.Sprintf("Growth: %s (%d objects)", stage.work, growth*baseObjects), median(base[i]), median(large[i])))
	}

	list := func(profile string, releases int) cost {
		const revisions = 3
		return newSide(t, cluster, storeReleases(t, cluster, generated(t, 12), releases, revisions), true).timeList(profile, releases, revisions)
	}
	out.add(grown(fmt.Sprintf("Growth: List %d releases", growth*baseReleases), list("base-list", baseReleases), list("growth-list", growth*baseReleases)))

	render := func(profile string, objects int) cost {
		job := fairleadJob(t, generated(t, objects), false)
		return repeat(*rounds, func() cost {
			took, manifest := timeRender(t, profile, job)
			if found := len(objectsIn(t, manifest)); found != objects {
				t.Fatalf("rendered %d objects, want %d", found, objects)
			}
			return took
		})
	}
	out.add(grown("Growth: Load and render a chart ten times the size", render("base-render", baseObjects), render("growth-render", growth*baseObjects)))
}
