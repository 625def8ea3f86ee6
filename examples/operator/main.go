// Command operator keeps a release in step with each ChartRelease resource of a
// cluster. It shows how to embed fairlead in a controller.
package main

import (
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run() error {
	namespace := flag.String("namespace", "fairlead-system", "namespace of the leader's Lease")
	metricsAddress := flag.String("metrics", ":8080", "address of /metrics")
	healthAddress := flag.String("health", ":8081", "address of /healthz, or 0 for none")
	workers := flag.Int("workers", 16, "releases to work on at once")
	var allowed []netip.Prefix
	flag.Func("allow-network", "private `CIDR` that charts may come from; can be repeated", func(s string) error {
		prefix, err := netip.ParsePrefix(s)
		allowed = append(allowed, prefix)
		return err
	})
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme,
		// A status is patched against what was read, so that must not be stale.
		Client:                        client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&ChartRelease{}, &corev1.Namespace{}}}},
		Metrics:                       metricsserver.Options{BindAddress: *metricsAddress},
		HealthProbeBindAddress:        *healthAddress,
		LeaderElection:                true,
		LeaderElectionID:              "fairlead-operator",
		LeaderElectionNamespace:       *namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := manager.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(&ChartRelease{}).
		WithEventFilter(predicate.GenerationChangedPredicate{}).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: *workers,
			// A retry can run hooks and add a revision, so the usual 5 ms is too eager.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](2*time.Second, 5*time.Minute),
		}).
		Complete(&reconciler{
			kube:     manager.GetClient(),
			recorder: manager.GetEventRecorder("fairlead-operator"),
			tenants:  newTenants(config),
			charts:   newFetcher(allowed),
			metrics:  newMetrics(ctrlmetrics.Registry),
		})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	addChartRelease(scheme)
	return scheme, corev1.AddToScheme(scheme)
}
