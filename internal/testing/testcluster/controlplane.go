package testcluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// patience is far above the usual few seconds, for machines that are busy with other tests.
const patience = 4 * time.Minute

const controllers = "namespace,garbagecollector,serviceaccount,serviceaccount-token,resourcequota,clusterrole-aggregation," +
	"deployment,replicaset,replicationcontroller,statefulset,daemonset,job,ttl-after-finished,disruption,pvc-protection,pv-protection"

var errPortTaken = errors.New("another process took the port")

// Cluster is a running control plane.
type Cluster struct {
	dir, host, token string
	certificate      []byte
	client           *http.Client
	proxy            *httptest.Server
	routes           sync.Map // a Service's host name to its *Webhook
	servers          []server
	names            atomic.Int64
}

type server struct {
	name string
	*testtools.Process
}

func start(opts Options) (*Cluster, error) {
	for attempt := 1; ; attempt++ {
		c := &Cluster{token: rand.Text()}
		err := c.start(opts)
		if err == nil {
			return c, nil
		}
		c.stop()
		if !errors.Is(err, errPortTaken) || attempt == 3 {
			return nil, fmt.Errorf("start the test cluster: %w", err)
		}
	}
}

func (c *Cluster) start(opts Options) (err error) {
	if c.dir, err = os.MkdirTemp("", "testcluster"); err != nil {
		return err
	}
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	c.host = "https://127.0.0.1:" + ports[2]
	c.proxy = httptest.NewServer(http.HandlerFunc(c.tunnel))
	if err := c.writeCredentials(); err != nil {
		return err
	}
	if c.client, err = rest.HTTPClientFor(c.Config()); err != nil {
		return err
	}
	c.client.Timeout = time.Minute
	if err := c.launch("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--quota-backend-bytes=8000000000",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer); err != nil {
		return err
	}
	if err := c.launch("kube-apiserver", append(apiServerFlags(etcd, ports[2]), opts.APIServerFlags...)...); err != nil {
		return err
	}
	if err := c.awaitPaths("/readyz", "/api/v1/namespaces/default"); err != nil || opts.NoControllers {
		return err
	}
	flags := []string{
		"--kubeconfig=controllers.kubeconfig", "--leader-elect=false", "--secure-port=0", "--profiling=false",
		"--service-account-private-key-file=key.pem", "--root-ca-file=certificate.pem",
		"--kube-api-qps=2000", "--kube-api-burst=4000",
		"--controllers=" + strings.Join(append([]string{controllers}, opts.Controllers...), ","),
	}
	if !AtLeast(22) {
		flags = append(flags, "--port=0", "--feature-gates=TTLAfterFinished=true")
	}
	if err := c.launch("kube-controller-manager", flags...); err != nil {
		return err
	}
	return c.awaitPaths("/api/v1/namespaces/default/serviceaccounts/default")
}

func apiServerFlags(etcd, port string) []string {
	flags := []string{
		"--etcd-servers=" + etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--tls-cert-file=certificate.pem", "--tls-private-key-file=key.pem", "--token-auth-file=tokens.csv",
		"--authorization-mode=RBAC", "--allow-privileged", "--profiling=false", "--endpoint-reconciler-type=none",
		"--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem",
		"--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=127.96.0.0/16",
	}
	if !AtLeast(20) {
		flags = append(flags, "--insecure-port=0")
	}
	return flags
}

func (c *Cluster) writeCredentials() error {
	certificate, key, err := selfSigned()
	if err != nil {
		return err
	}
	c.certificate = certificate
	system := rand.Text()
	kubeconfig := func(token string) []byte {
		return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
`, c.host, c.path("certificate.pem"), token)
	}
	for name, data := range map[string][]byte{
		"certificate.pem":        certificate,
		"key.pem":                key,
		"tokens.csv":             fmt.Appendf(nil, "%s,admin,1,system:masters\n%s,controllers,2,system:masters\n", c.token, system),
		"admin.kubeconfig":       kubeconfig(c.token),
		"controllers.kubeconfig": kubeconfig(system),
	} {
		if err := os.WriteFile(c.path(name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) launch(name string, args ...string) error {
	program, err := testtools.Find(name)
	if err != nil {
		return err
	}
	log, err := os.Create(c.path(name + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, log, log
	// Go sends every host but loopback to the proxy. GOGC trades memory for processor time.
	cmd.Env = []string{"HTTPS_PROXY=" + c.proxy.URL, "HTTP_PROXY=" + c.proxy.URL, "GOGC=300"}
	process, err := testtools.Start(cmd, c.dir)
	if err != nil {
		return err
	}
	c.servers = append(c.servers, server{name, process})
	return nil
}

func (c *Cluster) stop() {
	for _, s := range slices.Backward(c.servers) {
		s.Stop()
	}
	if c.proxy != nil {
		c.proxy.Close()
	}
	_ = os.RemoveAll(c.dir) // at worst, a temporary directory stays
}

func (c *Cluster) awaitPaths(paths ...string) error {
	for _, path := range paths {
		if err := c.await(func() error { return c.call(http.MethodGet, path, nil, nil) }); err != nil {
			return err
		}
	}
	return nil
}

// await calls check until it succeeds, a server dies or patience runs out.
func (c *Cluster) await(check func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		for _, s := range c.servers {
			select {
			case <-s.Exited():
				tail := c.logTail(s.name)
				if strings.Contains(tail, "address already in use") {
					return fmt.Errorf("%s: %w", s.name, errPortTaken)
				}
				return fmt.Errorf("%s exited:\n%s", s.name, tail)
			default:
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w\n%s", patience, err, c.logTail(c.servers[len(c.servers)-1].name))
		}
		time.Sleep(pause)
	}
}

func (c *Cluster) logTail(name string) string {
	log, err := os.ReadFile(c.path(name + ".log"))
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-3000):])
}

func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that they differ
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
