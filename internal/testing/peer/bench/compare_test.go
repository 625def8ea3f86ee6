//go:build bench

package bench

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/kube"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

var (
	rounds   = flag.Int("rounds", 3, "how often each operation is timed")
	profiles = flag.String("profiles", "", "a directory for CPU profiles of fairlead's operations")
)

// root is fairlead's module, seen from this package.
const root = "../../../.."

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Helm's warnings about charts
	kube.ManagedFieldsManager = "helm"             // as in its own program
	os.Exit(m.Run())
}

// TestCompare prints the table. It fails if an operation did not do its work,
// and never for a missed target.
func TestCompare(t *testing.T) {
	if *rounds < 1 {
		t.Fatal("-rounds must be at least 1")
	}
	var out table
	for _, group := range []struct {
		name string
		run  func(*testing.T, *table)
	}{
		{"lifecycle", compareLifecycle}, {"list", compareList}, {"render", compareRender}, {"charts", compareCharts},
		{"growth", measureGrowth}, {"distance", compareDistance}, {"many", compareMany}, {"weight", compareWeight},
		{"floor", compareFloor}, {"flux", compareFlux}, {"crds", compareCRDs},
		{"wide", compareWide}, {"helmfile", compareStack}, {"stack-growth", measureStackGrowth}, {"operator", measureOperator},
	} {
		t.Run(group.name, func(t *testing.T) {
			start := time.Now()
			group.run(t, &out)
			fmt.Fprintf(os.Stderr, "%s took %v\n", group.name, time.Since(start).Round(time.Second))
		})
	}
	if len(out.rows) == 0 {
		t.Fatal("no row was measured")
	}
	fmt.Printf("\n%s, %s/%s, %d cores, Kubernetes %s\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), testtools.Kubernetes())
	fmt.Printf("| Work | Helm, or the peer named | fairlead | Ratio | Target | Result |\n|---|---|---|---|---|---|\n%s\n", strings.Join(out.rows, ""))
}

type table struct{ rows []string }

type row struct {
	work, helm, fairlead string
	ratio                float64 // left out if zero
	target               string  // if empty, there is no verdict
	met                  bool
}

func (out *table) add(r row) {
	var ratio, verdict string
	if r.ratio != 0 {
		ratio = fmt.Sprintf("%.1f×", r.ratio)
	}
	if r.target != "" {
		verdict = map[bool]string{true: "met", false: "**missed**"}[r.met]
	}
	out.rows = append(out.rows, "| "+strings.Join([]string{r.work, r.helm, r.fairlead, ratio, r.target, verdict}, " | ")+" |\n")
}

// faster is the row for a target of so many times Helm's speed.
func faster(work string, helm, ours cost, target float64) row {
	ratio := helm.seconds / ours.seconds
	return row{work, helm.String(), ours.String(), ratio, fmt.Sprintf("%g×", target), ratio >= target}
}

// and adds a condition to the row's target.
func (r row) and(condition string, met bool) row {
	r.target, r.met = r.target+", "+condition, r.met && met
	return r
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}
