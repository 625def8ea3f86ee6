// Package testcluster runs a real Kubernetes control plane for tests: etcd,
// kube-apiserver and kube-controller-manager, all on loopback.
//
// Admission is the default set, webhooks and ServiceAccount included. There is
// no scheduler or kubelet, so pods stay pending unless a test sets their status.
// The servers reach nothing beyond loopback: Services get loopback addresses,
// and every other host goes to a proxy that knows only the test's [Webhook]s.
package testcluster

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// Options adjust a private cluster. The zero value gives one like [Shared].
type Options struct {
	// NoControllers leaves out the controller manager: workloads get no pods,
	// owner references are not collected and deleted namespaces stay.
	NoControllers bool
	// Controllers names controllers to run besides those for workloads,
	// namespaces, garbage, quotas, service accounts, roles and volume protection.
	Controllers []string
	// APIServerFlags are added to kube-apiserver's flags.
	APIServerFlags []string
}

var shared struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Main runs the tests, stops the shared cluster and exits. Call it from TestMain.
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is [Main] for a TestMain that has more to do: it returns the exit code.
func Run(m *testing.M) int {
	code := m.Run()
	if shared.cluster != nil {
		shared.cluster.stop()
	}
	return code
}

// Shared returns the test binary's cluster, starting it on first use. It skips
// the test under -short and for no other reason.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	skipShort(t)
	shared.once.Do(func() { shared.cluster, shared.err = start(Options{}) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.cluster
}

// Start returns a cluster that stops when the test ends. It takes seconds of
// processor time, so prefer [Shared] with a [Cluster.Namespace].
func Start(t testing.TB, opts Options) *Cluster {
	t.Helper()
	skipShort(t)
	c, err := start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.stop)
	return c
}

func skipShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out tests that need a cluster")
	}
}

// AtLeast reports whether clusters run Kubernetes 1.minor or later.
func AtLeast(minor uint) bool {
	v, err := version.ParseGeneric(testtools.Kubernetes())
	return err == nil && v.Minor() >= minor
}

// Config returns a new configuration for the administrator, with no rate limit.
func (c *Cluster) Config() *rest.Config { return c.config(c.token) }

func (c *Cluster) config(token string) *rest.Config {
	return &rest.Config{Host: c.host, BearerToken: token, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: c.certificate}}
}

// Kubeconfig returns the path of the administrator's kubeconfig file.
func (c *Cluster) Kubeconfig() string { return c.path("admin.kubeconfig") }

// Kubectl runs kubectl as the administrator and returns its standard output.
// An error includes the standard error.
func (c *Cluster) Kubectl(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	return c.run(t, "kubectl", stdin, args)
}

// Helm3 runs Helm 3 as [Cluster.Kubectl] runs kubectl.
func (c *Cluster) Helm3(t testing.TB, args ...string) (string, error) {
	t.Helper()
	return c.run(t, "helm3", "", args)
}

// Helm4 runs Helm 4 as [Cluster.Kubectl] runs kubectl.
func (c *Cluster) Helm4(t testing.TB, args ...string) (string, error) {
	t.Helper()
	return c.run(t, "helm4", "", args)
}

func (c *Cluster) run(t testing.TB, program, stdin string, args []string) (string, error) {
	t.Helper()
	cmd := testtools.Command(t, program, args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+c.Kubeconfig(), "KUBECACHEDIR="+c.path("kubecache"))
	cmd.Stdin = strings.NewReader(stdin)
	return testtools.Output(cmd)
}

// uniqueName turns a test's name into a DNS label that no other call returns.
func (c *Cluster) uniqueName(t testing.TB) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(strings.TrimPrefix(t.Name(), "Test")))
	return cmp.Or(strings.Trim(name[:min(len(name), 24)], "-"), "test") + "-" + strconv.FormatInt(c.names.Add(1), 10)
}
