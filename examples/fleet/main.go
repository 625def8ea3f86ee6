// Fleet rolls one chart out to many clusters, in waves.
//
//	fleet -chart DIR -name NAME [-namespace NS] [-f VALUES] [-apply] WAVE...
//
// A wave is a comma-separated list of kubeconfig files; the first is the canary.
// Fleet plans every cluster and prints the plans. With -apply it executes them
// wave by wave. If a cluster fails, it stops and takes all of them back.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

type cluster struct {
	name   string
	client *action.Client
	plan   *action.Plan
	result *action.Result // set once the plan has succeeded
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var key release.Key
	var given values.Flags
	flags := flag.NewFlagSet("fleet", flag.ContinueOnError)
	flags.StringVar(&key.Name, "name", "", "name of the release")
	flags.StringVar(&key.Namespace, "namespace", "default", "namespace of the release")
	flags.Func("f", "values file (repeatable)", func(name string) error { given.Files = append(given.Files, name); return nil })
	path := flags.String("chart", "", "chart directory or archive")
	timeout := flags.Duration("timeout", 5*time.Minute, "how long a cluster may take to become ready")
	apply := flags.Bool("apply", false, "execute the plans")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *path == "" || flags.NArg() == 0 {
		return errors.New("usage: fleet -chart DIR -name NAME [-namespace NS] [-f VALUES] [-apply] WAVE...") //nolint:staticcheck // the dots are syntax
	}
	c, chartErr := chart.LoadPath(*path, chart.LoadOptions{})
	vals, valuesErr := given.Values()
	if err := errors.Join(chartErr, valuesErr); err != nil {
		return err
	}
	source := render.Chart(c, render.ChartOptions{})
	opts := action.DeployOptions{Values: vals, CreateNamespace: true, Run: action.RunOptions{OnFailure: action.RollBackOnFailure, Wait: action.WaitJobs, Timeout: *timeout}}

	waves := make([][]*cluster, flags.NArg())
	for i, wave := range flags.Args() {
		for name := range strings.SplitSeq(wave, ",") {
			waves[i] = append(waves[i], &cluster{name: name})
		}
	}
	all := slices.Concat(waves...)
	// A refusal by any cluster stops the rollout before the first is touched.
	err := each(all, func(c *cluster) error {
		config, err := clientcmd.BuildConfigFromFlags("", c.name)
		if err != nil {
			return err
		}
		if c.client, err = action.New(config, action.Options{}); err != nil {
			return err
		}
		c.plan, err = c.client.PlanDeploy(ctx, key, source, opts)
		return err
	})
	for i, wave := range waves {
		for _, c := range wave {
			if c.plan != nil {
				fmt.Fprintf(out, "== wave %d: %s\n", i+1, c.name)
				err = errors.Join(err, report.Plan(c.plan).WriteText(out, report.TextOptions{}))
			}
		}
	}
	if err != nil || !*apply {
		return err
	}
	for i, wave := range waves {
		err := each(wave, func(c *cluster) error {
			result, err := c.client.Execute(ctx, c.plan, action.ExecuteOptions{})
			if err == nil { // a cluster that fails takes itself back
				c.result = result
			}
			return err
		})
		if err != nil {
			fmt.Fprintf(out, "wave %d failed: taking all clusters back\n", i+1)
			return errors.Join(err, each(all, func(c *cluster) error { return c.takeBack(ctx, key, *timeout) }))
		}
		fmt.Fprintf(out, "wave %d is ready\n", i+1)
	}
	return nil
}

func (c *cluster) takeBack(ctx context.Context, key release.Key, timeout time.Duration) (err error) {
	run := action.RunOptions{Wait: action.WaitReady, Timeout: timeout}
	switch {
	case c.result == nil || !c.result.NewRevision:
	case c.result.Operation == action.OpInstall:
		_, err = c.client.Uninstall(ctx, key, action.UninstallOptions{Run: run})
	default:
		_, err = c.client.Rollback(ctx, key, action.RollbackOptions{Run: run})
	}
	return err
}

// each works on the clusters at once, and names those that fail.
func each(clusters []*cluster, fn func(*cluster) error) error {
	errs := make([]error, len(clusters))
	var wg sync.WaitGroup
	for i, c := range clusters {
		wg.Go(func() {
			if err := fn(c); err != nil {
				errs[i] = fmt.Errorf("%s: %w", c.name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
