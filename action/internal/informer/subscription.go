package informer

import (
	"context"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// Subscription compares some reads with what the watches see. A nil one proves nothing.
type Subscription struct {
	informer   *Informer
	since      uint64
	incomplete bool
	wake       chan<- struct{}

	// Informer.mu guards these, which are nil once it is closed.
	objects []subscribed
	apis    []*watch
}

type subscribed struct {
	watch           *watch
	key             objectKey
	version, digest uint64
}

// Options configure a [Subscription].
type Options struct {
	// AllNamespaces uses one watch of each kind for the whole cluster.
	AllNamespaces bool
	// APIs also follows what changes discovery, for [Subscription.APIsChangedAt].
	APIs bool
	// Wake, if it has room, is sent to when an object may have changed.
	Wake chan<- struct{}
}

// startLimit bounds the wait for a new watch, whose list may be long or hang.
const startLimit = 5 * time.Second

// Subscribe starts the watches that the reads need, and waits until each has
// started or failed. The result must be closed.
func (r *Reads) Subscribe(ctx context.Context, opts Options) *Subscription {
	in := r.informer
	s := &Subscription{informer: in, since: r.since, incomplete: r.incomplete, wake: opts.Wake}
	in.mu.Lock()
	s.objects = make([]subscribed, len(r.reads))
	for i, found := range r.reads {
		scope := found.key.namespace
		if opts.AllNamespaces {
			scope = ""
		}
		w := in.acquire(found.kind, scope)
		w.subscribers[found.key] = append(w.subscribers[found.key], s)
		s.objects[i] = subscribed{w, found.key, found.version, found.digest}
	}
	if opts.APIs {
		for _, resource := range apiResources {
			s.apis = append(s.apis, in.acquire(kubeapi.Served{Resource: resource}, ""))
		}
	}
	watches := s.watches()
	in.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for _, w := range watches {
		select {
		case <-w.started:
		case <-ctx.Done():
		}
	}
	return s
}

func (s *Subscription) watches() []*watch {
	all := slices.Clone(s.apis)
	for _, o := range s.objects {
		all = append(all, o.watch)
	}
	return all
}

func (s *Subscription) notify() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Close returns once the watches that nobody else needs have ended.
func (s *Subscription) Close() {
	if s == nil {
		return
	}
	s.informer.mu.Lock()
	for _, o := range s.objects {
		others := slices.DeleteFunc(o.watch.subscribers[o.key], func(other *Subscription) bool { return other == s })
		if o.watch.subscribers[o.key] = others; len(others) == 0 {
			delete(o.watch.subscribers, o.key)
		}
	}
	stopping := slices.DeleteFunc(s.watches(), func(w *watch) bool { return !w.release() })
	s.objects, s.apis, s.incomplete = nil, nil, true
	s.informer.mu.Unlock()
	for _, w := range stopping {
		<-w.done
	}
}

// State is what the watches say of some reads. A later one in the list wins.
type State int

const (
	// Unchanged means that all are as they were read, and every watch is current.
	Unchanged State = iota
	// Unproven means that a watch is behind. It will show any change by itself.
	Unproven
	// Unwatched means that only reading again can show a change.
	Unwatched
	// Changed means that an object has, or may have, changed since the reads began.
	Changed
)

// State makes no request.
func (s *Subscription) State() State {
	if s == nil {
		return Unwatched
	}
	s.informer.mu.Lock()
	defer s.informer.mu.Unlock()
	state := Unchanged
	if s.incomplete {
		state = Unwatched
	}
	for _, o := range s.objects {
		state = max(state, o.state(s.since))
	}
	return state
}

func (o subscribed) state(since uint64) State {
	w := o.watch
	e, present := w.entries[o.key]
	if !present { // any change that the watch has seen may have been its deletion
		e.changed = w.entries[objectKey{}].changed
	}
	// What the watch saw before the read began cannot be newer than the read. A later list
	// can, even if it found nothing new: an object may have come and gone before it.
	newer := max(e.changed, w.listed) > since
	same := e.version == o.version || newer && o.digest != 0 && e.digest == o.digest
	switch {
	case !same && newer:
		return Changed
	case w.relisted > since && kinds.RoleOf(w.key.kind) == kinds.Custom:
		// The server ends the watch when the CRD changes. Objects then read differently,
		// by its defaults and pruning, though their resourceVersion is the same.
		return Changed
	case w.state == kubeapi.Starting || w.state == kubeapi.Failing:
		return Unwatched
	case !same || w.state != kubeapi.Current:
		return Unproven
	}
	return Unchanged
}

// APIsChangedAt returns the time after which an answer to discovery is still right,
// if the watches can tell. Without [Options.APIs] that covers only the server's version.
func (s *Subscription) APIsChangedAt() (at time.Time, known bool) {
	s.informer.mu.Lock()
	defer s.informer.mu.Unlock()
	at, known = s.informer.relisted, len(s.objects)+len(s.apis) > 0
	for _, w := range s.apis {
		if known = known && w.state == kubeapi.Current; w.changedAt.After(at) {
			at = w.changedAt
		}
	}
	return at, known && !at.After(time.Now()) // until then, discovery may not show the last change
}
