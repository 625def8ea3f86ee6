// Package order says which writes and deletions must wait for which. Every edge
// between objects is defined here: by level, or in edges.go.
package order

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Ref identifies an object. An apply.Ref converts to it.
type Ref struct {
	Group, Kind, Namespace, Name string
}

// GroupKind returns the object's group and kind.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Role returns the role of the object's kind.
func (r Ref) Role() kinds.Role { return kinds.RoleOf(r.GroupKind()) }

// Change is the write or deletion of one object.
type Change struct {
	Ref
	// Desired is nil for a deletion, and Live for a creation.
	Desired, Live map[string]any
	// MetadataOnly is set for an update that changes nothing but metadata.
	MetadataOnly bool
}

// NewChange returns the change from live to desired, either of which may be
// nil. fields are those that an update changes, as far as is known.
func NewChange(ref Ref, desired, live *unstructured.Unstructured, fields []merge.Change) Change {
	c := Change{Ref: ref}
	if desired != nil {
		c.Desired = desired.Object
	}
	if live != nil {
		c.Live = live.Object
	}
	metadata := merge.FieldPath("metadata")
	c.MetadataOnly = len(fields) > 0 && !slices.ContainsFunc(fields, func(f merge.Change) bool { return !f.Path.HasPrefix(metadata) })
	return c
}

// Deletes reports whether the change is a deletion.
func (c Change) Deletes() bool { return c.Desired == nil }

// Creates reports whether the change is a creation.
func (c Change) Creates() bool { return c.Live == nil && !c.Deletes() }

// Level is a group of objects that is written after the one before it.
type Level int

const (
	// Prerequisites are what workloads need. Writing them restarts nothing.
	Prerequisites Level = iota
	// Workloads run pods.
	Workloads
	// Dependents need workloads running: webhook configurations, APIServices,
	// Ingresses, autoscalers, custom resources and any other kind.
	Dependents
	levels
)

// Level returns the level at which the object is written.
func (r Ref) Level() Level {
	switch r.Role() {
	case kinds.Workload:
		return Workloads
	case kinds.Custom, kinds.Other, kinds.Admission:
		return Dependents
	}
	return Prerequisites
}

// AddFunc adds the nodes of change i to a graph, so that they follow after. It
// returns the node that marks the change as done.
type AddFunc func(i int, after graph.Node) graph.Node

// AddWrites has add put each write into g, and adds the edges between them. It
// returns a node that follows them all.
func AddWrites[T any](g *graph.Graph[T], writes []Change, after graph.Node, add AddFunc) graph.Node {
	starts := make([]graph.Node, len(writes))
	provided := map[need]graph.Node{}
	for level := range levels {
		done := []graph.Node{after}
		for i, w := range writes {
			if w.Level() != level {
				continue
			}
			starts[i] = g.Join(after)
			end := add(i, starts[i])
			done = append(done, end)
			for _, n := range provides(w) {
				if _, known := provided[n]; !known {
					provided[n] = g.Join()
				}
				g.Follow(provided[n], end)
			}
		}
		after = g.Join(done...)
	}
	for i, w := range writes {
		for _, n := range needs(w) {
			if provider, ok := provided[n]; ok {
				g.Follow(starts[i], provider)
			}
		}
	}
	return after
}

// Blocked extends held, which marks the writes that cannot be made yet, to
// those that have an edge from one of them. Levels do not count.
func Blocked(writes []Change, held []bool) {
	missing := map[need]bool{}
	for grew := true; grew; {
		grew = false
		for i, w := range writes {
			for _, n := range needs(w) {
				held[i] = held[i] || missing[n]
			}
			for _, n := range provides(w) {
				if held[i] && !missing[n] {
					missing[n], grew = true, true
				}
			}
		}
	}
}

// The levels of deletion. They reverse those of writing, except that webhook
// configurations and policies go first, so that they cannot block the rest.
const (
	deleteAdmission = iota
	deleteDependents
	deleteWorkloads
	deletePrerequisites
	deleteNamespaces
	deletionLevels
)

// DeletionLevel returns a number that grows with how late the object is deleted.
func (r Ref) DeletionLevel() int {
	switch {
	case r.Role() == kinds.Admission:
		return deleteAdmission
	case r.GroupKind() == kinds.Namespace:
		return deleteNamespaces
	case r.Level() == Workloads, r.GroupKind() == kinds.APIService: // its objects are dependents
		return deleteWorkloads
	case r.Level() == Dependents:
		return deleteDependents
	}
	return deletePrerequisites
}

// AddDeletions is [AddWrites] for deletions.
func AddDeletions[T any](g *graph.Graph[T], deletions []Change, after graph.Node, add AddFunc) graph.Node {
	for level := range deletionLevels {
		done := []graph.Node{after}
		for i, d := range deletions {
			if d.DeletionLevel() == level {
				done = append(done, add(i, after))
			}
		}
		after = g.Join(done...)
	}
	return after
}
