//go:build bench

package bench

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

const releaseName = "rel"

// sdk is Helm or fairlead, at work in one namespace.
type sdk interface {
	load(sample) (loaded, error)
	uninstall(ctx context.Context, name string) error
	list(context.Context) ([]listed, error)
	// another returns what a second goroutine would use, in the same or another namespace.
	another(t testing.TB, namespace string) sdk
}

// loaded is a chart with its values.
type loaded interface {
	install(ctx context.Context, name string) error
	upgrade(ctx context.Context, name string) error
	// reconcile is what an operator calls on every pass.
	reconcile(ctx context.Context, name string) error
}

type listed struct {
	chart    string
	revision int
}

// side is one contestant, with what watches it.
type side struct {
	sdk
	t         *testing.T
	server    *testcluster.Cluster
	ours      bool
	namespace string
	meter     meter
	observer  dynamic.Interface // shares no code with either side's writes
}

// startCluster leaves out the controllers, which would compete for the processors.
func startCluster(t *testing.T) *testcluster.Cluster {
	return testcluster.Start(t, testcluster.Options{NoControllers: true})
}

func newSide(t *testing.T, cluster *testcluster.Cluster, namespace string, ours bool) *side {
	s := &side{t: t, server: cluster, ours: ours, namespace: namespace, observer: must(dynamic.NewForConfig(cluster.Config()))(t)}
	if config := s.meter.config(cluster.Config()); ours {
		s.sdk = fairleadSDK{client: must(action.New(config, action.Options{}))(t), namespace: namespace}
	} else {
		s.sdk = newHelm(t, config, namespace)
	}
	return s
}

// bothSides gives each a namespace of its own.
func bothSides(t *testing.T, cluster *testcluster.Cluster) (helm, ours *side) {
	return newSide(t, cluster, cluster.Namespace(t), false), newSide(t, cluster, cluster.Namespace(t), true)
}

func (s *side) measure(profile string, op func() error) cost {
	s.t.Helper()
	if !s.ours {
		profile = ""
	}
	s.meter.take()
	c := measure(s.t, profile, op)
	c.traffic = s.meter.take()
	return c
}

// act loads a chart and acts on it.
func (s *side) act(verb func(loaded, context.Context, string) error, c sample) error {
	l, err := s.load(c)
	if err != nil {
		return err
	}
	return verb(l, s.t.Context(), releaseName)
}

// deploy times loading a generated chart and acting on it, then checks the cluster.
func (s *side) deploy(profile string, verb func(loaded, context.Context, string) error, c sample, objects int, want state) cost {
	s.t.Helper()
	c = want.of(s.t, c)
	took := s.measure(profile, func() error { return s.act(verb, c) })
	s.expectObjects(objects, 1, want)
	return took
}

// expectObjects checks the generated chart's objects, counted over all releases.
func (s *side) expectObjects(objects, releases int, want state) {
	s.t.Helper()
	var found, current, greeted int
	for _, resource := range []schema.GroupVersionResource{
		{Version: "v1", Resource: "configmaps"}, {Version: "v1", Resource: "services"}, {Group: "apps", Version: "v1", Resource: "deployments"},
	} {
		for _, o := range must(s.observer.Resource(resource).Namespace(s.namespace).List(s.t.Context(), metav1.ListOptions{}))(s.t).Items {
			greeting, has, _ := unstructured.NestedString(o.Object, "data", "greeting")
			found++
			current += count(o.GetLabels()["build"] == want.build)
			greeted += count(has && greeting == want.greeting)
		}
	}
	if found != objects || current != objects || greeted != releases {
		s.t.Fatalf("%s has %d objects, %d with the build and %d with the greeting of %v; want %d, %[6]d and %d",
			s.namespace, found, current, greeted, want, objects, releases)
	}
}

// expectReleases checks what a listing returned.
func (s *side) expectReleases(found []listed, releases, revision int) {
	s.t.Helper()
	if len(found) != releases {
		s.t.Fatalf("%s has %d releases, want %d", s.namespace, len(found), releases)
	}
	for _, r := range found {
		if r.chart == "" || r.revision != revision {
			s.t.Fatalf("%s has the release %+v, want revision %d", s.namespace, r, revision)
		}
	}
}

func (s *side) expectHistory(releases, revision int) {
	s.t.Helper()
	s.expectReleases(must(s.list(s.t.Context()))(s.t), releases, revision)
}
