//go:build unix

package postgres_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

var server struct {
	once    sync.Once
	address string
	process *testtools.Process
	pid     *os.Process
	err     error
}

func TestMain(m *testing.M) {
	code := testcluster.Run(m)
	if server.process != nil {
		_ = server.pid.Signal(syscall.SIGQUIT) // unlike a kill, this frees its shared memory
		<-server.process.Exited()
		server.process.Stop()
	}
	os.Exit(code)
}

func startServer(initdb, postgres string) error {
	dir, err := os.MkdirTemp("", "fairlead-postgres-")
	if err != nil {
		return err
	}
	var account *syscall.Credential
	if os.Geteuid() == 0 { // PostgreSQL does not run as root
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return err
		}
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := os.Chown(dir, uid, gid); err != nil {
			return err
		}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, append(args, "-D", filepath.Join(dir, "data"))...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	if _, err := testtools.Output(command(initdb, "--auth=trust", "--username=admin", "--encoding=UTF8", "--no-sync")); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server.address = free.Addr().String()
	free.Close()
	cmd := command(postgres, "-F", "-h", "127.0.0.1", "-k", "", "-N", "300", "-p", strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
	if server.process, err = testtools.Start(cmd, dir); err != nil {
		return err
	}
	server.pid = cmd.Process
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := execute(connString(server.address, "postgres"), "SELECT 1"); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func connString(address, database string) string {
	return "postgres://admin@" + address + "/" + database + "?sslmode=disable"
}

func execute(connString, statement string, args ...any) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, connString)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement, args...)
	return err
}

var databases atomic.Int32

// newDatabase returns the name of an empty database.
func newDatabase(t *testing.T) string {
	initdb, postgres := testtools.Path(t, "initdb"), testtools.Path(t, "postgres")
	server.once.Do(func() { server.err = startServer(initdb, postgres) })
	must(t, server.err)
	name := fmt.Sprint("test", databases.Add(1))
	must(t, execute(connString(server.address, "postgres"), "CREATE DATABASE "+name))
	return name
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
				upstream, err := net.Dial("tcp", server.address)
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
