package action

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/render"
)

// DeployOptions configure [Client.Deploy], [Client.Install] and [Client.Upgrade].
type DeployOptions struct {
	// Values are all of the user's values, unless ReuseValues is set.
	Values values.Values
	// ReuseValues merges Values over the user's values of the current revision.
	// Defaults always come from the new chart.
	ReuseValues bool
	// Lookup answers the templates' lookup calls in place of the cluster.
	Lookup render.Lookup
	// AlwaysRender makes Deploy render although its inputs are unchanged, so that
	// random values are generated again. Install and Upgrade always render.
	AlwaysRender bool
	// ForceRevision adds a revision, and runs hooks, even if nothing changed.
	ForceRevision bool
	// Replace lets Install reuse the name of a failed or uninstalled release.
	// Deploy does so anyway, and Upgrade refuses the option.
	Replace bool
	// CreateNamespace creates the release's namespace if it is missing. The
	// release does not own it.
	CreateNamespace bool
	// CRDs says what happens to the chart's crds/ directory.
	CRDs CRDPolicy
	// Labels are set on the release's record, and override those inherited from the
	// previous revision. The value "null" removes one.
	Labels map[string]string
	// Annotations go on the release's record in the same way.
	Annotations map[string]string
	// OwnerReferences go on the release's record, so that Kubernetes deletes it
	// with its owners. Each must be cluster-scoped or in the namespace of the
	// records. Nil keeps the release's owners, and any other list, even an empty
	// one, replaces them. The release's objects are not affected.
	OwnerReferences []metav1.OwnerReference
	// Sensitive are paths of values, as --set takes them. What is at or below
	// them is masked like the value of a Secret. Later revisions inherit them.
	Sensitive []string
	// Explain gives each changed field of a plan its [Cause]. That runs the
	// templates a second time.
	Explain bool
	// MaxFailures is how many times the same source, values and options may fail before
	// [Client.Deploy] gives a [*TooManyFailuresError] and writes nothing. Zero means 3
	// with [RollBackOnFailure], and otherwise no limit. A negative number means no limit.
	// Install and Upgrade refuse a positive number, and executing a plan ignores it.
	MaxFailures int
	// RetryToken is any text. Changing it resets the count of failures.
	RetryToken string
	// WaitOnlyIfNewRevision applies Run.Wait and Run.OnFailure only to a call that
	// adds a revision. One that repairs drift or finds nothing to do then returns
	// without waiting for readiness, which [Client.Watch] reports.
	WaitOnlyIfNewRevision bool

	Apply   ApplyOptions
	Run     RunOptions
	Approve Approval
	OnEvent func(Event)
}

// RollbackOptions configure [Client.Rollback].
type RollbackOptions struct {
	// Revision is the one to return to. The default is the last successful revision
	// before the newest.
	Revision int

	Apply   ApplyOptions
	Run     RunOptions
	Approve Approval
	OnEvent func(Event)
}

// UninstallOptions configure [Client.Uninstall].
type UninstallOptions struct {
	// KeepHistory keeps the records, the last one marked uninstalled.
	KeepHistory bool
	// Cascade says what happens to the dependents of deleted objects.
	Cascade Cascade
	// DeleteHooks also deletes the objects that the release's hooks have left.
	DeleteHooks bool
	// NoPreflight skips the check of permissions before the first write.
	NoPreflight bool

	Run     RunOptions
	Approve Approval
	OnEvent func(Event)
}

// RepairOptions configure [Client.Repair].
type RepairOptions struct {
	// Apply.OnConflict defaults to forcing every field here.
	Apply   ApplyOptions
	Run     RunOptions
	Approve Approval
	OnEvent func(Event)
}

// ExecuteOptions configure [Client.Execute]. All other options were set when the
// plan was made.
type ExecuteOptions struct {
	OnEvent func(Event)
}

// Approval is called before the first write, with the exact plan that will run.
// If the plan changes before it can run, it is called again. Its error stops the
// operation, and is returned as it is. It is not called if nothing is to be
// written.
type Approval = func(*Plan) error

// ApplyOptions say how objects are written.
type ApplyOptions struct {
	// Method is [apply.ServerSide] or [apply.ClientSide]. By default a new
	// release is server-side, and an existing one keeps its method.
	Method apply.Method
	// OnConflict decides each field that another field manager has set to a different
	// value. Without it, server-side apply fails before any write and client-side
	// apply overwrites. It is never called concurrently, but may be called more than
	// once for a field.
	OnConflict func(apply.Conflict) apply.Resolution
	// Adopt takes over objects that exist but are not this release's.
	Adopt bool
	// Recreate deletes and creates again an object whose immutable fields
	// change, unless it is a Namespace, a CRD, a volume or a claim, or has the
	// resource policy keep.
	// A StatefulSet with a larger size in a claim template keeps its pods, and
	// its claims are grown.
	Recreate bool
	// AdoptOnly and RecreateOnly turn on Adopt and Recreate for only the objects that they
	// select.
	AdoptOnly, RecreateOnly []apply.Selector
	// ForceReplace replaces each object that differs from the manifest with a PUT.
	// That removes what others have added, and OnConflict is not asked. Ignored
	// fields, finalizers, owner references and what Kubernetes itself has set stay.
	// It does not apply to hooks or to the chart's crds/.
	ForceReplace bool
	// ForceReplaceOnly turns on ForceReplace for only the objects that it selects.
	ForceReplaceOnly []apply.Selector
	// Ignore names fields that are written when their object is created, and left
	// alone afterwards. The rules are stored with the revision. Nil keeps the
	// release's rules, and any other list, even an empty one, replaces them. A
	// repair adds them to the stored ones, for that call only.
	Ignore []apply.IgnoreRule
	// Always dry-runs objects that look unchanged too, so that admission policies
	// added since they were written are checked.
	Always bool
	// NoPreflight skips the dry runs and the check of permissions.
	NoPreflight bool
}

// RunOptions say how an operation is carried out. An operation refuses a field that
// it has no use for; see [RunOptions.For].
type RunOptions struct {
	// Wait says what to wait for, besides hooks and CRDs.
	Wait WaitPolicy
	// ReadinessPolicy says when objects and hooks are ready or have failed. It takes
	// precedence over the client's.
	ReadinessPolicy apply.ReadinessPolicy
	// StreamLogs sends each line that hooks log as an [EventLog], and those of
	// other pods while they are waited for.
	StreamLogs bool
	// Timeout applies to each wait separately: for the lock, a hook, readiness or
	// deletion. The default is five minutes. To limit the whole operation, give the
	// context a deadline. With an OnFailure policy, waits then end early enough to
	// leave that policy a fifth of the time, or 30 seconds if that is less.
	Timeout time.Duration
	// NoHooks runs no hook.
	NoHooks bool
	// OnFailure says what follows a failed install, upgrade or rollback.
	OnFailure FailurePolicy
	// MaxHistory is the number of revisions kept: 10 by default, all if negative.
	MaxHistory int
	// TakeOver treats a revision that Helm has left pending as failed at once, not
	// after an hour. Set it only if you know that the Helm process is no longer
	// running.
	TakeOver bool
	// DeleteContents lets a Namespace or CRD be deleted even if it contains objects
	// that do not belong to the release. Those are deleted with it. By default it is
	// kept.
	DeleteContents bool
	// Keep selects objects that are not deleted when the release no longer has them.
	// They lose the owner references that the manifest gave them, so that the
	// garbage collector does not delete them either.
	Keep []apply.Selector
	// Description replaces the description that a successful revision records.
	Description string
}

// WaitPolicy says what an operation waits for before it succeeds.
type WaitPolicy string

const (
	// NoWait returns once the objects are written. It is the default.
	NoWait WaitPolicy = ""
	// WaitReady waits until the objects are ready or, on uninstall, gone
	// with their pods.
	WaitReady WaitPolicy = "ready"
	// WaitJobs is WaitReady, and Jobs must complete too.
	WaitJobs WaitPolicy = "jobs"
	// WaitOrdered is WaitReady, and writes an object only once those that it
	// depends on are ready, as docs/reference/stacks.md describes.
	WaitOrdered WaitPolicy = "ordered"
	// WaitOrderedJobs is WaitOrdered, and all Jobs must complete too.
	WaitOrderedJobs WaitPolicy = "ordered-jobs"
)

// FailurePolicy says what follows a failure. A cancelled operation only
// records that it failed.
type FailurePolicy string

const (
	// KeepOnFailure leaves the objects in place for inspection, except that if the
	// server refuses a write halfway, the earlier writes are reverted. It is the
	// default.
	KeepOnFailure FailurePolicy = ""
	// CleanUpOnFailure deletes the objects that the failed attempt created.
	CleanUpOnFailure FailurePolicy = "clean-up"
	// RollBackOnFailure rolls back to the last successful revision, or uninstalls a
	// release that the attempt installed. It deletes only what the attempt created,
	// and implies at least [WaitReady].
	RollBackOnFailure FailurePolicy = "roll-back"
)

// CRDPolicy says what happens to the CRDs in a chart's crds/ directory. They
// are never deleted.
type CRDPolicy string

const (
	// UpgradeCRDs creates missing CRDs, and upgrades the others where the chart's is
	// the newer one and no stored object loses a field. It is the default.
	UpgradeCRDs CRDPolicy = ""
	// ForceCRDs applies every CRD as the chart has it, templated ones too.
	// Objects lose the fields that it lacks.
	ForceCRDs CRDPolicy = "force"
	// CreateCRDs only creates missing CRDs.
	CreateCRDs CRDPolicy = "create"
	// SkipCRDs ignores the directory.
	SkipCRDs CRDPolicy = "skip"
)

// Cascade says what happens to the dependents of a deleted object.
type Cascade string

const (
	// CascadeBackground deletes them after the object. It is the default.
	CascadeBackground Cascade = ""
	// CascadeForeground deletes them before the object.
	CascadeForeground Cascade = "foreground"
	// CascadeOrphan leaves them.
	CascadeOrphan Cascade = "orphan"
)

// planOptions returns the options in the form that plans hold and save.
func planOptions(a ApplyOptions, r RunOptions) plan.Options {
	return plan.Options{
		Method: a.Method, Adopt: a.Adopt, Recreate: a.Recreate, Always: a.Always, NoPreflight: a.NoPreflight, OnConflict: a.OnConflict,
		AdoptOnly: slices.Clone(a.AdoptOnly), RecreateOnly: slices.Clone(a.RecreateOnly), Ignore: slices.Clone(a.Ignore),
		ForceReplace: a.ForceReplace, ForceReplaceOnly: slices.Clone(a.ForceReplaceOnly),
		Wait: string(r.Wait), Timeout: r.Timeout, NoHooks: r.NoHooks, OnFailure: string(r.OnFailure),
		Readiness: r.ReadinessPolicy, StreamLogs: r.StreamLogs,
		MaxHistory: r.MaxHistory, TakeOver: r.TakeOver, Description: r.Description, DeleteContents: r.DeleteContents,
		Keep: slices.Clone(r.Keep),
	}
}
