// Package plan holds what the planner hands to the executor: objects, and a
// graph of operations on them. It is data only, and is not changed once made.
package plan

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Graph is a set of operations, each with those that it must follow.
type Graph = graph.Graph[Operation]

// Plan is the way from the cluster's present state to a desired one.
type Plan struct {
	// Setup runs before the lock, which lives in the namespace that it creates.
	Setup *Graph
	Graph *Graph
	// ReadOnly is set if the graphs write nothing, and so need no lock.
	ReadOnly bool

	// History is what the plan was made against, and Record the revision that
	// it adds or works on.
	History *history.History
	Record  *release.Release
	Options Options

	// Objects has all that the plan may write or delete, by ID: first what the
	// release shares with others, then its own in Helm's order, then deletions.
	Objects []*Object
	// Hooks are those that will run, in order.
	Hooks    []*Hook
	Left     []Leftover
	Warnings []string
	// Secrets are the release's, whose values must not show in logs.
	Secrets []*unstructured.Unstructured
	// Problems stand in the way. A plan that has any has no graphs.
	Problems []Problem

	Replanner Replanner
}

// ID is an object's index in [Plan.Objects].
type ID int

// Role says how an object belongs to the release.
type Role int

const (
	// Wanted is an object of the manifest.
	Wanted Role = iota
	// Dropped is an object that a stored manifest has and the new one has not.
	Dropped
	// DroppedHook is what a hook left behind, where the caller wants it deleted.
	DroppedHook
	// SharedCRD is an object of crds/.
	SharedCRD
	// OwnNamespace is the release's namespace, where the manifest lacks it.
	OwnNamespace
	// Restored is an adopted object that an undo gives back as it was.
	Restored
	// External is an object of others, that one of the release's waits for.
	External
	// HookObject is the object of a [Hook], and has no ID.
	HookObject
)

// Object is what is known of one object.
type Object struct {
	ID   ID
	Role Role
	Ref  apply.Ref
	From render.Object
	// Resource is zero, and Unserved set, while the kind is not served.
	Resource apply.Resource
	Unserved error
	// Desired is From with its namespace and ownership metadata. For a dropped
	// object it is the oldest stored form.
	Desired *unstructured.Unstructured
	// Previous holds its forms in the revisions of ListedBy, oldest first.
	Previous []*unstructured.Unstructured
	ListedBy []*release.Release
	// Live is nil if there is none, or if Unreadable says why it is not known.
	Live       *unstructured.Unstructured
	Unreadable error

	// HeldBack says why a CRD must not be changed.
	HeldBack string
	// Definition and AutoscalerRemoved are CRD and AutoscalerRemoved of an [apply.Request].
	Definition        *unstructured.Unstructured
	AutoscalerRemoved bool

	// Change is nil for a dropped object that is gone, or that stays.
	Change *apply.Change
	// Refusal is the server's answer to the change, or a conflict.
	Refusal error
	// Deferred says after what a refused change is tried again.
	Deferred string
	// Stays says why the object is left as it is.
	Stays string
	// Contents is what deleting a Namespace or CRD takes with it.
	Contents Contents
	// RemoveOwners are the owner references that a kept object loses.
	RemoveOwners Owners
}

// Owners are owner references to remove.
type Owners struct {
	References []metav1.OwnerReference
	// Required makes a refusal an error. It is otherwise a warning, as Helm would not try.
	Required bool
}

// Contents are objects that go with another, and that the plan does not delete itself.
type Contents struct {
	Objects []apply.Ref
	// Unknown is set if they could not be listed.
	Unknown bool
}

// Changes reports whether the object is to be written or deleted.
func (o *Object) Changes() bool { return o.Change != nil && o.Change.Action != apply.Unchanged }

// LosesOwners reports whether owner references are to be removed from the object.
func (o *Object) LosesOwners() bool { return len(o.RemoveOwners.References) > 0 }

// IsDropped reports whether the object is a candidate for deletion.
func (o *Object) IsDropped() bool { return o.Role == Dropped || o.Role == DroppedHook }

// Hook is one run of a hook.
type Hook struct {
	Object
	// Event is "pre-install", "test" and so on.
	Event string
	// Revision and Index say where the hook is recorded.
	Revision, Index int
	Weight          int
	// Policies are its delete policies.
	Policies []string
	// Replaces is set if Live is deleted before the hook is created.
	Replaces bool
}

// Leftover is an object that is not deleted, and the reason.
type Leftover struct {
	Object apply.Ref
	Reason string
}

// State is how far a run has come with one object.
type State int

const (
	// Planned is an object that has been neither written nor deleted.
	Planned State = iota
	// Refused is one whose real write the server has just refused.
	Refused
	// Done is one that has been written or deleted.
	Done
)

// Status is one object in a run.
type Status struct {
	State State
	// Object is the latest plan for it.
	Object *Object
	// Made is the change as it was made, once the object is Done.
	Made *apply.Change
	// Refusal is the server's answer, while the object is Refused.
	Refusal error
}

// Progress is what a run has done so far.
type Progress struct {
	Objects  []Status // by ID
	HooksRan bool
}

// Replanner is all that the executor may ask of the planner. It serves the
// operations that plan again, and never adds a deletion to the plan.
type Replanner interface {
	// Writes plans objects again, and returns those that can be written now.
	Writes(ctx context.Context, p Progress, op ReplanWrites) (*Round, error)
	// Deletions reads dropped objects again, and asks the deletion gate again.
	Deletions(ctx context.Context, p Progress, ids []ID) (*Round, error)
	// Hook plans a hook just before it runs. A refusal is in the result.
	Hook(ctx context.Context, hook *Hook) (*Hook, error)
	// HookStays asks the deletion gate about a hook that has run, and asks to be
	// deleted. It returns the reason why it may not be, if any.
	HookStays(ctx context.Context, hook *Hook, made *apply.Change) string
	// Explain returns the problem that a refusal of an object is, and how long
	// the server may yet take to change its answer after what has been done.
	Explain(ctx context.Context, p Progress, o *Object, refusal error) (Problem, time.Duration)
}

// Round is the outcome of planning again.
type Round struct {
	// Objects replace those of the same IDs.
	Objects []*Object
	// Graph has the writes that can be made now. It is nil if there are none.
	Graph    *Graph
	Warnings []string
	// Problems are the refusals that no further write can end. Those that have
	// been made may still end them, within Patience.
	Problems []Problem
	Patience time.Duration
}
