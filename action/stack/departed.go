package stack

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/release"
)

// departed finds the releases that have the stack's labels and are not in it.
// Two clients may reach one cluster, so a release that is listed for any client
// has not departed, and one that several find counts once.
func (s Stack) departed(ctx context.Context, all members) (departed []Departed, err error) {
	if s.Name == "" {
		return nil, nil
	}
	type revision struct {
		key      release.Key
		deployed int64
	}
	listed, seen := map[release.Key]bool{}, map[revision]bool{}
	namespaces := map[*action.Client][]string{}
	var clients []Departed // one for each client, which says how to find it again
	if s.Client != nil {
		clients, namespaces[s.Client] = append(clients, Departed{}), nil
	}
	for _, m := range all {
		if _, known := namespaces[m.Client]; !known {
			clients = append(clients, Departed{Beside: m.ID})
		}
		listed[m.Key.Location()] = true
		namespaces[m.Client] = append(namespaces[m.Client], m.Key.Location().Namespace)
	}
	for _, d := range clients {
		client := s.clientOf(d, all)
		found, err := s.labelled(ctx, client, namespaces[client])
		if err != nil {
			return nil, err
		}
		for _, r := range found {
			id := revision{r.Location(), r.LastDeployed.UnixNano()}
			if d.Key = r.Key; !listed[id.key] && !seen[id] && r.Status != release.Uninstalled {
				departed, seen[id] = append(departed, d), true
			}
		}
	}
	return departed, nil
}

// labelled lists the stack's releases in all namespaces or, if the user may not,
// in the given ones.
func (s Stack) labelled(ctx context.Context, client *action.Client, namespaces []string) ([]release.Summary, error) {
	opts := action.ListOptions{Selector: labels.Set(s.labels()).String()}
	if s.Namespace == "" {
		opts.Selector += ",!" + NamespaceLabel
	}
	found, err := client.List(ctx, opts)
	if !apierrors.IsForbidden(err) {
		return found, err
	}
	for _, opts.Namespace = range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		more, err := client.List(ctx, opts)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func (s Stack) clientOf(d Departed, all members) *action.Client {
	if i := slices.IndexFunc(all, func(m *member) bool { return m.ID == d.Beside }); i >= 0 {
		return all[i].Client
	}
	return s.Client
}

// planDeparted plans to uninstall the departed releases. What they needed is not
// recorded, so they go one at a time, in the reverse order of their installs.
func (p *planning) planDeparted(ctx context.Context, s Stack, run action.RunOptions) (problems []error) {
	if run = run.For(action.OpUninstall); len(p.plan.Departed) > 1 {
		run.Wait = cmp.Or(run.Wait, action.WaitReady)
	}
	used, installed := newInUse(p.members, p.plan.Releases), map[*action.Plan]time.Time{}
	for i := range p.plan.Departed {
		d := &p.plan.Departed[i]
		client := s.clientOf(*d, p.members)
		err := d.planUninstall(ctx, client, run, used)
		if err == nil {
			err = p.checkDeletions(client, d.Plan)
		}
		if err != nil {
			problems = append(problems, &ReleaseError{ID: d.Key.String(), Err: err})
		}
		if record := d.Plan.Record(); record != nil {
			installed[d.Plan] = record.FirstDeployed
		}
	}
	slices.SortStableFunc(p.plan.Departed, func(a, b Departed) int { return installed[b.Plan].Compare(installed[a.Plan]) })
	return problems
}

// planUninstall sets the plan, which spares what is in use. The delete hooks of a
// release that goes on under another name do not run: they may erase its data.
func (d *Departed) planUninstall(ctx context.Context, client *action.Client, run action.RunOptions, used inUse) (err error) {
	if d.Plan, err = client.PlanUninstall(ctx, d.Key, action.UninstallOptions{Run: run}); d.Plan == nil {
		return err
	}
	keep := used.deletedBy(client, d.Plan)
	if d.SkipsHooks = len(d.Plan.Hooks) > 0 && used.continues(client, d.Plan); d.SkipsHooks || len(keep) > 0 {
		run.Keep, run.NoHooks = slices.Concat(run.Keep, keep), run.NoHooks || d.SkipsHooks
		d.Plan, err = client.PlanUninstall(ctx, d.Key, action.UninstallOptions{Run: run})
	}
	return err
}
