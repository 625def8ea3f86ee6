//go:build bench

package bench

import (
	"fmt"
	"runtime/debug"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

const baseObjects = 300

var stages = []struct {
	work   string
	target float64
}{{"Install", 1.5}, {"Upgrade, all changed", 3}, {"Upgrade, one changed", 15}, {"Upgrade, none changed", 20}, {"Uninstall", 2.5}}

const unchangedStage = 3

var installed, allChanged, oneChanged = state{"a", "hi"}, state{"b", "hi"}, state{"b", "welcome"}

// lifecycles holds the costs of each of the stages, one for each round.
type lifecycles [5][]cost

func (l *lifecycles) run(s *side, prefix string, objects int) {
	c := generated(s.t, objects)
	for i, took := range []cost{
		s.deploy(prefix+"install", loaded.install, c, objects, installed),
		s.deploy(prefix+"upgrade-all", loaded.upgrade, c, objects, allChanged),
		s.deploy(prefix+"upgrade-one", loaded.upgrade, c, objects, oneChanged),
		s.deploy(prefix+"upgrade-none", loaded.upgrade, c, objects, oneChanged),
		s.measure(prefix+"uninstall", func() error { return s.uninstall(s.t.Context(), releaseName) }),
	} {
		l[i] = append(l[i], took)
	}
	s.expectObjects(0, 0, state{})
	s.expectHistory(0, 0)
}

// peakHeap returns the most that a new client holds to install and upgrade. The
// collector runs eagerly, or garbage would set the figure for both sides.
func (s *side) peakHeap() float64 {
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	c := generated(s.t, baseObjects)
	before, after := installed.of(s.t, c), allChanged.of(s.t, c)
	took := s.measure("", func() error {
		if err := s.act(loaded.install, before); err != nil {
			return err
		}
		return s.act(loaded.upgrade, after)
	})
	s.expectObjects(baseObjects, 1, allChanged)
	return took.peak
}

func compareLifecycle(t *testing.T, out *table) {
	cluster := startCluster(t)
	helmSide, ourSide := bothSides(t, cluster)
	var helm, ours lifecycles
	for range *rounds {
		helm.run(helmSide, "", baseObjects)
		ours.run(ourSide, "", baseObjects)
	}
	for i, stage := range stages {
		r := faster(fmt.Sprintf("%s (%d objects)", stage.work, baseObjects), median(helm[i]), median(ours[i]), stage.target)
		if i == unchangedStage {
			r = r.and("no write", median(ours[i]).writes == 0)
		}
		out.add(r)
	}
	helmSide, ourSide = bothSides(t, cluster)
	out.add(smaller(fmt.Sprintf("Peak heap to install and upgrade %d objects", baseObjects), helmSide.peakHeap(), ourSide.peakHeap(), 1))
}

// smaller is the row for a target of so many times less memory than Helm's.
func smaller(work string, helm, ours, target float64) row {
	return row{work, megabytes(helm), megabytes(ours), helm / ours, fmt.Sprintf("%g×", target), helm/ours >= target}
}

func megabytes(bytes float64) string { return fmt.Sprintf("%.1f MB", bytes/megabyte) }

func compareDistance(t *testing.T, out *table) {
	const delay = 50 * time.Millisecond
	c := generated(t, baseObjects)
	upgrade := func(s *side) cost {
		s.deploy("", loaded.install, c, baseObjects, installed)
		s.meter.locked(func() { s.meter.delay = delay })
		return s.deploy("distance", loaded.upgrade, c, baseObjects, allChanged)
	}
	helm, ours := bothSides(t, startCluster(t))
	out.add(faster(fmt.Sprintf("Upgrade, all %d changed, %d ms added to each request", baseObjects, delay.Milliseconds()), upgrade(helm), upgrade(ours), 10))
}

func compareMany(t *testing.T, out *table) {
	const releases, objects = 50, 6
	c := generated(t, objects)
	upgrade := func(s *side) cost {
		atOnce := func(profile string, want state, verb func(loaded, string) error) cost {
			charts := make([]loaded, releases)
			for i := range charts {
				charts[i] = must(s.another(t, s.namespace).load(want.of(t, c)))(t)
			}
			took := s.measure(profile, func() error {
				return parallel.Each(t.Context(), releases, releases, func(i int) error { return verb(charts[i], fmt.Sprint(releaseName, i)) })
			})
			s.expectObjects(releases*objects, releases, want)
			return took
		}
		atOnce("", installed, func(l loaded, name string) error { return l.install(t.Context(), name) })
		took := atOnce("many", allChanged, func(l loaded, name string) error { return l.upgrade(t.Context(), name) })
		s.expectHistory(releases, 2)
		return took
	}
	describe := func(c cost) string {
		return fmt.Sprintf("%v; connections: %d, discovery requests: %d, most in flight: %d", c, c.connections, c.discovery, c.inFlight)
	}
	helmSide, ourSide := bothSides(t, startCluster(t))
	helm, ours := upgrade(helmSide), upgrade(ourSide)
	out.add(row{
		fmt.Sprintf("Upgrade %d releases of %d objects at once", releases, objects), describe(helm), describe(ours), helm.seconds / ours.seconds,
		fmt.Sprintf("one connection, fewer discovery requests than releases, at most %d in flight", inFlight),
		ours.connections == 1 && ours.discovery < releases && ours.inFlight <= inFlight,
	})
}

// compareCharts times a pass that has nothing to do, with the chart in memory.
func compareCharts(t *testing.T, out *table) {
	cluster, samples := startCluster(t), corpus(t, false)
	for _, c := range samples[:min(5, len(samples))] {
		t.Run(c.name, func(t *testing.T) {
			helmSide, ourSide := bothSides(t, cluster)
			helm, ours := helmSide.timeUnchanged(c), ourSide.timeUnchanged(c)
			out.add(faster("Unchanged `Deploy` of "+c.name, helm, ours, 10).and("no write", ours.writes == 0))
		})
	}
}

func (s *side) timeUnchanged(c sample) cost {
	t, revision := s.t, 1
	l := must(s.load(c))(t)
	check(t, l.install(t.Context(), releaseName))
	took := repeat(*rounds, func() cost {
		if !s.ours {
			l = must(s.load(c))(t)
			revision++
		}
		return s.measure("deploy-none", func() error { return l.reconcile(t.Context(), releaseName) })
	})
	if took.requests == 0 {
		t.Fatal("the cluster was not asked")
	}
	s.expectHistory(1, revision)
	check(t, s.uninstall(t.Context(), releaseName)) // frees the names outside its namespace
	return took
}
