// Strategies upgrades one scaled and hand-edited Deployment in four ways, and
// prints the results and their owners side by side.
//
// It runs on an in-memory cluster. With -kubeconfig it uses a real one, where it
// creates a namespace and deletes it afterwards.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/merge"
)

const story = `1. A chart installs web:1 with 3 replicas and the label tier=front.
2. Someone scales to 5, adds the label team=ops and injects a proxy container.
3. The chart moves to web:2 and drops its label. It still says 3 replicas.
`

// fields are the rows of the table.
var fields = [][2]string{
	{"image", "spec.template.spec.containers[name=web].image"},
	{"replicas", "spec.replicas"},
	{"label tier", "metadata.labels.tier"},
	{"label team", "metadata.labels.team"},
	{"proxy", "spec.template.spec.containers[name=proxy].image"},
}

func main() {
	kubeconfig := flag.String("kubeconfig", "", "use the real cluster that this file names")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	cfg, err := memcluster.New(memcluster.Options{}).Config(), error(nil)
	if *kubeconfig != "" {
		cfg, err = clientcmd.BuildConfigFromFlags("", *kubeconfig)
	}
	if err == nil {
		err = run(ctx, cfg, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cfg *rest.Config, out io.Writer) (err error) {
	var s stage
	if s.chart, err = apply.New(cfg, apply.Options{}); err != nil {
		return err
	}
	if s.person, err = apply.New(cfg, apply.Options{FieldManager: "someone"}); err != nil {
		return err
	}
	namespace, err := s.chart.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"generateName": "strategies-"},
	}}, apply.ServerSide)
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, s.chart.Delete(context.WithoutCancel(ctx), namespace, apply.DeleteOptions{}))
	}()
	s.namespace = namespace.GetName()

	rows := [][]string{{""}}
	for _, field := range fields {
		rows = append(rows, []string{field[0]})
	}
	var notes []string
	for _, strategy := range strategies {
		live, conflicts, err := s.play(ctx, strategy)
		if err != nil {
			return fmt.Errorf("%s: %w", strategy.name, err)
		}
		cells, err := describe(live)
		if err != nil {
			return err
		}
		for i, cell := range append([]string{strings.ToUpper(strategy.name)}, cells...) {
			rows[i] = append(rows[i], cell)
		}
		for _, c := range conflicts {
			notes = append(notes, fmt.Sprintf("%s: %s conflicts with %q (%v, wanted %v): %s", strategy.name, c.Path, c.Owner, c.Live, c.Desired, c.Resolution))
		}
	}
	fmt.Fprintf(out, "%s\nEach field afterwards, with its owners:\n\n", story)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	fmt.Fprintf(table, "\n%s\n", strings.Join(notes, "\n"))
	return table.Flush()
}

// describe gives the value and the owners of each field.
func describe(live *unstructured.Unstructured) ([]string, error) {
	ownership, err := merge.ReadOwnership(live.Object)
	if err != nil {
		return nil, err
	}
	var cells []string
	for _, field := range fields {
		path, err := merge.ParsePath(field[1])
		if err != nil {
			return nil, err
		}
		value, found := path.Get(live.Object)
		if !found {
			cells = append(cells, "-")
			continue
		}
		var owners []string
		for _, owner := range ownership.Owners(path) {
			owners = append(owners, owner.Manager)
		}
		cells = append(cells, fmt.Sprintf("%s (%s)", strings.TrimPrefix(fmt.Sprint(value), registry), strings.Join(owners, ", ")))
	}
	return cells, nil
}
