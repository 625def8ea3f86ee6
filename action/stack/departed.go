package stack

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/release"
)

// departed finds the releases that have the stack's label and are not in it,
// the one that was last deployed first.
func (s Stack) departed(ctx context.Context, all members) (departed []Departed, err error) {
	if s.Name == "" {
		return nil, nil
	}
	listed := map[place]bool{}
	namespaces := map[*action.Client][]string{}
	var clients []Departed // one for each client, which says how to find it again
	if s.Client != nil {
		clients, namespaces[s.Client] = append(clients, Departed{}), nil
	}
	for _, m := range all {
		if _, known := namespaces[m.Client]; !known {
			clients = append(clients, Departed{Beside: m.ID})
		}
		listed[place{m.Client, m.Key.Location()}] = true
		namespaces[m.Client] = append(namespaces[m.Client], m.Key.Location().Namespace)
	}
	for _, d := range clients {
		client := s.clientOf(d, all)
		found, err := s.labelled(ctx, client, namespaces[client])
		if err != nil {
			return nil, err
		}
		slices.SortStableFunc(found, func(a, b release.Summary) int { return b.LastDeployed.Compare(a.LastDeployed) })
		for _, r := range found {
			if d.Key = r.Key; !listed[place{client, r.Location()}] && r.Status != release.Uninstalled {
				departed = append(departed, d)
			}
		}
	}
	return departed, nil
}

// labelled lists the stack's releases in all namespaces or, if the user may not,
// in the given ones.
func (s Stack) labelled(ctx context.Context, client *action.Client, namespaces []string) ([]release.Summary, error) {
	opts := action.ListOptions{Selector: Label + "=" + s.Name}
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

func (p *planning) planDeparted(ctx context.Context, s Stack) (problems []error) {
	for i, d := range p.plan.Departed {
		var err error
		opts := action.UninstallOptions{Run: action.RunOptions{Keep: givenBy(d.Key, p.plan.Handovers)}}
		if p.plan.Departed[i].Plan, err = s.clientOf(d, p.members).PlanUninstall(ctx, d.Key, opts); err != nil {
			problems = append(problems, &ReleaseError{ID: d.Key.String(), Err: err})
		}
	}
	return problems
}
