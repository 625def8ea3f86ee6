package crashtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

// operation is one verb, with the versions that are deployed before it.
type operation struct {
	before []string
	do     func(context.Context, *world, *action.Client) error
}

var operations = map[string]operation{
	"install": {nil, func(ctx context.Context, w *world, c *action.Client) error { return w.deployWith(ctx, c, "a") }},
	"upgrade": {[]string{"a"}, func(ctx context.Context, w *world, c *action.Client) error { return w.deployWith(ctx, c, "b") }},
	"rollback": {[]string{"a", "b"}, func(ctx context.Context, w *world, c *action.Client) error {
		_, err := c.Rollback(ctx, w.key, action.RollbackOptions{Run: w.runOptions(c)})
		return err
	}},
	"uninstall": {[]string{"a", "b"}, func(ctx context.Context, w *world, c *action.Client) error {
		_, err := c.Uninstall(ctx, w.key, action.UninstallOptions{Run: w.runOptions(c).For(action.OpUninstall)})
		return err
	}},
}

// atEveryRequest runs each operation once for every request that it makes.
func atEveryRequest(t *testing.T, only faults.Match, check func(w *world, op operation, n int)) {
	for name, op := range operations {
		t.Run(name, func(t *testing.T) {
			prepared := func(t *testing.T) *world {
				w := newWorld(t)
				w.keep = 2
				return w
			}
			w := prepared(t)
			for _, v := range op.before {
				w.deploy(v)
			}
			var in faults.Injector
			if err := op.do(t.Context(), w, must(action.New(in.Config(w.cluster.Config()), action.Options{}))(t)); err != nil {
				t.Fatal(err)
			}
			// Most of a case is waiting for a lock to expire, so more run at once
			// than there are processors.
			_ = parallel.Each(t.Context(), len(in.Requests(only)), 6, func(i int) error {
				t.Run(fmt.Sprint(i+1), func(t *testing.T) {
					w := prepared(t)
					w.method = []apply.Method{apply.ServerSide, apply.ClientSide}[i%2]
					for _, v := range op.before {
						w.deploy(v)
					}
					check(w, op, i+1)
				})
				return nil
			})
		})
	}
}

// converges takes the next step, which alternates so that both meet every stage.
func (w *world) converges(n int) {
	w.Helper()
	if n%3 != 0 {
		w.deploy("next")
		w.settledAt("next")
	}
	w.uninstalled()
}

func TestTheNextRunConvergesAfterAKill(t *testing.T) {
	atEveryRequest(t, faults.Always, func(w *world, op operation, n int) {
		var in faults.Injector
		kill(&in, n)
		_ = op.do(w.Context(), w, w.doomed(&in))
		w.converges(n)
	})
}

func TestTheNextRunConvergesAfterARequestFails(t *testing.T) {
	atEveryRequest(t, faults.Always, func(w *world, op operation, n int) {
		var in faults.Injector
		in.Add(faults.Nth(n), faults.Status(http.StatusUnauthorized)) // which is not retried
		_ = op.do(w.Context(), w, w.doomed(&in))
		w.converges(n + 1)
	})
}

func TestCancellingRecordsTheOutcomeAndUnlocks(t *testing.T) {
	atEveryRequest(t, faults.Writes, func(w *world, op operation, n int) {
		ctx, cancel := context.WithCancel(w.Context())
		defer cancel()
		var in faults.Injector
		in.Add(faults.All(faults.Writes, faults.Nth(n)), faults.Before(cancel))
		if err := op.do(ctx, w, must(action.New(in.Config(w.cluster.Config()), action.Options{}))(w)); err != nil && !errors.Is(err, context.Canceled) {
			w.Fatal(err)
		}
		sent := len(in.Requests())
		if left := w.list("Secret", "owner=fairlead"); len(left) > 0 {
			w.Errorf("%s is left", left[0].GetName())
		}
		if pending := w.list("Secret", "status in (pending-install, pending-upgrade, pending-rollback)"); len(pending) > 0 {
			w.Errorf("%s is pending", pending[0].GetName())
		}
		w.converges(n)
		if late := in.Requests()[sent:]; len(late) > 0 {
			w.Errorf("sent after returning: %v", late)
		}
	})
}
