package deps

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
)

// Published charts carry the lock files that Helm wrote for them.
func TestPublishedLocksAreInStep(t *testing.T) {
	corpus := testcorpus.Dir(t)
	paths, _ := filepath.Glob(filepath.Join(corpus, "charts", "*"))
	locks := 0
	for _, path := range paths {
		c, err := chart.LoadPath(path, chart.LoadOptions{})
		if err != nil || c.Lock() == nil {
			continue
		}
		declared := c.Metadata().Dependencies
		if slices.ContainsFunc(declared, func(d chart.Dependency) bool { return strings.HasPrefix(d.Repository, "alias:") }) {
			continue // its digest depends on the publisher's list of repositories
		}
		locks++
		if _, err := pinned(c.Metadata(), declared, c.Lock()); err != nil {
			t.Errorf("%s: %v", filepath.Base(path), err)
		}
	}
	if t.Logf("%d lock files", locks); locks == 0 {
		t.Error("the corpus has no lock file")
	}
}
