package stack

import (
	"context"
	"errors"
	"slices"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Options say how a stack is planned and deployed.
type Options struct {
	// AllOrNothing undoes the releases that the run has changed, in reverse order, if
	// one fails. It implies waiting for each. By default those that need a failed
	// release are skipped, and the others finish.
	AllOrNothing bool
	// Prune uninstalls the releases that have left a named stack, once all
	// others are deployed.
	Prune bool
	// PruneOptions say how those releases are uninstalled.
	PruneOptions action.RunOptions
	// Approve is called once before the first write, and again whenever a release has
	// to be planned again. Its error is returned as it is the first time; later it
	// fails that release.
	Approve func(*Plan) error
	// OnEvent receives the events of all releases, one at a time. Each has its Key.
	OnEvent func(action.Event)
}

// Plan describes everything that deploying a stack would do.
type Plan struct {
	// Releases are ordered so that each comes after those that it needs.
	Releases []ReleasePlan `json:"releases"`
	// Departed are the releases that have left the stack.
	Departed     []Departed `json:"departed,omitempty"`
	Handovers    []Handover `json:"handovers,omitempty"`
	AllOrNothing bool       `json:"allOrNothing,omitempty"`

	blocked error
}

// ReleasePlan is the plan of one release.
type ReleasePlan struct {
	ID  string      `json:"id"`
	Key release.Key `json:"release"`
	// Plan is nil if the release cannot be rendered, or not until the releases it
	// needs are deployed.
	Plan *action.Plan `json:"plan,omitempty"`
	// Provisional says that its templates look up objects that an earlier release
	// changes or may cause to be created. It is planned again just before it is
	// deployed.
	Provisional bool `json:"provisional,omitempty"`
	// Problem is the message of the error that prevents its deployment.
	Problem string `json:"problem,omitempty"`
}

// Departed is a release that has the stack's label, and is no longer listed.
type Departed struct {
	Key release.Key `json:"release"`
	// Beside is the ID of a release with the same client, or "" for the stack's.
	Beside string `json:"beside,omitempty"`
	// Plan uninstalls it. It is nil without [Options.Prune].
	Plan *action.Plan `json:"plan,omitempty"`
	// SkipsHooks says that Plan leaves out its delete hooks, because a release of
	// the stack now has some of its objects.
	SkipsHooks bool `json:"skipsHooks,omitempty"`
}

// slots returns where a plan holds those of its releases.
func (p *Plan) slots() (slots []**action.Plan) {
	for i := range p.Releases {
		slots = append(slots, &p.Releases[i].Plan)
	}
	for i := range p.Departed {
		slots = append(slots, &p.Departed[i].Plan)
	}
	return slots
}

func (p *Plan) clone() *Plan {
	copied := *p
	copied.Releases, copied.Departed = slices.Clone(p.Releases), slices.Clone(p.Departed)
	return &copied
}

// WithSecrets returns a copy of the plan that shows the values of Secrets.
func (p *Plan) WithSecrets() *Plan {
	if p == nil {
		return nil
	}
	revealed := p.clone()
	for _, slot := range revealed.slots() {
		*slot = (*slot).WithSecrets()
	}
	return revealed
}

// Empty reports whether deploying the stack would change nothing.
func (p *Plan) Empty() bool {
	return p == nil || !slices.ContainsFunc(p.Releases, func(r ReleasePlan) bool { return r.Plan == nil }) &&
		!slices.ContainsFunc(p.slots(), func(slot **action.Plan) bool { return !(*slot).Empty() })
}

// Plan returns what [Stack.Deploy] would do, and writes nothing. If there are
// problems, it returns both the plan and an error that joins a [*ReleaseError]
// for each release concerned. Such a plan cannot be executed.
func (s Stack) Plan(ctx context.Context, opts Options) (*Plan, error) {
	all, err := s.deployable(ctx, opts.AllOrNothing)
	if err != nil {
		return nil, err
	}
	p := &planning{members: all, errs: make([]error, len(all)), plan: &Plan{Releases: make([]ReleasePlan, len(all)), AllOrNothing: opts.AllOrNothing}}
	if p.plan.Departed, err = s.departed(ctx, all); err != nil {
		return nil, err
	}
	if err := p.planReleases(ctx, inUse{}, func(*member) bool { return true }); err != nil {
		return nil, err
	}
	// Only now is it known who wants what.
	if p.findHandovers(s) {
		used := newInUse(all, p.plan.Releases)
		affected := p.affected(used)
		if err := p.planReleases(ctx, used, func(m *member) bool { return affected[m] }); err != nil {
			return nil, err
		}
	}
	var problems []error
	for i, err := range p.errs {
		if err != nil {
			p.plan.Releases[i].Problem, problems = err.Error(), append(problems, all[i].failed(err))
		}
	}
	if opts.Prune {
		problems = append(problems, p.planDeparted(ctx, s, opts.PruneOptions)...)
	}
	p.plan.blocked = errors.Join(problems...)
	return p.plan, p.plan.blocked
}

// deployable is members, for a stack that is to be deployed.
func (s Stack) deployable(ctx context.Context, allOrNothing bool) (members, error) {
	all, err := s.members(ctx)
	for _, m := range all {
		if m.Source == nil {
			return nil, &DefinitionError{m.ID, "has no source"}
		}
		if allOrNothing {
			m.Options.Run.OnFailure = action.RollBackOnFailure
		}
	}
	return all, err
}

// planning is the state of one call of Plan.
type planning struct {
	members members
	plan    *Plan
	errs    []error // by member
}

// planReleases plans the chosen releases, each once those that it needs are planned.
func (p *planning) planReleases(ctx context.Context, used inUse, chosen func(*member) bool) error {
	return p.members.graph(false).Run(ctx, concurrency, func(m *member) error {
		if !chosen(m) {
			return nil
		}
		earlier, known := p.earlier(m)
		planned, err := m.plan(ctx, earlier, p.plan.Handovers, used)
		if !known && err != nil { // what it needs may come with a release that has no plan yet
			planned, err = ReleasePlan{ID: m.ID, Key: m.Key}, nil
		}
		planned.Provisional = planned.Provisional || !known
		p.plan.Releases[m.index], p.errs[m.index] = planned, err
		return context.Cause(ctx)
	})
}

// ancestors returns all that a release needs, directly or not, in order.
func (m *member) ancestors() members {
	var found members
	seen := map[*member]bool{}
	var visit func(*member)
	visit = func(m *member) {
		for _, need := range m.needs {
			if !seen[need] {
				seen[need] = true
				visit(need)
				found = append(found, need)
			}
		}
	}
	visit(m)
	return found
}

// earlier returns the plans that run before a release's on its cluster, and
// whether each of those releases has one.
func (p *planning) earlier(m *member) (plans []*action.Plan, known bool) {
	known = true
	for _, need := range m.ancestors() {
		switch planned := p.plan.Releases[need.index].Plan; {
		case need.Client != m.Client:
		case planned == nil:
			known = false
		case !planned.Empty():
			plans = append(plans, planned)
		}
	}
	return plans, known
}

// plan plans one release as if the earlier plans had been executed. It keeps
// the objects that the release drops and that are in use.
func (m *member) plan(ctx context.Context, earlier []*action.Plan, handovers []Handover, used inUse) (ReleasePlan, error) {
	opts := m.withHandovers(handovers)
	lookup := newLookup(m, earlier)
	opts.Lookup = lookup
	plan, err := m.Client.PlanDeployAfter(ctx, m.Key, m.Source, opts, earlier)
	if keep := used.deletedBy(m.Client, plan); len(keep) > 0 {
		opts.Run.Keep = slices.Concat(opts.Run.Keep, keep)
		plan, err = m.Client.PlanDeployAfter(ctx, m.Key, m.Source, opts, earlier)
	}
	planned := ReleasePlan{ID: m.ID, Key: m.Key, Plan: plan, Provisional: lookup.dependsOnEarlier(plan)}
	if plan == nil && planned.Provisional && errors.As(err, new(*render.Error)) {
		return planned, nil
	}
	if plan != nil && !opts.Apply.NoPreflight {
		err = errors.Join(err, validate(plan, earlier))
	}
	return planned, err
}
