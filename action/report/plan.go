package report

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/merge"
)

var (
	verbOf    = map[apply.Action]verb{apply.Create: create, apply.Update: update, apply.Recreate: recreate, apply.Delete: remove}
	methodOf  = map[apply.Method]string{apply.ServerSide: "server-side apply", apply.ClientSide: "client-side apply"}
	outcomeOf = map[apply.Resolution]string{"": "unresolved", apply.Fail: "unresolved", apply.Force: "forced", apply.Yield: "yielded"}
)

// Plan returns the report of a plan, or nil for nil. To show the values of
// Secrets, pass [action.Plan.WithSecrets].
func Plan(plan *action.Plan) *Report {
	if plan == nil {
		return nil
	}
	r := &Report{
		title:     oneLine(fmt.Sprintf("Plan: %s %s", plan.Operation, plan.Key)),
		empty:     "No changes.",
		unchanged: plan.Unchanged,
		problems:  printableAll(plan.Problems),
	}
	revision := fmt.Sprint("revision ", plan.Revision)
	if plan.NewRevision {
		revision, r.empty = "new "+revision, "No object changes, but a revision is added."
	} else if plan.Operation == action.OpUninstall {
		r.empty = "No object changes, but the release is uninstalled."
	}
	r.addFacts(plan.Chart, revision, methodOf[plan.Method])
	for _, c := range plan.Changes {
		o := objectOf(&c.Change)
		o.Source = oneLine(c.Source)
		if c.Deferred != "" {
			o.Notes = append(o.Notes, printable("refused for now: "+c.Deferred))
		}
		r.objects = append(r.objects, o)
	}
	var hooks, left []string
	for _, h := range plan.Hooks {
		hooks = append(hooks, oneLine(fmt.Sprintf("%s: %s (%s)", h.Event, h.Object, h.Source)))
	}
	for _, l := range plan.Left {
		left = append(left, fmt.Sprintf("%s: %s", l.Object, l.Reason))
	}
	r.addList("Hooks", hooks)
	r.addList("Left in the cluster", left)
	r.addList("Values no longer set", plan.DroppedValues)
	r.addList("Warnings", plan.Warnings)
	return r
}

func (r *Report) addFacts(facts ...string) {
	for _, fact := range facts {
		if fact != "" {
			r.facts = append(r.facts, oneLine(fact))
		}
	}
}

// ChangesOptions configure [Changes].
type ChangesOptions struct {
	// Title heads the report.
	Title string
	// ShowSecrets leaves the values of Secrets unmasked.
	ShowSecrets bool
}

// Changes returns the report of changes planned with no release, as
// [apply.Client.Apply] returns them from a dry run.
func Changes(changes []*apply.Change, opts ChangesOptions) *Report {
	r := &Report{title: oneLine(opts.Title), empty: "No changes."}
	for _, c := range changes {
		if !opts.ShowSecrets {
			c = c.Masked()
		}
		switch {
		case c == nil:
		case c.Action == apply.Unchanged && len(c.Conflicts) == 0:
			r.unchanged++
		default:
			r.objects = append(r.objects, objectOf(c))
		}
	}
	return r
}

func objectOf(c *apply.Change) object {
	o := object{Verb: cmp.Or(verbOf[c.Action], keep), Name: oneLine(c.Object.String())}
	if c.Restarts {
		o.Notes = append(o.Notes, "its pods will restart")
	}
	o.Notes = append(o.Notes, printableAll(slices.Concat(c.Ownership, c.Warnings))...)
	for _, k := range c.Conflicts {
		o.Conflicts = append(o.Conflicts, conflict{
			Path: oneLine(k.Path.String()), Owner: oneLine(cmp.Or(k.Owner.String(), "someone else")),
			Live: brief(k.Live), Desired: brief(k.Desired), Outcome: outcomeOf[k.Resolution],
		})
	}
	switch {
	case c.Action == apply.Create && c.Result != nil:
		o.Fields = []field{{Lines: signed("+", yamlOf(withoutBookkeeping(c.Result)))}}
	case c.Action != apply.Delete:
		for _, change := range c.Fields {
			// It repeats the whole object on one line.
			if !change.Path.Equal(lastApplied) || len(c.Fields) == 1 {
				o.Fields = append(o.Fields, fieldOf(change, ""))
			}
		}
	}
	return o
}

var lastApplied = merge.FieldPath("metadata", "annotations", apply.LastAppliedAnnotation)

// withoutBookkeeping returns an object's tree less what only the server writes.
func withoutBookkeeping(u *unstructured.Unstructured) map[string]any {
	tree := maps.Clone(u.Object)
	delete(tree, "status")
	for _, name := range kinds.ServerMetadata {
		tree = merge.FieldPath("metadata", name).Remove(tree)
	}
	tree = lastApplied.Remove(tree)
	if annotations, _ := lastApplied.Parent().Get(tree); reflect.DeepEqual(annotations, map[string]any{}) {
		tree = lastApplied.Parent().Remove(tree)
	}
	return tree
}
