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
)

// verdict is what one check of a watched release found. It is not changed once
// the watchers have it.
type verdict struct {
	state    WatchEvent // without Type and Message
	revision revisionStamp
	drift    driftStamp
	// own says that this client wrote the revision.
	own bool

	// versions are the records that it rests on, and objects the rest. objects is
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

func (v *verdict) close() {
	if v != nil {
		v.objects.Close()
	}
}

// errHistoryMoved says that what a check found may be another tool's upgrade.
var errHistoryMoved = errors.New("its history keeps changing")

// check reads a release and compares it with the cluster.
func (r *watchedRelease) check(ctx context.Context, last *verdict) *verdict {
	const tries = 5
	for try := 1; ; try++ {
		v := &verdict{state: WatchEvent{Key: r.key}}
		err := r.fill(ctx, v, last)
		if errors.Is(err, errHistoryMoved) && try < tries {
			continue
		}
		if err != nil {
			v.state = WatchEvent{Key: v.state.Key, Err: fmt.Errorf("checking release %s: %w", r.key, err)}
		}
		return v
	}
}

func (r *watchedRelease) fill(ctx context.Context, v, last *verdict) error {
	c := r.monitor.client
	reads := r.monitor.objects.Begin()
	h, err := c.load(ctx, request{key: r.key})
	if err != nil {
		return err
	}
	newest := h.Last()
	v.state.Key, v.state.Revision, v.state.Status = h.Key, newest.Revision, newest.Status
	v.versions, v.revision = h.Versions(), revisionStamp{revision: newest.Revision, status: newest.Status}
	if record := h.Loaded(newest.Revision); record != nil {
		if v.revision.deployed = stampOf(record).deployed; record.Status != newest.Status && h.HasChanged(ctx) {
			return errHistoryMoved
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
	if v.state.Drift = driftReport(state, compared, secrets, false); !v.state.Drift.Empty() {
		if h.HasChanged(ctx) {
			return errHistoryMoved
		}
		v.drift.sum = driftSum(v.state.Drift, compared)
	}
	settled := v.state.Drift.Empty() && h.Consistent() && len(compared.Left) == 0
	for _, o := range compared.Objects {
		if settled = settled && !o.Changes() && o.Refusal == nil; o.Role != plan.Wanted {
			continue
		}
		status, err := c.statusOf(ctx, state, o)
		if err != nil {
			return err
		}
		if v.wanted = append(v.wanted, o.Ref); status.State != apply.Ready {
			v.state.NotReady = append(v.state.NotReady, redact.Fields(secrets, status))
		}
	}
	v.state.Ready = len(v.state.NotReady) == 0

	scope := informer.Options{AllNamespaces: r.records.namespace == "", APIs: mayAskAboutAPIs(current), Wake: r.wake}
	v.objects = reads.Subscribe(ctx, scope)
	sameRecords := last != nil && slices.Equal(last.versions, v.versions)
	if !sameRecords {
		r.lookups.clear(false)
	}
	if !settled {
		return nil
	}
	if sameRecords && last.record != nil {
		v.record = last.record
	} else {
		v.record = pack(current)
	}
	r.cluster(v).prefetch(ctx, current)
	return nil
}

// mayAskAboutAPIs reports whether deploying a revision again may depend on which
// kinds the cluster serves. A record of Helm's does not say.
func mayAskAboutAPIs(r *release.Release) bool {
	in := r.Inputs
	return in.Digest == "" || len(in.APIs)+len(in.Lookups)+len(in.CRDs) > 0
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

// digest sums up what a check uses of an object with a status: all the rest of
// it, and whether it is ready.
func (c *Client) digest(ctx context.Context, object *unstructured.Unstructured) uint64 {
	status, err := c.cluster.StatusOf(ctx, object, c.statusOptions())
	if err != nil {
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

// recordingCluster notes all that is read through it.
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
