package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/order"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/preflight"
)

// set is the state of one call of Apply. The order of its writes, and what a
// refusal means, come from the packages that releases use too.
type set struct {
	client  *Client
	request Request // what all members share
	opts    ApplyOptions
	members []*member
	crds    map[schema.GroupKind]*unstructured.Unstructured
}

type member struct {
	desired *unstructured.Unstructured
	change  *Change
	refusal error
	// justRefused is set while the refusal is that of a real write.
	justRefused, written bool
}

func (c *Client) newSet(objects []*unstructured.Unstructured, opts ApplyOptions) *set {
	s := &set{client: c, opts: opts, request: Request{Method: cmp.Or(opts.Method, LastApplied), Ignore: opts.Ignore}}
	s.crds = map[schema.GroupKind]*unstructured.Unstructured{}
	if opts.OnConflict != nil {
		var mu sync.Mutex
		s.request.OnConflict = func(conflict Conflict) Resolution {
			mu.Lock()
			defer mu.Unlock()
			return opts.OnConflict(conflict)
		}
	}
	for _, object := range objects {
		s.members = append(s.members, &member{desired: object})
		if RefOf(object).isCRD() {
			s.crds[kinds.DefinedBy(object.Object)] = object
		}
	}
	return s
}

// plan reads and plans members. Their refusals are kept for decide.
func (s *set) plan(ctx context.Context, members []*member) error {
	objects := make([]*unstructured.Unstructured, len(members))
	for i, m := range members {
		objects[i] = m.desired
	}
	live, err := s.client.Read(ctx, objects, ReadOptions{})
	if err != nil {
		return err
	}
	return parallel.Each(ctx, len(members), workers, func(i int) error {
		m, request := members[i], s.request
		request.Desired, request.Live = m.desired, live[i]
		request.Adopt = Chosen(RefOf(m.desired), s.opts.Adopt, s.opts.AdoptOnly)
		request.Recreate = Chosen(RefOf(m.desired), s.opts.Recreate, s.opts.RecreateOnly)
		request.ForceReplace = Chosen(RefOf(m.desired), s.opts.ForceReplace, s.opts.ForceReplaceOnly)
		request.CRD = s.crds[RefOf(m.desired).GroupKind()]
		change, err := s.client.Plan(ctx, request)
		if change == nil {
			return err
		}
		m.change, m.refusal, m.justRefused = change, err, false
		return nil
	})
}

// warnOfUnusedRules adds to the first change a warning for each ignore rule that
// matches nothing.
func (s *set) warnOfUnusedRules() {
	for _, rule := range s.opts.Ignore {
		used := slices.ContainsFunc(s.members, func(m *member) bool { return rule.Names(m.desired, m.change.Live) })
		if !used && len(s.members) > 0 {
			first := s.members[0].change
			first.Warnings = append(first.Warnings, fmt.Sprintf("the ignore rule %q matches nothing", rule))
		}
	}
}

func (s *set) those(keep func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !keep(m) })
}

func (s *set) unwritten() []*member {
	return s.those(func(m *member) bool { return !m.written && (m.change.Action != Unchanged || m.refusal != nil) })
}

func (s *set) written() []*member { return s.those(func(m *member) bool { return m.written }) }

// decide returns the members to write next. Or it returns the refusals that no
// further write can end, and how long those already made may take to end them.
func (s *set) decide() (next []*member, patience time.Duration, err error) {
	members := s.unwritten()
	changes, done := forPreflight(members), forPreflight(s.written())
	decision := preflight.Decide(changes, false)
	conflicts := &ConflictError{}
	var failures []error
	patience = defaultWaitTimeout
	for _, i := range decision.Final {
		patience = min(patience, preflight.Patience(changes[i], done, false, defaultWaitTimeout))
		if conflict, ok := errors.AsType[*ConflictError](members[i].refusal); ok {
			conflicts.Conflicts = append(conflicts.Conflicts, conflict.Conflicts...)
		} else {
			failures = append(failures, members[i].refusal)
		}
	}
	if len(conflicts.Conflicts) > 0 {
		failures = append(failures, conflicts)
	}
	for _, i := range decision.Next {
		next = append(next, members[i])
	}
	return next, patience, errors.Join(failures...)
}

func forPreflight(members []*member) []preflight.Change {
	changes := make([]preflight.Change, len(members))
	for i, m := range members {
		c := &changes[i]
		c.Change = order.NewChange(order.Ref(m.change.Object), m.desired, m.change.Live, m.change.Fields)
		if refused, ok := errors.AsType[*RefusedError](m.refusal); ok {
			c.Reason, c.Message = string(refused.Reason), refused.Message
		} else if errors.As(m.refusal, new(*UnknownKindError)) {
			c.Reason, c.Message = preflight.UnknownKind, m.refusal.Error()
		} else if m.refusal != nil {
			c.Reason = preflight.Owned
		}
	}
	return changes
}

// write makes the accepted changes and plans the refused ones again, until none is left.
func (s *set) write(ctx context.Context) error {
	next, _, err := s.decide()
	for lastWrite := time.Now(); err == nil && len(next) > 0; {
		before := len(s.written())
		if err := s.writeAll(ctx, next); err != nil {
			return err
		}
		if len(s.written()) > before {
			lastWrite = time.Now()
		}
		err = preflight.Retry(ctx, lastWrite, func(attempt int) (patience time.Duration, err error) {
			if err := s.plan(ctx, s.those(func(m *member) bool { return m.refusal != nil && (attempt > 0 || !m.justRefused) })); err != nil {
				return 0, err
			}
			next, patience, err = s.decide()
			return patience, err
		})
	}
	return err
}

func (s *set) writeAll(ctx context.Context, members []*member) error {
	var g graph.Graph[*member]
	order.AddWrites(&g, preflight.Plain(forPreflight(members)), g.Join(), func(i int, after graph.Node) graph.Node { return g.Add(members[i], after) })
	return g.Run(ctx, workers, func(m *member) error {
		made, err := s.client.Write(ctx, m.change)
		if isRefusal(err) {
			m.refusal, m.justRefused = err, true
			return graph.ErrPostponed
		} else if err != nil {
			return err
		}
		if m.change, m.written = made, true; made.Object.isCRD() {
			return s.client.Wait(ctx, []*unstructured.Unstructured{made.Result}, WaitOptions{})
		}
		return nil
	})
}

// planned returns every change, with a warning on each that is refused for now.
func (s *set) planned() []*Change {
	members := s.unwritten()
	for i := range preflight.Decide(forPreflight(members), false).Deferred {
		members[i].change.Warnings = append(members[i].change.Warnings, "refused until other objects of the set are written: "+members[i].refusal.Error())
	}
	return changesOf(s.members)
}

// made returns the changes that were made, and those that needed no write.
func (s *set) made() []*Change {
	return changesOf(s.those(func(m *member) bool { return m.written || m.change.Action == Unchanged && m.refusal == nil }))
}

func changesOf(members []*member) []*Change {
	changes := make([]*Change, len(members))
	for i, m := range members {
		changes[i] = m.change
	}
	return changes
}
