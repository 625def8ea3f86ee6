package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// work is the way from the cluster's present state to a goal. The planner
// builds it without writing; the executor runs it without knowing the verb.
type work struct {
	*Client
	*goal
	history *history

	// namespace creates the release's namespace, which must come before the lock
	// that lives in it. It is among the objects too if the source defines it.
	namespace *step
	crdSteps  []*step
	steps     []*step // the release's objects, in order
	deletions []*step // in order
	pre, post []*hookStep

	left     []Leftover
	warnings []string
	problems []error

	kinds       map[schema.GroupVersionKind]kind
	hookRan     map[[2]string]bool           // every hook of the release, by kind and name
	definitions []*unstructured.Unstructured // the goal's CRDs
	foundations func() []*step
	hooksAhead  bool         // pre-hooks have yet to run
	callback    sync.Mutex   // held around the caller's OnConflict
	traced      atomic.Int32 // refused fields traced so far
}

// step is one object's part in the work.
type step struct {
	from     render.Object
	ref      apply.Ref
	resource apply.Resource // zero while the kind is not served
	unserved error
	desired  *unstructured.Unstructured // for a deletion, the oldest stored form
	previous []*unstructured.Unstructured
	live     *unstructured.Unstructured
	unowned  bool               // a CRD of crds/, or the namespace: no marks, never pruned
	listedBy []*release.Release // the revisions whose manifests name it

	adopt    bool
	change   *apply.Change
	refusal  error // what the planner was told
	deferred string
	skipped  string // why it is left as it is

	stored *unstructured.Unstructured // set once written
}

func (s *step) writes() bool { return s.change != nil && s.change.Action != apply.Unchanged }

// expires reports whether the cluster deletes the object once it has run. Its
// absence is no drift: creating it at every pass would run it for ever.
func (s *step) expires() bool {
	return s.ref.Group == "batch" && s.ref.Kind == "Job" && nested.Value(s.desired.Object, "spec", "ttlSecondsAfterFinished") != nil
}

func (c *Client) newWork(h *history, g *goal) *work {
	w := &work{Client: c, goal: g, history: h, warnings: slices.Concat(h.warnings, g.warnings), kinds: map[schema.GroupVersionKind]kind{}}
	for _, o := range slices.Concat(g.crds, g.objects) {
		if o.GetKind() == crdKind.Kind {
			w.definitions = append(w.definitions, o.Unstructured)
		}
	}
	w.foundations = sync.OnceValue(w.findFoundations)
	return w
}

// plan turns a goal and a history into work. Problems that the user can fix
// are collected in the work; the error is a failure to find out.
func (c *Client) plan(ctx context.Context, h *history, g *goal) (*work, error) {
	if err := g.validate(); err != nil {
		return nil, err
	}
	w := c.newWork(h, g)
	if err := w.compare(ctx); err != nil {
		return nil, err
	}
	if err := w.preflight(ctx); err != nil {
		return nil, err
	}
	return w, w.noteHookLeftovers(ctx)
}

// compare finds each object's change.
func (w *work) compare(ctx context.Context) error {
	if err := w.gather(ctx); err != nil {
		return err
	}
	if err := w.readLive(ctx, slices.Concat(w.crdSteps, w.steps, w.deletions)); err != nil {
		return w.explainUnreadable(ctx, err)
	}
	w.decideDeletions(ctx)
	if err := w.planNamespace(ctx); err != nil {
		return err
	}
	return w.planSteps(ctx, slices.Concat(w.crdSteps, w.steps))
}

// sharedSteps returns the steps for what the release needs and does not own.
func (w *work) sharedSteps() []*step {
	if w.namespace != nil && w.namespace.unowned {
		return append([]*step{w.namespace}, w.crdSteps...)
	}
	return w.crdSteps
}

// writing returns the steps that create or change an object, in order.
func (w *work) writing() []*step {
	return slices.DeleteFunc(slices.Concat(w.sharedSteps(), w.steps), func(s *step) bool { return !s.writes() })
}

// idle reports whether there is nothing to write, not even to the history.
func (w *work) idle() bool {
	return !w.newRevision && w.op != OpUninstall && w.history.tidy() && len(w.deletions) == 0 && len(w.writing()) == 0
}

func (w *work) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(w.warnings, text) {
		w.warnings = append(w.warnings, text)
	}
}

// readLive finds the steps' live objects.
func (w *work) readLive(ctx context.Context, steps []*step) error {
	var owned []*step
	var reads []func() error
	read := func(steps []*step, selector string) error {
		objects := make([]*unstructured.Unstructured, len(steps))
		for i, s := range steps {
			objects[i] = s.desired
		}
		live, err := w.cluster.Read(ctx, objects, apply.ReadOptions{Selector: selector})
		for i, object := range live {
			steps[i].live = object
		}
		return err
	}
	for _, s := range steps {
		if !s.unowned {
			owned = append(owned, s)
			continue
		}
		// One by one: a list of CRDs is huge, and may be forbidden.
		reads = append(reads, func() error {
			err := read([]*step{s}, "")
			if apierrors.IsForbidden(err) && w.servesAll(ctx, definedKinds([]render.Object{s.from})) {
				s.refusal, err = err, nil
			}
			return err
		})
	}
	reads = append(reads, func() error { return read(owned, managedByLabel+"="+managedByHelm) })
	return parallel.All(ctx, reads...)
}

// planSteps asks for each step's change, and keeps refusals for the preflight.
func (w *work) planSteps(ctx context.Context, steps []*step) error {
	absent := map[string]bool{}
	if w.namespace != nil && w.namespace.stored == nil {
		absent[w.namespace.ref.Name] = true
	}
	for _, s := range w.steps {
		if s.ref.GroupKind() == namespaceKind && s.live == nil && s.stored == nil {
			absent[s.ref.Name] = true
		}
	}
	var first error
	var once sync.Once
	err := parallel.Each(ctx, len(steps), w.workers, func(i int) error {
		s := steps[i]
		if err := w.planStep(ctx, s, w.apply.NoPreflight || absent[s.ref.Namespace]); err != nil {
			once.Do(func() { first = err }) // one outage is not three hundred errors
		}
		if absent[s.ref.Namespace] && s.refusal == nil {
			s.refusal = &apply.RefusedError{Object: s.ref, Reason: apply.ReasonNamespaceMissing, Message: fmt.Sprintf("namespace %q not found", s.ref.Namespace)}
		}
		return nil
	})
	return cmp.Or(err, first)
}

func (w *work) planStep(ctx context.Context, s *step, local bool) error {
	request := apply.Request{Desired: s.desired, Previous: s.previous, Live: s.live, Method: w.apply.Method,
		Recreate: w.apply.Recreate, Always: w.apply.Always, Local: local}
	if w.apply.OnConflict != nil {
		request.OnConflict = func(c apply.Conflict) apply.Resolution {
			w.callback.Lock()
			defer w.callback.Unlock()
			return w.apply.OnConflict(c)
		}
	}
	if s.unowned && (s.live != nil || apierrors.IsForbidden(s.refusal) && s.change == nil) {
		return w.planCRDUpgrade(ctx, s, local)
	}
	s.refusal, s.deferred = nil, ""
	if s.unserved != nil {
		s.change, s.refusal = s.unplanned(), cmp.Or(w.claim(s), s.unserved)
		return nil //nolint:nilerr // a refusal stays in its step, to be judged with the others
	}
	if s.live == nil && !w.newRevision && s.expires() {
		s.change = &apply.Change{Object: s.ref, Action: apply.Unchanged}
		return nil
	}
	foreign := w.claim(s)
	request.Adopt, request.Local = s.adopt || foreign != nil, local || foreign != nil
	if foreign != nil {
		request.OnConflict = nil
	}
	change, err := w.cluster.Plan(ctx, request)
	if err != nil && !isVerdict(err) {
		return err
	}
	if change == nil {
		change = s.unplanned()
	}
	s.change, s.refusal = change, cmp.Or(foreign, err)
	return nil
}

// unplanned stands in for the change of an object that the server cannot judge yet.
func (s *step) unplanned() *apply.Change {
	change := &apply.Change{Object: s.ref, Action: apply.Create, Live: s.live, Result: s.desired}
	if s.live != nil {
		change.Action = apply.Update
	}
	if strings.HasPrefix(strings.ToLower(s.ref.Kind), "secret") && !isCustom(s.ref.Group) {
		change.Result = nil // misspelled, it would not be masked
	}
	return change
}

// isVerdict tells the server's "no" to an object from a failure to ask it.
func isVerdict(err error) bool {
	return errors.As(err, new(*apply.RefusedError)) || errors.As(err, new(*apply.ConflictError)) || errors.As(err, new(*apply.UnknownKindError))
}

// claim decides whether the release may write to a step's live object.
func (w *work) claim(s *step) error {
	if s.live == nil || s.unowned {
		return nil
	}
	owner := ownerOf(s.live)
	_, isHook := w.hookRan[[2]string{s.ref.Kind, s.ref.Name}]
	unmarked := owner == release.Key{}
	switch {
	case owner == w.history.key:
	case unmarked && slices.ContainsFunc(s.listedBy, vouches):
		// Its marks were removed, or it is older than marks and was applied
		// under Tiller's name.
		s.adopt = slices.ContainsFunc(s.listedBy, func(r *release.Release) bool { return predatesMarks(r, w.steps) })
	case unmarked && isHook && annotation(s.live, hookAnnotation) != "", w.apply.Adopt:
		s.adopt = true
	default:
		return &OwnershipError{Object: s.ref, Owner: owner}
	}
	return nil
}
