// Package stack deploys many releases as one. All of them are planned before the
// first write, each as if those that it needs were there already. They are then
// deployed in parallel, as far as their needs allow.
package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// The labels on the records of a named stack's releases.
const (
	Label          = "fairlead-stack"
	NamespaceLabel = "fairlead-stack-namespace"
)

// Stack is a set of releases, and the order between them.
type Stack struct {
	// Client is used for the releases that have none of their own.
	Client *action.Client
	// Name, if set, goes on the releases' records as [Label], so that one which
	// has left the stack can be found. With Namespace, it must be unique in the cluster.
	Name string
	// Namespace, if set, tells apart stacks of one name, such as the copies for
	// staging and production. It does not say where releases go.
	Namespace string
	Releases  []Release
}

// labels returns what marks a release as this stack's.
func (s Stack) labels() map[string]string {
	labels := map[string]string{Label: s.Name}
	if s.Namespace != "" {
		labels[NamespaceLabel] = s.Namespace
	}
	return labels
}

// Release is one release of a stack.
type Release struct {
	// ID names the release in Needs and in results. The default is its key, as
	// "namespace/name". Only releases of one key on several clusters need one.
	ID      string
	Key     release.Key
	Source  render.Source
	Options action.DeployOptions
	// Needs are the IDs of the releases that must be ready first.
	Needs []string
	// Client replaces the stack's. Releases with one client count as being on one
	// cluster: only they see each other's planned CRDs, or hand objects over.
	Client *action.Client
}

// ErrInvalid is wrapped by every [*DefinitionError].
var ErrInvalid = errors.New("invalid stack")

// DefinitionError reports a release that is listed twice, needs an unknown one,
// or lacks a client or a source. A cycle is an [*action.CycleError].
type DefinitionError struct {
	ID      string
	Problem string
}

func (e *DefinitionError) Error() string { return fmt.Sprintf("release %s %s", e.ID, e.Problem) }

func (e *DefinitionError) Unwrap() error { return ErrInvalid }

// ReleaseError says which release an error belongs to.
type ReleaseError struct {
	ID  string
	Err error
}

func (e *ReleaseError) Error() string { return fmt.Sprintf("release %s: %v", e.ID, e.Err) }

func (e *ReleaseError) Unwrap() error { return e.Err }

// member is a release with its defaults filled in.
type member struct {
	Release
	index int // in members
	needs []*member
}

func (m *member) String() string { return m.ID }

func (m *member) failed(err error) error {
	if err == nil {
		return nil
	}
	return &ReleaseError{ID: m.ID, Err: err}
}

// members are a stack's releases, each after those that it needs.
type members []*member

// members checks the stack.
func (s Stack) members(ctx context.Context) (members, error) {
	if ctx == nil {
		return nil, errors.New("the context is nil")
	}
	if err := storage.ValidateLabels(s.labels()); err != nil {
		return nil, fmt.Errorf("%w: its name: %w", ErrInvalid, err)
	}
	all, byID := make(members, len(s.Releases)), map[string]*member{}
	places := map[place]bool{}
	for i, r := range s.Releases {
		r.ID, r.Client = cmp.Or(r.ID, r.Key.String()), cmp.Or(r.Client, s.Client)
		if err := r.Key.Validate(); err != nil {
			return nil, &ReleaseError{ID: r.ID, Err: err}
		}
		switch at := (place{r.Client, r.Key.Location()}); {
		case r.Client == nil:
			return nil, &DefinitionError{r.ID, "has no client"}
		case byID[r.ID] != nil || places[at]:
			return nil, &DefinitionError{r.ID, "is listed twice"}
		default:
			places[at] = true
		}
		if s.Name != "" {
			labels := map[string]string{}
			maps.Copy(labels, r.Options.Labels)
			maps.Copy(labels, s.labels())
			r.Options.Labels = labels
		}
		all[i] = &member{Release: r, index: i}
		byID[r.ID] = all[i]
	}
	for _, m := range all {
		for _, id := range m.Needs {
			need := byID[id]
			if need == nil {
				return nil, &DefinitionError{m.ID, fmt.Sprintf("needs %q, which is not in the stack", id)}
			}
			m.needs = append(m.needs, need)
			need.Options.Run.Wait = cmp.Or(need.Options.Run.Wait, action.WaitReady)
		}
	}
	return all.sorted()
}

// place is where a release's records are.
type place struct {
	client *action.Client
	key    release.Key
}

func (all members) sorted() (members, error) {
	sorted, err := all.graph(false).Sorted()
	if cycle, ok := errors.AsType[*graph.CycleError[*member]](err); ok {
		path := make([]string, len(cycle.Path))
		for i, m := range cycle.Path {
			path[i] = m.ID
		}
		return nil, &action.CycleError{Path: path}
	}
	for i, m := range sorted {
		m.index = i
	}
	return sorted, err
}

// graph has each release after those that it needs or, in reverse, before them.
func (all members) graph(reverse bool) *graph.Graph[*member] {
	var g graph.Graph[*member]
	for _, m := range all {
		g.Add(m)
	}
	for _, m := range all {
		for _, need := range m.needs {
			first, second := graph.Node(need.index), graph.Node(m.index)
			if reverse {
				first, second = second, first
			}
			g.Follow(second, first)
		}
	}
	return &g
}

// concurrency bounds the releases that are planned at once, since each holds a
// render. Their requests are bounded by the client.
const concurrency = 16

// events passes the events of all releases on, one at a time.
type events struct {
	mu      sync.Mutex
	onEvent func(action.Event)
}

// of returns the callback for one release, whose own is called too.
func (e *events) of(own func(action.Event)) func(action.Event) {
	return func(event action.Event) {
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, send := range []func(action.Event){own, e.onEvent} {
			if send != nil {
				send(event)
			}
		}
	}
}
