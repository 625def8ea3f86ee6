package report

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/merge"
)

var (
	verbOf         = map[apply.Action]verb{apply.Create: create, apply.Update: update, apply.Recreate: recreate, apply.Delete: remove}
	comparedVerbOf = map[apply.Action]verb{apply.Create: added, apply.Update: changed, apply.Delete: removed}
	methodOf       = map[apply.Method]string{apply.ServerSide: "server-side apply", apply.ClientSide: "client-side apply"}
	outcomeOf      = map[apply.Resolution]string{"": "unresolved", apply.Fail: "unresolved", apply.Force: "forced", apply.Yield: "yielded"}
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
		install:   plan.Operation == action.OpInstall,
		unchanged: plan.Unchanged,
		problems:  printableAll(plan.Problems),
	}
	revision := fmt.Sprint("revision ", plan.Revision)
	if plan.NewRevision {
		revision, r.empty = "new "+revision, "No object changes, but a revision is added."
	} else if plan.Operation == action.OpUninstall {
		r.empty = "No object changes, but the release is uninstalled."
	}
	verbs := verbOf
	switch {
	case plan.Operation != action.OpCompare && plan.Revision == 0:
	case plan.Operation != action.OpCompare:
		r.addFacts(plan.Chart, revision, methodOf[plan.Method])
	case plan.Revision > 0:
		r.addFacts(fmt.Sprintf("from %s to %s, %s", plan.From, plan.Chart, revision))
	default:
		r.addFacts(fmt.Sprintf("from %s to %s", plan.From, plan.Chart))
	}
	if plan.Operation == action.OpCompare {
		r.title, verbs = oneLine(fmt.Sprint("Comparison: ", plan.Key)), comparedVerbOf
	}
	for _, c := range plan.Changes {
		r.objects = append(r.objects, objectOf(c, verbs))
	}
	var hooks, left []string
	// One hook may run before the changes and after them, and two may share a name.
	shown := map[apply.Ref]*action.Change{}
	for _, h := range plan.Hooks {
		if plan.Operation != action.OpCompare {
			hooks = append(hooks, oneLine(fmt.Sprintf("%s: %s (%s)", h.Event, h.Object, h.Source)))
		}
		if h.Change != nil && !reflect.DeepEqual(h.Change, shown[h.Object]) {
			o := objectOf(*h.Change, verbs)
			if o.event, shown[h.Object] = oneLine(cmp.Or(h.Event, "other")), h.Change; !r.install && h.Change.Action == apply.Create {
				o.notes = append(o.notes, commandsOf(o.result)...)
			}
			r.objects = append(r.objects, o)
		}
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
	if !opts.ShowSecrets {
		changes = MaskChanges(changes)
	}
	for _, c := range changes {
		switch {
		case c == nil:
		case c.Action == apply.Unchanged && len(c.Conflicts) == 0:
			r.unchanged++
		default:
			r.objects = append(r.objects, objectOf(action.Assess(*c), verbOf))
		}
	}
	return r
}

func objectOf(c action.Change, verbs map[apply.Action]verb) object {
	if c.Risk == action.RiskNone { // the caller made it
		c.Risk = action.Assess(c.Change).Risk
	}
	o := object{verb: cmp.Or(verbs[c.Action], keep), ref: c.Object, source: oneLine(c.Source), risk: c.Risk, images: c.Images, grants: c.Grants, takes: c.Takes}
	switch r := c.Refusal; {
	case r != nil && r.Retry != "":
		o.refusal = printable("deferred: " + r.Message + "; " + r.Retry)
	case r != nil:
		o.refusal = "refused: see the problems"
	case c.Deferred != "":
		o.refusal = printable("deferred: " + c.Deferred)
	}
	if c.Replaces {
		o.notes = append(o.notes, "the whole object is replaced")
	}
	if c.Restarts && c.Risk != action.RiskRestart {
		o.notes = append(o.notes, "its pods will restart")
	}
	o.notes = append(o.notes, printableAll(slices.Concat(c.Ownership, c.Warnings))...)
	for _, k := range c.Conflicts {
		o.conflicts = append(o.conflicts, conflict{
			Path: oneLine(k.Path.String()), Owner: oneLine(cmp.Or(k.Owner.String(), "someone else")),
			Live: brief(k.Live), Desired: brief(k.Desired), Outcome: outcomeOf[k.Resolution],
		})
	}
	switch {
	case c.Action == apply.Create && c.Result != nil:
		o.result = withoutBookkeeping(c.Result)
	case c.Action != apply.Delete:
		causes := map[string]string{}
		for _, cause := range c.Causes {
			causes[cause.Path.String()] = because(cause)
		}
		for _, f := range c.Fields {
			// It repeats the whole object on one line.
			if !f.Path.Equal(lastApplied) || len(c.Fields) == 1 {
				o.fields = append(o.fields, change{f, causes[f.Path.String()]})
			}
		}
		if c.Object.GroupKind() == kinds.CRD && c.Live != nil && c.Result != nil {
			o.live, o.result = c.Live.Object, c.Result.Object
		}
	}
	return o
}

// because words a cause.
func because(c action.Cause) string {
	const most = 3
	var names []string
	for _, v := range c.Values {
		if len(v.Origins) > 0 {
			v.Name += " in " + v.Origins[0].String()
		}
		names = append(names, strings.Replace(v.Name, " in --", " by --", 1))
	}
	switch {
	case c.Edited:
		return strings.TrimSuffix("edited in the cluster, "+setBy(c.EditedBy), ", ")
	case len(names) > 0:
		return "from " + some(names, most)
	case c.Line > 0:
		return fmt.Sprintf("written at %s:%d", c.File, c.Line)
	}
	return "no longer in " + c.File
}

// commandsOf says what the containers of a new hook run.
func commandsOf(hook map[string]any) (commands []string) {
	spec := nested.Map(hook, "spec")
	if inner := nested.Map(spec, "template", "spec"); inner != nil {
		spec = inner
	}
	for _, c := range slices.Concat(nested.Maps(spec, "initContainers"), nested.Maps(spec, "containers")) {
		words := redact.Scalars([]any{c["image"], c["command"], c["args"]})
		commands = append(commands, printable("runs "+cut(strings.TrimSpace(strings.Join(words, " ")), 10*longLine)))
	}
	return commands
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
