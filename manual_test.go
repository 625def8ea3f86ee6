package fairlead_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/kustomize"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

// TestReferenceSnippets runs, on one release, the code with which the pages of
// docs/reference open. Each step is followed by the revision that it must leave.
func TestReferenceSnippets(t *testing.T) {
	t.Chdir("testdata/manual")
	ctx, config := t.Context(), memcluster.New(memcluster.Options{}).Config()
	key := release.Key{Namespace: "default", Name: "web"}
	client, err := action.New(config, action.Options{})
	if err != nil {
		t.Fatal(err)
	}
	source, err := render.ManifestsPath("manifests", render.ManifestOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		page     string
		run      func() error
		revision int
	}{
		{"releases", func() error {
			result, err := client.Deploy(ctx, key, source, action.DeployOptions{})
			if err != nil {
				return err
			}
			fmt.Println(result.Release.Revision, result.Release.Status)
			return nil
		}, 1},
		{"sources", func() error {
			source, err := render.ManifestsPath("manifests", render.ManifestOptions{})
			if err != nil {
				return err
			}
			_, err = client.Deploy(ctx, key, source, action.DeployOptions{})
			return err
		}, 1},
		{"crds", func() error {
			_, err := client.Deploy(ctx, key, source, action.DeployOptions{CRDs: action.CreateCRDs})
			return err
		}, 1},
		{"failures", func() error {
			_, err := client.Deploy(ctx, key, source, action.DeployOptions{
				Run: action.RunOptions{OnFailure: action.RollBackOnFailure, Timeout: 2 * time.Minute},
			})
			return err
		}, 1},
		{"apply-methods", func() error {
			_, err := client.Deploy(ctx, key, source, action.DeployOptions{Apply: action.ApplyOptions{
				Method:     apply.ServerSide,
				OnConflict: func(apply.Conflict) apply.Resolution { return apply.Force },
			}})
			return err
		}, 1},
		{"hooks", func() error {
			_, err := client.Test(ctx, key, action.TestOptions{})
			if failed, ok := errors.AsType[*action.HookError](err); ok {
				fmt.Println(failed.Object, failed.Logs)
			}
			return err
		}, 1},
		{"permissions", func() error {
			tenant, err := client.As(rest.ImpersonationConfig{UserName: "system:serviceaccount:shop:deployer"}, action.Options{})
			if err != nil {
				return err
			}
			_, err = tenant.Status(ctx, key)
			return err
		}, 1},
		{"failures", func() error {
			const attempt = "2"
			_, err := client.Deploy(ctx, key, source, action.DeployOptions{MaxFailures: 5, RetryToken: attempt})
			if stopped, ok := errors.AsType[*action.TooManyFailuresError](err); ok {
				fmt.Println("stopped after", stopped.Failures, "failures:", stopped.Last)
			}
			return err
		}, 1},
		{"storage", func() error {
			store, err := kube.New(config, kube.Options{ConfigMaps: true})
			if err != nil {
				return err
			}
			client, err := action.New(config, action.Options{Store: store})
			if err != nil {
				return err
			}
			if _, err := client.Get(ctx, key, 0); !errors.Is(err, action.ErrNotFound) {
				t.Errorf("a release that is stored in Secrets was looked up in ConfigMaps: %v", err)
			}
			return nil
		}, 1},
		{"kustomize", func() error {
			source, err := kustomize.LoadPath("overlays/prod", kustomize.Options{})
			if err != nil {
				return err
			}
			_, err = client.Deploy(ctx, key, source, action.DeployOptions{Apply: action.ApplyOptions{Adopt: true}})
			return err
		}, 2},
		{"releases", func() error {
			_, err := client.Rollback(ctx, key, action.RollbackOptions{Revision: 1})
			return err
		}, 3},
		{"deletion", func() error {
			result, err := client.Uninstall(ctx, key, action.UninstallOptions{
				Run: action.RunOptions{Keep: []apply.Selector{{Kind: "ConfigMap", Name: "settings"}}},
			})
			if err != nil {
				return err
			}
			for _, left := range result.Left {
				fmt.Println(left.Object, "was kept:", left.Reason)
			}
			if len(result.Left) != 1 {
				t.Errorf("left %v, want the ConfigMap", result.Left)
			}
			return nil
		}, 0},
	} {
		if err := step.run(); err != nil {
			t.Fatalf("%s.md: %v", step.page, err)
		}
		revision := 0
		if record, err := client.Get(ctx, key, 0); err == nil {
			revision = record.Revision
		} else if !errors.Is(err, action.ErrNotFound) {
			t.Fatal(err)
		}
		if revision != step.revision {
			t.Fatalf("%s.md: revision %d, want %d", step.page, revision, step.revision)
		}
	}
}
