// Package planner finds the way from a release's stored and live state to a
// desired one. It reads, and has the server dry-run changes; it holds nothing
// that can write.
package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
)

// Cluster is the part of an *apply.Client that writes nothing.
type Cluster interface {
	Resolve(ctx context.Context, gvk schema.GroupVersionKind) (apply.Resource, error)
	Locate(ctx context.Context, gvk schema.GroupVersionKind) (apply.Resource, error)
	Get(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error)
	Read(ctx context.Context, objects []*unstructured.Unstructured, opts apply.ReadOptions) ([]*unstructured.Unstructured, error)
	List(ctx context.Context, gvk schema.GroupVersionKind, namespace, labelSelector string) ([]*unstructured.Unstructured, error)
	ListMetadata(ctx context.Context, gvk schema.GroupVersionKind, namespace string) ([]*unstructured.Unstructured, error)
	NamespaceContents(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error)
	Plan(ctx context.Context, request apply.Request) (*apply.Change, error)
	Allowed(ctx context.Context, verb string, resource apply.Resource, namespace, name string) (bool, error)
	// DryRunDelete asks whether the server would delete an object.
	DryRunDelete(ctx context.Context, live *unstructured.Unstructured) error
}

// Planner holds what all plans of a client share.
type Planner struct {
	Cluster Cluster
	Workers int
	// RecordsAreSecrets says that the cluster's user writes the records too.
	RecordsAreSecrets bool
}

// scope is what one plan is made from. It does not change, and serves the plan's
// later rounds too.
type scope struct {
	cluster Cluster
	workers int
	history *history.History
	desired *desired.State
	verb    verb
	key     release.Key
	options plan.Options
	// onConflict is the caller's, behind a mutex.
	onConflict func(apply.Conflict) apply.Resolution
	tracer     *tracer
}

// draft is a plan being made.
type draft struct {
	namespace   *plan.Object   // if it has to be created before the lock
	shared      []*plan.Object // crds/
	wanted      []*plan.Object // in Helm's order
	dropped     []*plan.Object
	waves       []wave // of wanted, if the revision is ordered
	external    []*plan.Object
	pre, post   []*plan.Hook
	interrupted []*plan.Hook
	gate        gate

	warnings []string
	problems []plan.Problem
}

func (d *draft) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.warnings, text) {
		d.warnings = append(d.warnings, text)
	}
}

func (p Planner) scope(h *history.History, s *desired.State) *scope {
	return &scope{cluster: p.Cluster, workers: p.Workers, history: h, desired: s, verb: verbs[s.Verb], key: h.Key, options: s.Options,
		onConflict: serialized(s.Options.OnConflict), tracer: &tracer{rendered: s.Rendered}}
}

// Plan makes the plan from h to s. What the user can fix is among its Problems;
// the error is a failure to find out.
//
// mayLock, if it is not nil, is called as soon as it is known that the plan
// writes, and that the release's lock cannot change what a dry run answers.
func (p Planner) Plan(ctx context.Context, h *history.History, s *desired.State, mayLock func()) (*plan.Plan, error) {
	if err := s.Options.Validate(); err != nil {
		return nil, err
	}
	sc := p.scope(h, s)
	d := sc.newDraft()
	if err := sc.collect(ctx, d); err != nil {
		return nil, err
	}
	if mayLock != nil && sc.verb.removes {
		mayLock()
	}
	var granted []need
	likely := sc.likelyNeeds(d, p.RecordsAreSecrets)
	err := parallel.First(ctx,
		func() error { return sc.observe(ctx, d) },
		func() error { granted = sc.granted(ctx, likely); return nil })
	if err != nil {
		return nil, err
	}
	if mayLock != nil && s.NewRevision && d.namespace == nil && len(d.problems) == 0 && !p.sharesQuotaWithLock(d) {
		mayLock()
	}
	var missing plan.MissingPermissions
	err = parallel.First(ctx,
		func() error { return sc.planObjects(ctx, d) },
		func() error { return sc.dryRunHooks(ctx, d) },
		func() error { return sc.dryRunDeletions(ctx, d) },
		func() (err error) {
			missing, err = sc.missingPermissions(ctx, sc.unprovenNeeds(d, p.RecordsAreSecrets).without(granted))
			return err
		})
	if err != nil {
		return nil, err
	}
	sc.warnOfUnusedRules(d)
	warnOfRemovedOwners(d)
	result := sc.assemble(d)
	next, err := sc.preflight(ctx, d, result.Objects, missing)
	if err != nil {
		return nil, err
	}
	if result.Warnings, result.Problems = d.warnings, d.problems; len(d.problems) == 0 {
		sc.addGraphs(result, d, next)
	}
	return result, nil
}

// sharesQuotaWithLock reports whether the plan creates an object of the lock's
// kind, whose dry run would fail if the lock took the last of a quota.
func (p Planner) sharesQuotaWithLock(d *draft) bool {
	return slices.ContainsFunc(slices.Concat(d.shared, d.wanted), func(o *plan.Object) bool {
		return o.Live == nil && o.Ref.Group == "" && (o.Ref.Kind == "Secret" || o.Ref.Kind == "ConfigMap" && !p.RecordsAreSecrets)
	})
}

// Compare is Plan without the preflight and the graphs. A refused change is
// predicted locally, so it serves a user who may only read.
func (p Planner) Compare(ctx context.Context, h *history.History, s *desired.State) (*plan.Plan, error) {
	sc := p.scope(h, s)
	d := sc.newDraft()
	if err := sc.collect(ctx, d); err != nil {
		return nil, err
	}
	if err := sc.observe(ctx, d); err != nil {
		return nil, err
	}
	for _, o := range d.wanted {
		if o.Unreadable != nil {
			return nil, o.Unreadable
		}
	}
	if err := sc.planObjects(ctx, d); err != nil {
		return nil, err
	}
	return sc.assemble(d), nil
}

// Place returns a stored revision's objects with their namespaces, and reads none.
func (p Planner) Place(ctx context.Context, h *history.History, s *desired.State) (*plan.Plan, error) {
	sc, d := p.scope(h, s), &draft{}
	if _, err := sc.collectWanted(ctx, d, sc.newPlacer()); err != nil {
		return nil, err
	}
	return sc.assemble(d), nil
}

func (sc *scope) newDraft() *draft {
	return &draft{warnings: slices.Concat(sc.history.Warnings, sc.desired.Warnings)}
}

// observe reads the collected objects, and decides which may go.
func (sc *scope) observe(ctx context.Context, d *draft) error {
	var namespaceMissing bool
	err := parallel.First(ctx,
		func() error { return sc.read(ctx, slices.Concat(d.shared, sc.compared(d), d.dropped)) },
		func() error { return sc.readHooks(ctx, d) },
		func() (err error) { namespaceMissing, err = sc.namespaceIsMissing(ctx, d); return err })
	if err != nil {
		return err
	}
	if err := sc.dropMissingOwners(ctx, d); err != nil {
		return err
	}
	sc.addNamespace(d, namespaceMissing)
	expectLeftovers(d)
	d.gate = sc.newGate(d)
	d.dropped = sc.decideDeletions(ctx, d.gate, d.dropped, d.dropped)
	return nil
}

// compared returns the wanted objects that are compared with the live ones.
func (sc *scope) compared(d *draft) []*plan.Object {
	if sc.verb.hooksOnly {
		return nil
	}
	return d.wanted
}

// assemble numbers the objects, and returns the plan without its graphs.
func (sc *scope) assemble(d *draft) *plan.Plan {
	p := &plan.Plan{History: sc.history, Record: sc.desired.Record, Options: sc.options, Warnings: d.warnings,
		Hooks: slices.Concat(d.pre, d.post), Objects: slices.Concat(d.shared, d.wanted, d.dropped, d.external), Replanner: &replanner{sc, d}}
	if d.namespace != nil && d.namespace.Role == plan.OwnNamespace {
		p.Objects = slices.Insert(p.Objects, 0, d.namespace)
	}
	all := slices.Clone(p.Objects)
	for _, hook := range p.Hooks {
		all = append(all, &hook.Object)
	}
	for i, o := range all {
		if o.Role != plan.HookObject {
			o.ID = plan.ID(i)
		}
		if o.IsDropped() && o.Stays != "" {
			p.Left = append(p.Left, plan.Leftover{Object: o.Ref, Reason: o.Stays})
		}
		if o.Ref.GroupKind() == kinds.Secret {
			p.Secrets = append(p.Secrets, o.Desired, cmp.Or(o.Live, o.Desired))
		}
	}
	return p
}
