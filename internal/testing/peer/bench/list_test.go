//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

const baseReleases = 60

// storeReleases has Helm write the records of releases, without their objects,
// and returns their namespace.
func storeReleases(t *testing.T, cluster *testcluster.Cluster, c sample, releases, revisions int) string {
	namespace := cluster.Namespace(t)
	store := newHelm(t, cluster.Config(), namespace).config.Releases
	model := must(helmRender(t.Context(), must(loader.LoadArchive(bytes.NewReader(c.archive)))(t), c.values.Map()))(t)
	check(t, parallel.Each(t.Context(), releases*revisions, 2*runtime.GOMAXPROCS(0), func(i int) error {
		r, info := *model, *model.Info
		r.Name, r.Namespace, r.Version, r.Info = fmt.Sprint(releaseName, i/revisions), namespace, 1+i%revisions, &info
		if info.Status = common.StatusSuperseded; r.Version == revisions {
			info.Status = common.StatusDeployed
		}
		return store.Create(&r)
	}))
	return namespace
}

func (s *side) timeList(profile string, releases, revisions int) cost {
	return repeat(*rounds, func() cost {
		var found []listed
		took := s.measure(profile, func() (err error) {
			found, err = s.list(s.t.Context())
			return err
		})
		s.expectReleases(found, releases, revisions)
		return took
	})
}

func compareList(t *testing.T, out *table) {
	const revisions = 10
	cluster, samples := startCluster(t), corpus(t, false)
	c := samples[len(samples)/2]
	if i := slices.IndexFunc(samples, func(s sample) bool { return s.name == "bitnami-redis" }); i >= 0 {
		c = samples[i]
	}
	namespace := storeReleases(t, cluster, c, baseReleases, revisions)
	helm := newSide(t, cluster, namespace, false).timeList("list", baseReleases, revisions)
	ours := newSide(t, cluster, namespace, true).timeList("list", baseReleases, revisions)
	out.add(faster(fmt.Sprintf("List %d releases of %d revisions of %s", baseReleases, revisions, c.name), helm, ours, 20))
	out.add(smaller("Peak heap in that list", helm.peak, ours.peak, 10))
}
