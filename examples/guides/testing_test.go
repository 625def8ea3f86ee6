package guides_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestBadImageIsRolledBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := memcluster.New(memcluster.Options{})
		client, err := action.New(cluster.Config(), action.Options{})
		if err != nil {
			t.Fatal(err)
		}
		web, err := chart.Starter("web") // or chart.LoadPath, for your own chart
		if err != nil {
			t.Fatal(err)
		}
		key := release.Key{Namespace: "default", Name: "shop"}

		// The code under test. Its wait has the default timeout of five minutes.
		deploy := func(tag string) error {
			vals, err := values.From(map[string]any{"image": map[string]any{"repository": "shop/web", "tag": tag}})
			if err != nil {
				return err
			}
			_, err = client.Deploy(t.Context(), key, render.Chart(web, render.ChartOptions{}), action.DeployOptions{
				Values: vals,
				Run:    action.RunOptions{Wait: action.WaitReady, OnFailure: action.RollBackOnFailure},
			})
			return err
		}

		if err := deploy("1.0"); err != nil {
			t.Fatal(err)
		}
		if err := cluster.Script(memcluster.Script{Image: "shop/web:2.0", Outcome: memcluster.Crash}); err != nil {
			t.Fatal(err)
		}
		err = deploy("2.0")
		notReady, ok := errors.AsType[*apply.NotReadyError](err)
		if !ok || notReady.Objects[0].Causes[0].Problem != apply.ProblemCrash {
			t.Fatalf("got %v, want a crash", err)
		}
		status, err := client.Status(t.Context(), key)
		if err != nil {
			t.Fatal(err)
		}
		if !status.Ready() || status.Release.RollbackRevision != 1 {
			t.Errorf("revision %d is not a ready rollback to revision 1", status.Release.Revision)
		}
	})
}
