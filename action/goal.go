package action

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// goal is the state that an operation wants. The verbs differ only in how they
// arrive at one, and a saved plan is a goal with the changes that were reviewed.
type goal struct {
	op Operation
	// record is the revision to add or, without newRevision, the current one.
	record      *release.Release
	newRevision bool
	objects     []render.Object // none for an uninstall
	crds        []render.Object
	// rendered traces fields to templates. It is nil for a stored manifest.
	rendered *render.Result
	warnings []string
	dropped  []string

	apply           ApplyOptions
	run             RunOptions
	crdPolicy       CRDPolicy
	createNamespace bool
	keepHistory     bool
	cascade         Cascade

	// undoing marks the automatic answer to a failure, which does what it can
	// and never deletes what the failed attempt adopted.
	undoing bool
	adopted map[apply.Ref]bool
}

// aim finds an operation's goal, given the release's history. It is called
// again whenever the history has moved.
type aim func(context.Context, *history) (*goal, error)

// replays reports whether the objects come from a revision of the past, whose
// APIs the cluster may have dropped since.
func (g *goal) replays() bool { return g.op != OpInstall && g.op != OpUpgrade }

// hookEvents returns the events before and after the objects are written.
func (g *goal) hookEvents() (pre, post string) {
	switch {
	case g.run.NoHooks:
	case g.op == OpUninstall && g.record.Status == release.Uninstalling:
		return "", "post-delete" // the others have run, and what they need may be gone
	case g.op == OpUninstall && g.record.Status != release.Uninstalled:
		return "pre-delete", "post-delete"
	case g.newRevision:
		return "pre-" + string(g.op), "post-" + string(g.op)
	}
	return "", ""
}

func (g *goal) validate() error {
	return cmp.Or(
		g.run.validate(),
		oneOf("method", g.apply.Method, apply.ServerSide, apply.ClientSide),
		oneOf("CRD policy", g.crdPolicy, CreateCRDs, SkipCRDs),
		oneOf("cascade", g.cascade, CascadeForeground, CascadeOrphan))
}

func methodOf(r *release.Release) apply.Method {
	if r.Method == "ssa" {
		return apply.ServerSide
	}
	return apply.ClientSide
}

func methodName(m apply.Method) string {
	if m == apply.ServerSide {
		return "ssa"
	}
	return "csa"
}

// copyRecord copies the parts of a record that an operation changes.
func copyRecord(r *release.Release) *release.Release {
	c := *r
	c.Hooks = slices.Clone(r.Hooks)
	c.Labels = maps.Clone(r.Labels)
	return &c
}
