package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/merge"
)

// attempts bounds how often a plan or commit starts over because someone else
// wrote the object first.
const attempts = 25

// errStale says that the live object is no longer the one that was planned on.
var errStale = errors.New("the object keeps changing")

// errPatched says that the patch or PUT of a change has been written. The object is
// then planned again, to record who owns its fields.
var errPatched = fmt.Errorf("patched: %w", errStale)

// steps is how to commit a Change.
type steps struct {
	request Request
	decided map[string]Resolution
	target  *target // nil if the kind was not served
	// repair, if set, rewrites managedFields before the write.
	repair []any
	write  write
	// patch, if set, makes the change in place of an apply that could not. The
	// object is then planned again, to record who owns its fields.
	patch map[string]any
	// propagation is for the deletion of a recreated object, and owners, if set,
	// are its managedFields afterwards.
	propagation metav1.DeletionPropagation
	owners      any
	keepsPods   bool
	// kept are the fields that it takes from the deleted object, with their owners.
	kept []merge.Path
	// provisional steps are planned again before any write.
	provisional bool
	// answered is what the dry run gave, if there was one.
	answered map[string]any
}

// planner works out the change to one object, as often as it has to.
type planner struct {
	*Client
	*target
	request  Request
	live     *unstructured.Unstructured
	previous []map[string]any
	options  merge.Options
	ignored  []merge.Path
	// decided remembers the answers of OnConflict, so none is asked for twice.
	decided map[string]Resolution
	// acceptNewer accepts a dry run on a newer object than live, for one that is
	// written too often ever to be caught still.
	acceptNewer bool
}

// Plan predicts the change to one object, and writes nothing. An object that is
// provably unchanged costs no request, and any other usually one dry run.
//
// With a *ConflictError, a *RefusedError or an *UnknownKindError, Plan still returns
// the Change, as predicted locally. It can be committed once the cause has been removed.
func (c *Client) Plan(ctx context.Context, request Request) (*Change, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	for _, rule := range request.Ignore {
		if err := rule.Validate(); err != nil {
			return nil, err
		}
	}
	p, err := c.newPlanner(ctx, request, nil)
	if err == nil {
		return p.run(ctx)
	}
	if errors.As(err, new(*UnknownKindError)) {
		err = fmt.Errorf("%s: %w", RefOf(request.Desired), err)
	}
	if !isRefusal(err) {
		return nil, err
	}
	change := &Change{
		Object: RefOf(request.Desired), Action: Create, Live: request.Live, Result: request.Desired,
		steps: &steps{request: request, provisional: true},
	}
	if request.Live != nil {
		change.Action = Update
	}
	return change, err
}

func (c *Client) newPlanner(ctx context.Context, request Request, decided map[string]Resolution) (*planner, error) {
	t, err := c.newTarget(ctx, request.Desired, request.Method)
	if err != nil {
		return nil, err
	}
	if request.Live != nil && RefOf(request.Live) != t.ref {
		return nil, fmt.Errorf("apply: the live object is %s, but the desired one is %s", RefOf(request.Live), t.ref)
	}
	t.sources = append(append(t.sources, request.Live), request.Previous...)
	p := &planner{Client: c, target: t, request: request, live: request.Live, decided: map[string]Resolution{}}
	maps.Copy(p.decided, decided)
	if request.CRD != nil && t.lenient {
		t.holdTo(request.CRD)
	}
	p.options.Manager = c.manager
	for _, previous := range request.Previous {
		if previous == request.Desired {
			p.previous = append(p.previous, t.normalized)
		} else if previous != nil {
			p.previous = append(p.previous, normalize(previous.Object, t.kind))
		}
	}
	if p.live != nil && p.live.GetAPIVersion() != request.Desired.GetAPIVersion() {
		return p, p.reread(ctx)
	}
	return p, nil
}

// run plans, and starts over whenever the live object has changed meanwhile.
func (p *planner) run(ctx context.Context) (*Change, error) {
	for attempt := range retry.Attempts(ctx, firstPause, longestPause) {
		if attempt > 0 {
			if err := p.reread(ctx); err != nil {
				return nil, err
			}
		}
		p.acceptNewer = attempt >= 2
		change, err := p.once(ctx)
		if cannotDryRun(err) && !p.request.Local {
			p.request.Local = true
			change, err = p.once(ctx)
			change.Warnings = append(change.Warnings, noDryRunWarning)
		}
		switch {
		case err == nil:
			return change, nil
		case !isStale(err):
			if !isRefusal(err) && !errors.As(err, new(*ConflictError)) {
				return nil, err
			}
			change.steps.provisional = change.Action != Create
			return change, err
		case attempt == attempts:
			return nil, fmt.Errorf("gave up after %d attempts: %w", attempts, err)
		}
	}
	return nil, context.Cause(ctx)
}

// isStale reports whether a write failed only because of an earlier one.
func isStale(err error) bool {
	if errors.As(err, new(*RefusedError)) {
		return refusedFor(err, ReasonExists) && apierrors.IsAlreadyExists(err)
	}
	return errors.Is(err, errStale) || apierrors.IsConflict(err)
}

// reread reads the live object again. One that has appeared since the caller
// looked may be another owner's, which only annotations can show.
func (p *planner) reread(ctx context.Context) error {
	live, err := p.fetch(ctx, p.kind.Resource, p.ref.Namespace, p.ref.Name)
	if err != nil {
		return err
	}
	known := p.request.Live
	if live != nil && (known == nil || known.GetUID() != live.GetUID()) && !p.request.Adopt && p.method != LastApplied {
		wanted := nested.Map(p.desired, "metadata", "annotations")
		for _, key := range slices.Sorted(maps.Keys(wanted)) {
			if value := nested.Value(live.Object, "metadata", "annotations", key); value != nil && !sameValue(value, wanted[key]) {
				return &RefusedError{Object: p.ref, Reason: ReasonExists, Message: fmt.Sprintf("someone else has just created it, with another value for the annotation %q", key)}
			}
		}
	}
	p.live, p.sources = live, append(p.sources, live)
	return nil
}

// once plans against the live object as last read. It always returns a Change.
func (p *planner) once(ctx context.Context) (*Change, error) {
	change := &Change{Object: p.ref, Action: Update, Live: p.live, steps: &steps{request: p.request, target: p.target}}
	var err error
	if p.live == nil || p.live.GetDeletionTimestamp() != nil {
		err = p.planCreate(ctx, change)
	} else {
		err = p.planUpdate(ctx, change)
	}
	if change.Result == nil {
		change.Result = &unstructured.Unstructured{Object: p.desired}
	}
	if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Reason == ReasonImmutable && p.live != nil {
		if p.request.Recreate && !kinds.HoldsData(p.ref.GroupKind()) {
			err = p.planRecreate(ctx, change)
		} else {
			p.explainImmutable(refused, change)
		}
	}
	if change.Action != Unchanged {
		change.Warnings = append(change.Warnings, p.warnings...)
	}
	change.steps.decided = p.decided
	change.Restarts = restarts(change)
	return change, err
}

func (p *planner) planUpdate(ctx context.Context, change *Change) error {
	if p.request.ForceReplace {
		if err := p.planReplace(ctx, change); err != nil || change.Replaces {
			return err
		}
	}
	// Most objects are proved unchanged without their schema.
	if p.method == ServerSide && p.provenUnchanged() {
		p.setUnchanged(change)
		return nil
	}
	if err := p.loadSchema(ctx); err != nil {
		return err
	}
	q, err := p.ignoring(ctx, change)
	switch {
	case err != nil:
		return err
	case p.method == ServerSide:
		return q.planServerSide(ctx, change)
	}
	return q.planClientSide(ctx, change)
}

func (p *planner) planCreate(ctx context.Context, change *Change) error {
	change.Action = Create
	body, err := p.newObject()
	if err != nil {
		return err
	}
	change.steps.write = p.creation(body)
	if p.live != nil {
		change.Warnings = append(change.Warnings, "the live object is being deleted, and will be created again once it is gone")
	}
	if p.live != nil || p.request.Local {
		return nil
	}
	return p.dryRun(ctx, change, change.steps.write)
}

// newObject returns the object to create.
func (p *planner) newObject() (map[string]any, error) {
	if p.method == LastApplied {
		return p.withLastApplied(nil)
	}
	return p.desired, nil
}

// dryRun lets the server fill in a change.
func (p *planner) dryRun(ctx context.Context, change *Change, w write) error {
	answer, err := p.send(ctx, p.target, w, true)
	if p.vanished(ctx, p.target, w, err) {
		return fmt.Errorf("%s: %w", p.ref, errStale)
	}
	if err != nil {
		return err
	}
	// An apply is not tied to a version, but its result tells which one it met.
	// If the object has been deleted, the result is a new one with the body's version.
	recreated := p.live != nil && answer.object.GetUID() != p.live.GetUID()
	newer := w.content == contentApply && (recreated || answer.object.GetResourceVersion() != kubeapi.ResourceVersion(p.live))
	if newer && !p.acceptNewer {
		return fmt.Errorf("%s: %w", p.ref, errStale)
	}
	change.Warnings = append(change.Warnings, answer.warnings...)
	change.steps.answered = answer.object.Object
	if p.live != nil {
		change.steps.answered = nested.Share(answer.object.Object, p.live.Object)
	}
	p.setResult(change, change.steps.answered)
	if newer { // what no manifest names was changed by someone else meanwhile
		change.Fields = slices.DeleteFunc(change.Fields, func(field merge.Change) bool { return !p.names(field.Path) })
	}
	return nil
}

// names reports whether the manifest, or an earlier one, sets a field.
func (p *planner) names(path merge.Path) bool {
	return slices.ContainsFunc(append([]map[string]any{p.desired}, p.previous...), func(manifest map[string]any) bool {
		_, set := path.Get(manifest)
		return set
	})
}

// pinned returns body with the precondition that the live object is unchanged.
func (p *planner) pinned(body map[string]any) map[string]any {
	return with(body, kubeapi.ResourceVersion(p.live), "metadata", "resourceVersion")
}

func (p *planner) setResult(change *Change, result map[string]any) {
	change.Result = &unstructured.Unstructured{Object: result}
	if change.Action == Create {
		return
	}
	before := p.live.Object
	if p.kind.hasStatus {
		before, result = without(before, "status"), without(result, "status")
	}
	change.Fields = merge.DiffByContent(before, result, p.options)
}

func (p *planner) setUnchanged(change *Change) {
	change.Action, change.Result, change.Fields = Unchanged, p.live, nil
}

func (p *planner) loadSchema(ctx context.Context) (err error) {
	p.options.Schema, err = p.schemaOf(ctx, p.kind.Resource)
	return err
}

// threeWay merges desired into the live object, removing what any of previous
// had set, except for the number of replicas.
func (p *planner) threeWay(previous []map[string]any, desired map[string]any) (map[string]any, error) {
	if len(previous) == 0 {
		previous = []map[string]any{nil}
	}
	merged := p.live.Object
	for _, old := range previous {
		var err error
		if merged, err = merge.ThreeWay(old, merged, desired, p.options); err != nil {
			return nil, p.unmergeable(err)
		}
	}
	if p.leavesReplicas() {
		merged = with(merged, nested.Value(p.live.Object, "spec", "replicas"), "spec", "replicas")
	}
	return merged, nil
}

// leavesReplicas reports whether the live count of replicas is to stay because
// the desired object has none. Removing the field would scale to one.
func (p *planner) leavesReplicas() bool {
	return (p.kind.hasScale || p.kind.Group == "apps") && nested.Value(p.desired, "spec", "replicas") == nil && nested.Value(p.live.Object, "spec", "replicas") != nil
}

// unmergeable turns a fault that merging finds in the desired object into the
// refusal that the server would give.
func (p *planner) unmergeable(err error) error {
	var fault *merge.InvalidError
	if errors.As(err, &fault) && fault.Input == "desired object" {
		return invalid(p.ref, Cause{Field: fault.Path.String(), Message: fault.Reason})
	}
	return fmt.Errorf("%s: %w", p.ref, err)
}

// decide resolves a conflict and lists it in the change.
func (p *planner) decide(change *Change, found merge.Conflict) Resolution {
	conflict := Conflict{Object: p.ref, Conflict: found}
	key := fmt.Sprint(found.Path, "\x00", found.Owner.Manager, "\x00", found.Live)
	answer, known := p.decided[key]
	switch {
	case known:
	case p.request.OnConflict != nil:
		answer = p.request.OnConflict(conflict)
	case p.asked != ServerSide:
		answer = Force
	}
	if answer != Force && answer != Yield {
		answer = Fail
		// An autoscaler's count gets this far only once the autoscaler has gone.
		if p.isStringData(found.Path) || isAutoscaler(found.Owner) {
			answer = Force
		}
	}
	p.decided[key], conflict.Resolution = answer, answer
	change.Conflicts = append(change.Conflicts, conflict)
	return answer
}

// isStringData reports whether a path is a key that a Secret gives as stringData.
// Applied as written, such a key overwrites the live one with no conflict.
func (p *planner) isStringData(path merge.Path) bool {
	if !p.ref.isSecret() || p.method != ServerSide {
		return false
	}
	for key := range nested.Map(p.request.Desired.Object, "stringData") {
		if path.Equal(merge.FieldPath("data", key)) {
			return true
		}
	}
	return false
}

// unresolved returns the error for those conflicts of a change that fail it.
func (p *planner) unresolved(change *Change) error {
	var failed []Conflict
	for _, conflict := range change.Conflicts {
		if conflict.Resolution == Fail {
			failed = append(failed, conflict.masked(secretsOf(p.sources...)))
		}
	}
	if failed == nil {
		return nil
	}
	slices.SortStableFunc(failed, func(a, b Conflict) int { return cmp.Compare(a.Path.String(), b.Path.String()) })
	return &ConflictError{Conflicts: failed}
}

func restarts(change *Change) bool {
	if change.Object.Group != "apps" || !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, change.Object.Kind) {
		return false
	}
	if change.Action != Update && !change.steps.keepsPods {
		return change.Action == Recreate
	}
	template := merge.FieldPath("spec", "template")
	return nested.Text(change.Result.Object, "spec", "updateStrategy", "type") != "OnDelete" &&
		slices.ContainsFunc(change.Fields, func(field merge.Change) bool { return field.Path.HasPrefix(template) })
}
