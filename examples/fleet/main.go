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
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/action/stack"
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
	opts := action.DeployOptions{Values: vals, CreateNamespace: true, Run: action.RunOptions{Wait: action.WaitJobs, Timeout: *timeout}}

	var fleet stack.Stack
	var previous []string
	for _, wave := range flags.Args() {
		names := strings.Split(wave, ",")
		for _, name := range names {
			config, err := clientcmd.BuildConfigFromFlags("", name)
			if err != nil {
				return err
			}
			client, err := action.New(config, action.Options{})
			if err != nil {
				return err
			}
			fleet.Releases = append(fleet.Releases, stack.Release{ID: name, Client: client, Key: key, Source: source, Options: opts, Needs: previous})
		}
		previous = names
	}
	// A refusal by any cluster stops the rollout before the first is touched.
	plan, err := fleet.Plan(ctx, stack.Options{AllOrNothing: true})
	if err = errors.Join(err, plan.Report().WriteText(out, report.TextOptions{})); err != nil || !*apply {
		return err
	}
	result, err := fleet.Execute(ctx, plan, stack.Options{})
	if result != nil {
		for _, r := range result.Releases {
			fmt.Fprintln(out, r.ID, r.Outcome)
		}
	}
	return err
}
