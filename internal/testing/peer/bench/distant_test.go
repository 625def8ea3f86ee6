//go:build bench

package bench

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

// distantKubeconfig returns a kubeconfig that reaches the cluster through a proxy,
// which delays every byte by half the round trip.
func distantKubeconfig(t *testing.T, cluster *testcluster.Cluster, roundTrip time.Duration) string {
	server := strings.TrimPrefix(cluster.Config().Host, "https://")
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				_ = near.Close()
				continue
			}
			go copyLate(far, near, roundTrip/2)
			go copyLate(near, far, roundTrip/2)
		}
	}()
	text := string(must(os.ReadFile(cluster.Kubeconfig()))(t))
	if !strings.Contains(text, server) {
		t.Fatalf("the kubeconfig does not name %s", server)
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, server, listener.Addr().String())), 0o600))
	return path
}

// copyLate passes on what it reads after a delay, without limiting the bandwidth.
func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the reader of the other direction sees a failure
		}
	}()
	defer close(packets)
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
	}
}
