package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/informer"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// checkResult is what one check of a watched release found. It is not changed once
// it has been published.
type checkResult struct {
	state    WatchEvent // without Type and Message
	revision revisionStamp
	drift    driftStamp
	// own says that this client wrote the revision.
	own bool

	// versions are the records that it read, and objects all else. objects is
	// nil unless the newest revision is deployed.
	versions []history.Version
	objects  *informer.Subscription
	// requested and watched are the release's count of requests, and what the
	// watch showed of its records, as the check began.
	requested int
	watched   []history.Version

	// record is set if the release needs no write.
	record *packedRecord
	wanted []apply.Ref
}

// revisionStamp identifies a revision and its status.
type revisionStamp struct {
	revision int
	status   release.Status
	deployed int64
}

func stampOf(r *release.Release) revisionStamp {
	return revisionStamp{r.Revision, r.Status, r.LastDeployed.UnixNano()}
}

// driftStamp identifies some drift. It is zero for none.
type driftStamp struct {
	sum     uint64
	repairs int
}

func (checked *checkResult) close() {
	if checked != nil {
		checked.objects.Close()
	}
}

// errHistoryChanged says that what a check found may be another tool's upgrade.
var errHistoryChanged = errors.New("its history keeps changing")

// check reads a release and compares it with the cluster.
func (r *watchedRelease) check(ctx context.Context, last *checkResult) *checkResult {
	const tries = 5
	for try, listed := 1, r.watchedHistory(last); ; try, listed = try+1, nil {
		checked := &checkResult{state: WatchEvent{Key: r.key}}
		err := r.fill(ctx, checked, last, listed)
		if errors.Is(err, errHistoryChanged) && try < tries {
			continue
		}
		if err != nil {
			checked.state = WatchEvent{Key: checked.state.Key, Err: fmt.Errorf("checking release %s: %w", r.key, err)}
		}
		return checked
	}
}

// watchedHistory returns the history that the watch shows, unless there is a sign
// that it has changed. Listing it costs the server time for every record in the
// namespace. The check still reads the records themselves, and lists them before
// it reports drift.
func (r *watchedRelease) watchedHistory(last *checkResult) []storage.Entry {
	m, location := r.monitor, r.key.Location()
	m.mu.Lock()
	defer m.mu.Unlock()
	entries := r.records.histories[location]
	if !r.records.current || len(entries) == 0 || last != nil && !slices.Equal(last.versions, history.VersionsOf(entries)) {
		return nil
	}
	if own, wrote := m.written[location]; wrote && own.revision != entries[len(entries)-1].Revision {
		return nil
	}
	return entries
}

func (r *watchedRelease) fill(ctx context.Context, checked, last *checkResult, listed []storage.Entry) error {
	c := r.monitor.client
	reads := r.monitor.objects.Begin()
	h, err := c.load(ctx, request{key: r.key, listed: listed})
	if err != nil {
		return err
	}
	newest := h.Last()
	checked.state.Key, checked.state.Revision, checked.state.Status = h.Key, newest.Revision, newest.Status
	checked.versions, checked.revision = h.Versions(), revisionStamp{revision: newest.Revision, status: newest.Status}
	if record := h.Loaded(newest.Revision); record != nil {
		if checked.revision.deployed = stampOf(record).deployed; record.Status != newest.Status && h.HasChanged(ctx) {
			return errHistoryChanged
		}
	}
	current := h.Current()
	if current == nil {
		return nil
	}
	state, compared, err := c.compareLive(ctx, h, recordingCluster{readOnlyCluster{c.cluster}, reads, false})
	if err != nil {
		return err
	}
	secrets := secretsOf(h, state, compared)()
	if checked.state.Drift = driftReport(state, compared, secrets, false); !checked.state.Drift.Empty() {
		if h.HasChanged(ctx) {
			return errHistoryChanged
		}
		checked.drift.sum = driftSum(checked.state.Drift, compared)
	}
	upToDate := checked.state.Drift.Empty() && h.Consistent() && len(compared.Left) == 0
	for _, o := range compared.Objects {
		if o.Changes() || o.Refusal != nil {
			upToDate = false
		}
		if o.Role != plan.Wanted {
			continue
		}
		var status apply.Status
		err := catchPanic(func() (err error) { status, err = c.statusOf(ctx, state, o); return err })
		if err != nil {
			return err
		}
		if checked.wanted = append(checked.wanted, o.Ref); status.State != apply.Ready {
			checked.state.NotReady = append(checked.state.NotReady, redact.Fields(secrets, status))
		}
	}
	checked.state.Ready = len(checked.state.NotReady) == 0

	scope := informer.Options{AllNamespaces: r.records.namespace == "", APIs: mayAskAboutAPIs(current), Wake: r.wake}
	checked.objects = reads.Subscribe(ctx, scope)
	sameRecords := last != nil && slices.Equal(last.versions, checked.versions)
	if !sameRecords {
		r.lookups.clear(false)
	}
	if !upToDate {
		return nil
	}
	if sameRecords && last.record != nil {
		checked.record = last.record
	} else {
		checked.record = pack(current)
	}
	r.cluster(checked, true).prefetch(ctx, current)
	return nil
}

// catchPanic is for calling the caller's readiness functions in a goroutine where the
// caller cannot recover.
func catchPanic(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("a readiness function panicked: %v", value)
		}
	}()
	return fn()
}

// mayAskAboutAPIs reports whether deploying a revision again may depend on which
// kinds the cluster serves. A record of Helm's does not say.
func mayAskAboutAPIs(r *release.Release) bool {
	in := r.Inputs
	return in.Digest == "" || len(in.APIs)+len(in.Lookups)+len(in.OwnLookups)+len(in.CRDs) > 0
}

// driftSum leaves out who made the changes, and includes what the report masks.
func driftSum(drift *Drift, compared *plan.Plan) uint64 {
	sum := fnv.New64a()
	drifted := map[apply.Ref]bool{}
	for _, o := range drift.Objects {
		drifted[o.Object] = true
		fmt.Fprintln(sum, o.Object, o.Missing, o.Extra)
	}
	for _, o := range compared.Objects {
		if drifted[o.Ref] && o.Change != nil {
			_ = json.NewEncoder(sum).Encode(o.Change.Fields) // they came from JSON
		}
	}
	return sum.Sum64() | 1
}

// digest hashes an object without its status, and whether it is ready. It is 0 on failure.
func (c *Client) digest(ctx context.Context, object *unstructured.Unstructured) uint64 {
	var status apply.Status
	if catchPanic(func() (err error) { status, err = c.cluster.StatusOf(ctx, object, c.statusOptions()); return err }) != nil {
		return 0
	}
	tree, metadata := maps.Clone(object.Object), maps.Clone(nested.Map(object.Object, "metadata"))
	if metadata == nil {
		return 0
	}
	metadata["managedFields"] = slices.DeleteFunc(nested.Maps(metadata, "managedFields"), func(entry map[string]any) bool { return entry["subresource"] == "status" })
	delete(metadata, "resourceVersion")
	tree["metadata"], tree["status"] = metadata, status.State
	sum := fnv.New64a()
	if json.NewEncoder(sum).Encode(tree) != nil {
		return 0
	}
	return sum.Sum64()
}

// recordingCluster records all that is read through it.
type recordingCluster struct {
	readOnlyCluster
	reads *informer.Reads
	// exact says that the objects' status matters too.
	exact bool
}

// incompleteIf passes an error on. What could not be read cannot be watched.
func (c recordingCluster) incompleteIf(err error) error {
	if err != nil {
		c.reads.Incomplete()
	}
	return err
}

func (c recordingCluster) Resolve(ctx context.Context, gvk schema.GroupVersionKind) (apply.Resource, error) {
	resource, err := c.readOnlyCluster.Resolve(ctx, gvk)
	return resource, c.incompleteIf(err)
}

func (c recordingCluster) Locate(ctx context.Context, gvk schema.GroupVersionKind) (apply.Resource, error) {
	resource, err := c.readOnlyCluster.Locate(ctx, gvk)
	return resource, c.incompleteIf(err)
}

func (c recordingCluster) Get(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := c.readOnlyCluster.Get(ctx, gvk, namespace, name)
	if err == nil {
		c.reads.Object(ctx, gvk.GroupKind(), namespace, name, object, c.exact)
	}
	return object, c.incompleteIf(err)
}

func (c recordingCluster) Read(ctx context.Context, objects []*unstructured.Unstructured, opts apply.ReadOptions) ([]*unstructured.Unstructured, error) {
	live, err := c.readOnlyCluster.Read(ctx, objects, opts)
	for i, object := range live {
		ref := apply.RefOf(objects[i])
		c.reads.Object(ctx, ref.GroupKind(), ref.Namespace, ref.Name, object, c.exact)
	}
	return live, c.incompleteIf(err)
}

func (c recordingCluster) List(ctx context.Context, gvk schema.GroupVersionKind, namespace, selector string) ([]*unstructured.Unstructured, error) {
	objects, err := c.readOnlyCluster.List(ctx, gvk, namespace, selector)
	if err != nil || selector != "" {
		c.reads.Incomplete()
	} else {
		c.reads.List(ctx, gvk.GroupKind(), namespace, objects)
	}
	return objects, err
}

func (c recordingCluster) ListMetadata(ctx context.Context, gvk schema.GroupVersionKind, namespace string) ([]*unstructured.Unstructured, error) {
	objects, err := c.readOnlyCluster.ListMetadata(ctx, gvk, namespace)
	if err == nil {
		c.reads.List(ctx, gvk.GroupKind(), namespace, objects)
	}
	return objects, c.incompleteIf(err)
}

func (c recordingCluster) NamespaceContents(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	c.reads.Incomplete()
	return c.readOnlyCluster.NamespaceContents(ctx, namespace)
}
