package testkubelet

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// NodeName is the Node that all pods are bound to.
const NodeName = "stand-in"

// nodes holds one Node for each API server. The stand-ins of a cluster share
// it, so that a DaemonSet has one pod however many tests are running.
var nodes = struct {
	sync.Mutex
	byHost map[string]*node
}{byHost: map[string]*node{}}

type node struct {
	users int
	logs  *httptest.Server
}

func useNode(t testing.TB, host string, api *kubeapi.Client) {
	t.Helper()
	nodes.Lock()
	defer nodes.Unlock()
	n := nodes.byHost[host]
	if n == nil {
		n = &node{logs: httptest.NewUnstartedServer(logHandler(api))}
		n.logs.Config.ErrorLog = log.New(io.Discard, "", 0)
		n.logs.StartTLS()
		if err := register(api, n.logs.Listener.Addr().(*net.TCPAddr)); err != nil {
			n.logs.Close()
			t.Fatalf("registering the node: %v", err)
		}
		nodes.byHost[host] = n
	}
	n.users++
	t.Cleanup(func() {
		nodes.Lock()
		defer nodes.Unlock()
		if n.users--; n.users > 0 {
			return
		}
		// The Node goes first, so that it never names a port that is not ours.
		if err := send(context.Background(), api, http.MethodDelete, kubeapi.Path("", "v1", "nodes", "", NodeName), metav1.DeleteOptions{}); err != nil {
			t.Errorf("deleting the node: %v", err)
		}
		n.logs.Close()
		delete(nodes.byHost, host)
	})
}

func register(api *kubeapi.Client, logs *net.TCPAddr) error {
	ctx := context.Background()
	n := corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: map[string]string{
			corev1.LabelHostname: NodeName, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: logs.IP.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(logs.Port)}},
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	if err := send(ctx, api, http.MethodPost, kubeapi.Path("", "v1", "nodes", "", ""), n); err != nil {
		return err
	}
	// Admission taints every new Node as not ready.
	return send(ctx, api, http.MethodPatch, kubeapi.Path("", "v1", "nodes", "", NodeName), map[string]any{"spec": map[string]any{"taints": nil}})
}

// logHandler serves each pod's LogAnnotation as its containers' log.
func logHandler(api *kubeapi.Client) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		pod, err := get[corev1.Pod](r.Context(), api, "pods", r.PathValue("namespace"), r.PathValue("pod"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		if pod.Status.Phase == corev1.PodPending {
			http.Error(w, "the container is waiting to start", http.StatusBadRequest)
			return
		}
		lines := slices.Collect(strings.Lines(pod.Annotations[LogAnnotation]))
		if tail, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
			lines = lines[max(0, len(lines)-tail):]
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, strings.Join(lines, ""))
	})
	return mux
}
