//go:build unix

package postgres_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testpostgres"
)

func TestMain(m *testing.M) {
	code := testcluster.Run(m)
	testpostgres.Stop()
	os.Exit(code)
}

// relay passes connections on to the server. It asks cut about everything that
// the server sends, and on true closes the connection instead.
func relay(t *testing.T, cut func(reply []byte) bool) (address string, stop func()) {
	return relayWith(t, cut, func(upstream io.Writer, client io.Reader) { _, _ = io.Copy(upstream, client) })
}

// inspectRequests relays connections, and shows each message that a client sends
// after its first, which has no type.
func inspectRequests(t *testing.T, see func(kind byte, body []byte)) (address string) {
	address, _ = relayWith(t, func([]byte) bool { return false }, func(upstream io.Writer, client io.Reader) {
		client = io.TeeReader(client, upstream)
		for head := make([]byte, 4); ; head = make([]byte, 5) {
			if _, err := io.ReadFull(client, head); err != nil {
				return
			}
			body := make([]byte, binary.BigEndian.Uint32(head[len(head)-4:])-4)
			if _, err := io.ReadFull(client, body); err == nil && len(head) == 5 {
				see(head[0], body)
			}
		}
	})
	return address
}

func relayWith(t *testing.T, cut func(reply []byte) bool, forward func(upstream io.Writer, client io.Reader)) (address string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				upstream, err := net.Dial("tcp", testpostgres.Address())
				if err != nil {
					return
				}
				defer upstream.Close()
				context.AfterFunc(ctx, func() { upstream.Close() })
				go func() { forward(upstream, client); upstream.Close() }()
				for buffer := make([]byte, 64<<10); ; {
					n, err := upstream.Read(buffer)
					if err != nil || cut(buffer[:n]) {
						return
					}
					_, _ = client.Write(buffer[:n])
				}
			}()
		}
	}()
	return listener.Addr().String(), stop
}
