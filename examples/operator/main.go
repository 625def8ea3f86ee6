// Command operator keeps a release in step with each ChartRelease resource of a
// cluster. It shows how to embed fairlead in a controller.
package main

import (
	"flag"
	"log"
	"log/slog"
	"net/netip"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/fairlead-sdk/fairlead/action"
)

func main() {
	options := ctrl.Options{LeaderElection: true, LeaderElectionID: "fairlead-operator", LeaderElectionReleaseOnCancel: true}
	flag.StringVar(&options.LeaderElectionNamespace, "namespace", "fairlead-system", "namespace of the leader's Lease")
	flag.StringVar(&options.Metrics.BindAddress, "metrics", ":8080", "address of /metrics")
	flag.StringVar(&options.HealthProbeBindAddress, "health", ":8081", "address of /healthz, or 0 for none")
	workers := flag.Int("workers", 16, "releases to work on at once")
	var allowed []netip.Prefix
	flag.Func("allow-network", "private `CIDR` that charts may come from; can be repeated", func(s string) error {
		prefix, err := netip.ParsePrefix(s)
		allowed = append(allowed, prefix)
		return err
	})
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))

	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	exitOn(err)
	exitOn(manager.AddHealthzCheck("ping", healthz.Ping))
	cluster, err := action.New(manager.GetConfig(), action.Options{})
	exitOn(err)
	watches := &watches{cluster: cluster, tenants: lru.New(1024)}
	exitOn(ctrl.NewControllerManagedBy(manager).
		For(&ChartRelease{}).
		WithEventFilter(predicate.GenerationChangedPredicate{}).
		WatchesRawSource(watches).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: *workers,
			// A retry can run hooks and add a revision, so the usual 5 ms is too eager.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](2*time.Second, 5*time.Minute),
		}).
		Complete(&reconciler{manager.GetClient(), manager.GetAPIReader(), manager.GetEventRecorder("fairlead-operator"), watches, newCharts(allowed)}))
	exitOn(manager.Start(ctrl.SetupSignalHandler()))
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
