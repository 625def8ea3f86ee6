package apply

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/merge"
)

// Method is a way to bring an object to its desired state.
type Method string

// The methods. In a [Request], the zero value means ServerSide.
const (
	// ServerSide lets the server merge, and track who owns each field.
	ServerSide Method = "ssa"
	// ClientSide merges the previous, live and desired objects here.
	ClientSide Method = "csa"
	// LastApplied is ClientSide with the previous object kept in
	// LastAppliedAnnotation, as kubectl apply does.
	LastApplied Method = "last-applied"
)

// Request describes one object to bring to its desired state. Its objects are
// never modified, and the caller must leave them as they are until the Change
// has been committed.
type Request struct {
	// Desired is the object as it should be, with its namespace.
	Desired *unstructured.Unstructured
	// Previous holds what this owner may have applied before, oldest first: the
	// last success, then any failed attempts. What they set and Desired does
	// not is removed. LastApplied also reads the live object's annotation.
	Previous []*unstructured.Unstructured
	// Live is the object as it was read, or nil if there is none.
	Live   *unstructured.Unstructured
	Method Method
	// Adopt takes the object over from whoever applied it before, so that later changes do
	// not conflict with them and dropped fields are removed. Fields that Desired does not
	// set are kept, and controllers keep their fields.
	Adopt bool
	// OnConflict decides each conflict. Commit calls it for those that have
	// arisen since Plan. If it is nil, ServerSide fails and the others force.
	OnConflict func(Conflict) Resolution
	// Recreate deletes and creates an object whose change is refused as
	// immutable. It never applies to a Namespace, CustomResourceDefinition,
	// PersistentVolumeClaim or PersistentVolume. A StatefulSet with a larger size
	// in a claim template keeps its pods, and its claims are grown.
	Recreate bool
	// ForceReplace replaces the live object with Desired, in a PUT. That removes
	// what others have added, and OnConflict is not asked. Ignored fields,
	// finalizers, owner references and what Kubernetes itself has set stay.
	ForceReplace bool
	// Ignore holds rules for fields to leave alone once the object exists. Rules
	// that select other objects have no effect.
	Ignore []IgnoreRule
	// Keep lists the exact paths of fields to ignore, such as those that only an install
	// renders. Once the object exists they are not set, changed or removed, and do not
	// count as drift. Paths have the form that [merge.Diff] returns, and may name a whole
	// list item.
	Keep []merge.Path
	// AutoscalerRemoved says that the autoscaler of this workload is being deleted, so
	// that the replica count in Desired applies again.
	AutoscalerRemoved bool
	// CRD is the definition of the object's kind, if one is written along with the object.
	// With client-side apply, the object is then refused until the server knows the
	// definition's new fields. Otherwise the server would drop them, with only a warning.
	CRD *unstructured.Unstructured
	// Always sends a dry run even if the object is known to be unchanged, so that current
	// admission policies and webhooks are checked.
	Always bool
	// Local plans without a dry run. The prediction then lacks new defaults,
	// and knows nothing of validation or admission.
	Local bool
	// Timeout bounds the wait for a terminating or recreated object to go. Zero
	// is as in [WaitOptions].
	Timeout time.Duration
}

// Resolution is the answer to a conflict.
type Resolution string

// The resolutions. The zero value means Fail.
const (
	// Fail writes nothing and reports the conflict.
	Fail Resolution = "fail"
	// Force writes the desired value and takes the field from its owner.
	Force Resolution = "force"
	// Yield leaves the field and its value with the owner.
	Yield Resolution = "yield"
)

// ForceAll is an OnConflict that forces every field.
func ForceAll(Conflict) Resolution { return Force }

// YieldAll is an OnConflict that yields every field.
func YieldAll(Conflict) Resolution { return Yield }

// Conflict is a field that a change would overwrite and that belongs to someone
// else: server-side, because they own it; client-side, because they have edited
// it.
type Conflict struct {
	Object Ref `json:"object"`
	merge.Conflict
	Resolution Resolution `json:"resolution"`
}

// String names the object, field, owner and both values, but not a Secret's.
func (c Conflict) String() string {
	c = c.masked(nil)
	return fmt.Sprintf("%s: %s is %s, set by %q; wanted %s", c.Object, c.Path, brief(c.Live), c.Owner.String(), brief(c.Desired))
}

func brief(value any) string {
	if value == nil {
		return "unset"
	}
	const longest = 120
	encoded, _ := json.Marshal(value)
	if text := []rune(string(encoded)); len(text) > longest {
		return string(text[:longest]) + "…"
	}
	return string(encoded)
}

// ConflictError holds every conflict that was not forced or yielded. The values
// of Secrets are hidden.
type ConflictError struct {
	Conflicts []Conflict
}

func (e *ConflictError) Error() string {
	if len(e.Conflicts) == 1 {
		return "conflict: " + e.Conflicts[0].String()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d conflicts:", len(e.Conflicts))
	for _, conflict := range e.Conflicts {
		text.WriteString("\n  " + conflict.String())
	}
	return text.String()
}

// Action is what a change does to an object.
type Action string

// The actions.
const (
	Create   Action = "create"
	Update   Action = "update"
	Recreate Action = "recreate"
	// Delete is never the outcome of Plan. It lets callers list deletions
	// beside other changes.
	Delete    Action = "delete"
	Unchanged Action = "unchanged"
)

// Change is what would happen to one object. It holds the values of Secrets: show
// [Change.Masked] instead. Its objects share memory with the Request's.
type Change struct {
	Object Ref    `json:"object"`
	Action Action `json:"action"`
	// Fields lists how Result differs from Live. It is empty for a Create, and
	// for an Update that changes only who owns the fields.
	Fields []merge.Change `json:"fields,omitempty"`
	// Ownership describes each update to managedFields that comes with the change, such as
	// a switch of method.
	Ownership []string   `json:"ownership,omitempty"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
	Warnings  []string   `json:"warnings,omitempty"`
	// Ignored lists the ignored fields that differ from the desired object.
	Ignored []merge.Path `json:"ignored,omitempty"`
	// Claims are the volume claims that grow with a recreated StatefulSet.
	// Committing the StatefulSet's change commits them too.
	Claims []*Change `json:"claims,omitempty"`
	// Replaces reports that an Update is a PUT of the whole object.
	Replaces bool `json:"replaces,omitempty"`
	// Restarts reports that a workload's pods will be replaced.
	Restarts bool `json:"restarts,omitempty"`
	// Live is the object that the plan is based on: the Request's, or a newer one.
	Live *unstructured.Unstructured `json:"live,omitempty"`
	// Result is the object as the server would store it.
	Result *unstructured.Unstructured `json:"result,omitempty"`

	steps *steps
}
