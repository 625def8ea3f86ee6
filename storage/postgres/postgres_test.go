//go:build unix

package postgres_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testpostgres"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/internal/writegate"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/postgres"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

var (
	web   = release.Key{Namespace: "shop", Name: "web"}
	quick = postgres.Options{Lock: storage.LockTimings{Heartbeat: 300 * time.Millisecond, Grace: 600 * time.Millisecond, Expiry: time.Second}}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, connString string, opts postgres.Options) *postgres.Store {
	t.Helper()
	store, err := postgres.Open(t.Context(), connString, opts)
	must(t, err)
	t.Cleanup(store.Close)
	return store
}

func newConnString(t *testing.T) string {
	database := testpostgres.NewDatabase(t)
	return testpostgres.ConnString(testpostgres.Address(), database)
}

func TestOwnersAreRefusedAndAnnotationsKept(t *testing.T) {
	t.Parallel()
	store, r := open(t, newConnString(t), postgres.Options{}), storagetest.Sample(release.Key{Namespace: "shop", Name: "web"}, 1)
	r.Annotations, r.OwnerReferences = map[string]string{"note": "mine"}, []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "a", UID: "1"}}
	if err := store.Create(t.Context(), r); !errors.Is(err, storage.ErrInvalid) {
		t.Fatalf("with an owner: %v", err)
	}
	r.OwnerReferences = nil
	must(t, store.Create(t.Context(), r))
	got, err := store.Get(t.Context(), r.Key, 1)
	if must(t, err); got.Annotations["note"] != "mine" {
		t.Errorf("annotations: %v", got.Annotations)
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	database := testpostgres.NewDatabase(t)
	direct := testpostgres.ConnString(testpostgres.Address(), database)
	storagetest.Run(t, storagetest.Config{
		StorageNamespaces: true,
		Open:              func(t *testing.T) storage.Store { return open(t, direct, postgres.Options{}) },
		OpenMortal: func(t *testing.T) (storage.Store, func()) {
			address, stop := relay(t, func([]byte) bool { return false })
			return open(t, testpostgres.ConnString(address, database), quick), stop
		},
		Damage: func(t *testing.T, key release.Key, revision int) {
			must(t, testpostgres.Execute(direct, `UPDATE releases_v1 SET body = 'nope' WHERE namespace = $1 AND name = $2 AND version = $3`, key.Namespace, key.Name, revision))
		},
	})
}

func TestStoresOpenANewDatabaseAtOnce(t *testing.T) {
	t.Parallel()
	conn := newConnString(t)
	var all sync.WaitGroup
	for range 6 {
		all.Go(func() {
			if store, err := postgres.Open(t.Context(), conn, postgres.Options{}); err != nil {
				t.Error(err)
			} else {
				store.Close()
			}
		})
	}
	all.Wait()
}

func TestTakeTurnsWithHelm(t *testing.T) {
	t.Parallel()
	for program, helmFirst := range map[string]bool{"helm3": true, "helm4": false} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			conn, cluster := newConnString(t), testcluster.Shared(t)
			key := release.Key{Namespace: cluster.Namespace(t), Name: "web"}
			helm := func(want string, args ...string) {
				t.Helper()
				cmd := testtools.Command(t, program, append(args, "--namespace", key.Namespace, "--kubeconfig", cluster.Kubeconfig())...)
				cmd.Env = append(cmd.Env, "HELM_DRIVER=sql", "HELM_DRIVER_SQL_CONNECTION_STRING="+conn)
				if out, err := testtools.Output(cmd); err != nil || !strings.Contains(out, want) {
					t.Fatalf("%v: want %q in %q: %v", args, want, out, err)
				}
			}
			if !helmFirst {
				open(t, conn, postgres.Options{}) // makes the tables
			}
			helm("deployed", "install", "web", "../kube/testdata/web", "--set", "colour=red", "--labels", "made=helm")
			store := open(t, conn, postgres.Options{})
			held, unlock, err := store.Lock(t.Context(), key, "test") // which Helm must not see
			must(t, err)
			first, err := store.Get(held, key, 1)
			if must(t, err); first.Values["colour"] != "red" || fmt.Sprint(first.Labels) != "map[made:helm]" {
				t.Fatalf("read %#v", *first)
			}
			first.Status = release.Superseded
			must(t, store.Update(held, first))
			must(t, store.Create(held, storagetest.Sample(key, 2)))
			must(t, store.Create(held, storagetest.Sample(release.Key{Namespace: key.Namespace, Name: strings.Repeat("n", 53)}, 1)))

			helm(`"name":"web","namespace":"`+key.Namespace+`","revision":"2"`, "list", "--selector", "team=shop", "--output", "json")
			helm("success", "rollback", "web", "1")
			entries, err := store.History(held, key)
			if err != nil || len(entries) != 3 || entries[1].Status != release.Superseded || entries[2].Labels["made"] != "helm" {
				t.Errorf("history %+v, %v", entries, err)
			}
			helm("uninstalled", "uninstall", "web")
			if entries, err := store.History(held, key); err != nil || len(entries) > 0 {
				t.Errorf("history %+v, %v", entries, err)
			}
			must(t, unlock(t.Context()))
		})
	}
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	database := testpostgres.NewDatabase(t)
	var armed atomic.Bool
	address, _ := relay(t, func(reply []byte) bool { // the end of a statement that changed a row
		done := bytes.Contains(reply, []byte("SELECT 1\x00")) || bytes.Contains(reply, []byte("INSERT 0 1\x00")) || bytes.Contains(reply, []byte("DELETE 1\x00"))
		return done && armed.CompareAndSwap(true, false)
	})
	store := open(t, testpostgres.ConnString(address, database), postgres.Options{})
	losing := func(fn func() error) error {
		armed.Store(true)
		defer func() {
			if armed.Load() {
				t.Error("no reply was lost")
			}
		}()
		return fn()
	}
	var unlock func(context.Context) error
	ctx, r := t.Context(), storagetest.Sample(web, 1)
	must(t, losing(func() (err error) { _, unlock, err = store.Lock(ctx, web, "test"); return err }))
	must(t, losing(func() error { return store.Create(ctx, r) }))
	r.Status = release.Failed
	if err := losing(func() error { return store.Create(ctx, r) }); !errors.Is(err, storage.ErrExists) {
		t.Errorf("a retried Create took another's record for its own: %v", err)
	}
	must(t, losing(func() error { return store.Update(ctx, r) }))
	must(t, losing(func() error { return store.Delete(ctx, web, 1) }))
	must(t, losing(func() error { return unlock(ctx) }))
}

func TestLockSurvivesKill(t *testing.T) {
	const variable = "FAIRLEAD_TEST_HOLD_LOCK"
	if conn := os.Getenv(variable); conn != "" { // this is the process to be killed
		_, _, err := open(t, conn, quick).Lock(t.Context(), web, "victim")
		must(t, err)
		fmt.Println("locked")
		time.Sleep(time.Minute)
		return
	}
	t.Parallel()
	conn := newConnString(t)
	store := open(t, conn, postgres.Options{})
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestLockSurvivesKill$")
	victim.Env = append(os.Environ(), variable+"="+conn)
	out, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "locked\n" {
		t.Fatalf("the victim said %q", line)
	}
	must(t, victim.Process.Kill())
	_ = victim.Wait() // reports the kill

	// Every wait is shorter than the expiry, as an operator's may be.
	var holder string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		_, unlock, err := store.Lock(ctx, web, "heir")
		cancel()
		if busy, ok := errors.AsType[*storage.BusyError](err); ok {
			holder = busy.Holder
		} else if err == nil {
			if must(t, unlock(t.Context())); holder != "victim" {
				t.Errorf("the holder was %q", holder)
			}
			return
		}
	}
	t.Error("the lock never expired")
}

func TestErrorsHideThePassword(t *testing.T) {
	t.Parallel()
	testpostgres.NewDatabase(t)
	for _, conn := range []string{"", "postgres://admin:hunter2@[bad/db", "password=hunter2 port='", "postgres://admin:hunter2@" + testpostgres.Address() + "/absent"} {
		if _, err := postgres.Open(t.Context(), conn, postgres.Options{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", conn, err)
		}
	}
}

func TestServerWithoutTLSIsRefused(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	conn := strings.TrimSuffix(newConnString(t), "?sslmode=disable")
	if _, err := postgres.Open(t.Context(), conn, postgres.Options{}); !strings.Contains(fmt.Sprint(err), "sslmode=disable") {
		t.Errorf("got %v", err)
	}
}

func TestOptionsOfHelmsDriver(t *testing.T) {
	t.Parallel()
	conn := strings.Replace(newConnString(t), "127.0.0.1", "db.invalid", 1)
	open(t, conn+"&hostaddr=127.0.0.1&binary_parameters=yes&fallback_application_name=ci&options=-c+search_path%3Dpublic", postgres.Options{})
}

// Behind a pooler, the next transaction may run on another server connection.
func TestNothingIsKeptInTheSession(t *testing.T) {
	t.Parallel()
	database := testpostgres.NewDatabase(t)
	var sent atomic.Int32
	address := inspectRequests(t, func(kind byte, body []byte) {
		if sent.Add(1); kind == 'P' && body[0] != 0 {
			t.Errorf("a statement was prepared under a name: %q", body)
		}
	})
	store := open(t, testpostgres.ConnString(address, database), postgres.Options{})
	held, unlock, err := store.Lock(t.Context(), web, "test")
	must(t, err)
	must(t, store.Create(held, storagetest.Sample(web, 1)))
	if list, err := store.List(held, storage.Query{}); err != nil || len(list) != 1 || sent.Load() == 0 {
		t.Errorf("listed %v, %v, in %d messages", list, err, sent.Load())
	}
	must(t, unlock(t.Context()))
}

func TestWritesPassTheGate(t *testing.T) {
	t.Parallel()
	store := open(t, newConnString(t), postgres.Options{})
	must(t, store.Create(t.Context(), storagetest.Sample(web, 1)))
	lost := writegate.With(t.Context(), func(context.Context) error { return storage.ErrLockLost })
	for _, err := range []error{store.Create(lost, storagetest.Sample(web, 2)), store.Update(lost, storagetest.Sample(web, 1)), store.Delete(lost, web, 1)} {
		if !errors.Is(err, storage.ErrLockLost) {
			t.Errorf("got %v", err)
		}
	}
	if entries, err := store.History(lost, web); err != nil || len(entries) != 1 || entries[0].Revision != 1 {
		t.Errorf("history %+v, %v", entries, err)
	}
}
