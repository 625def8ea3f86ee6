//go:build unix

// Package testpostgres runs one PostgreSQL server on loopback for a package's
// tests. Its TestMain must call Stop.
package testpostgres

import (
	"context"
	"errors"
	"fmt"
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

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

var server struct {
	once    sync.Once
	address string
	process *testtools.Process
	pid     *os.Process
	err     error
}

// Address returns the server's host and port, once NewDatabase has started it.
func Address() string { return server.address }

// Stop ends the server, if it was started.
func Stop() {
	if server.process != nil {
		_ = server.pid.Signal(syscall.SIGQUIT) // unlike a kill, this frees its shared memory
		<-server.process.Exited()
		server.process.Stop()
	}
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
		if err := Execute(ConnString(server.address, "postgres"), "SELECT 1"); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// ConnString names a database at the server, or at a relay to it.
func ConnString(address, database string) string {
	return "postgres://admin@" + address + "/" + database + "?sslmode=disable"
}

// Execute runs one statement on a connection of its own.
func Execute(connString, statement string, args ...any) error {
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

// NewDatabase returns the name of an empty database.
func NewDatabase(t testing.TB) string {
	initdb, postgres := testtools.Path(t, "initdb"), testtools.Path(t, "postgres")
	server.once.Do(func() { server.err = startServer(initdb, postgres) })
	if server.err != nil {
		t.Fatal(server.err)
	}
	name := fmt.Sprint("test", databases.Add(1))
	if err := Execute(ConnString(server.address, "postgres"), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return name
}
