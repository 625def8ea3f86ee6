package action

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/informer"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// This file answers "unchanged" for a watched release. Every other answer, and
// every failure here, is left to the usual path and its fresh reads.

// unchangedDrift returns the empty drift of a watched release, or nil.
func (c *Client) unchangedDrift(ctx context.Context, key release.Key) *Drift {
	r, checked := c.monitor.unchanged(ctx, key)
	if checked == nil || !r.isCurrent(ctx, checked) {
		return nil
	}
	return &Drift{Key: checked.state.Key, Revision: checked.state.Revision, Warnings: slices.Clone(checked.state.Drift.Warnings)}
}

// unchangedPlan returns the empty plan of deploying a watched release again, or nil.
// waits says that the release must be ready too.
func (c *Client) unchangedPlan(ctx context.Context, key release.Key, d desired.Deploy, waits bool) *Plan {
	options := d.Options
	if d.ForceRevision || options.Always || options.ForceReplace || len(options.ForceReplaceOnly) > 0 { // what others add does not count as drift
		return nil
	}
	r, checked := c.monitor.unchanged(ctx, key)
	// The check went by the client's rules for readiness.
	ownRules := options.Readiness.RuleSet != "" || len(options.Readiness.Rules) > 0
	if checked == nil || waits && (ownRules || !checked.state.Ready) {
		return nil
	}
	record, err := checked.record.unpack()
	if err != nil {
		return nil
	}
	h := &history.History{Key: checked.state.Key, Owning: []*release.Release{record}, Entries: []storage.Entry{{Revision: record.Revision, Status: record.Status}}}
	if d.Source, err = resolveSource(ctx, d.Source, h); err != nil {
		return nil
	}
	apisWatched := mayAskAboutAPIs(record) || record.Inputs.Source == d.Source.Digest()
	d.Cluster, d.UnchangedOnly, d.Options.Explain = r.cluster(checked, apisWatched), true, false
	state, err := d.State(ctx, h)
	if err != nil || state == nil || len(state.CRDs) > 0 || !r.isCurrent(ctx, checked) {
		return nil
	}
	p := newPlan(ctx, state, &plan.Plan{History: h, Warnings: slices.Concat(checked.state.Drift.Warnings, state.Warnings)})
	p.basis, p.objects, p.Unchanged, p.cluster.Server = checked.versions, checked.wanted, len(checked.wanted), c.server
	return p
}

// packedRecord is a record in the compressed form that stores hold.
type packedRecord struct {
	payload []byte
	key     release.Key
	labels  map[string]string
	owners  []metav1.OwnerReference
}

// pack returns nil for a record that is over the default limit on size.
func pack(r *release.Release) *packedRecord {
	payload, err := release.Codec{}.Encode(r)
	if err != nil {
		return nil
	}
	return &packedRecord{slices.Clone(payload), r.Key, r.Labels, r.OwnerReferences}
}

func (p *packedRecord) unpack() (*release.Release, error) {
	r, err := release.Codec{}.Decode(p.payload)
	if err == nil {
		r.Key, r.Labels, r.OwnerReferences = p.key, maps.Clone(p.labels), slices.Clone(p.owners)
	}
	return r, err
}

// watchedCluster is what rendering reads of a cluster. It makes a request only
// where the watches cannot show that the last answer is still right.
type watchedCluster struct {
	client        *Client
	objects       *informer.Subscription
	lookups       *lookupAnswers
	allNamespaces bool
	// apisWatched says that objects follows the APIs if the source may ask about them.
	apisWatched bool
}

func (r *watchedRelease) cluster(checked *checkResult, apisWatched bool) watchedCluster {
	return watchedCluster{r.monitor.client, checked.objects, r.lookups, r.records.namespace == "", apisWatched}
}

// prefetch makes the requests that the next Deploy would. That Deploy reports any failure.
func (c watchedCluster) prefetch(ctx context.Context, r *release.Release) {
	if since, known := c.objects.APIsChangedAt(); known {
		_ = c.client.api.LoadDiscoverySince(ctx, since)
	}
	queries := slices.Clone(r.Inputs.Lookups)
	for _, q := range r.Inputs.OwnLookups {
		queries = append(queries, q.Lookup)
	}
	for _, q := range queries {
		_, _ = desired.ClusterLookup(c).Lookup(ctx, q.APIVersion, q.Kind, q.Namespace, q.Name)
	}
}

func (c watchedCluster) Discover(ctx context.Context) (*apply.APIs, error) {
	since, known := c.objects.APIsChangedAt()
	if !known || !c.apisWatched {
		return c.client.cluster.Discover(ctx)
	}
	apis, err := c.client.api.DiscoverSince(ctx, since)
	return (*apply.APIs)(apis), err
}

func (c watchedCluster) Resolve(ctx context.Context, gvk schema.GroupVersionKind) (apply.Resource, error) {
	since, known := c.objects.APIsChangedAt()
	if !known || !c.apisWatched {
		return c.client.cluster.Resolve(ctx, gvk)
	}
	served, known := c.client.api.ResolveSince(ctx, gvk, since)
	switch {
	case !known:
		return c.client.cluster.Resolve(ctx, gvk)
	case served.Name == "":
		return apply.Resource{}, &apply.UnknownKindError{Kind: gvk}
	}
	return apply.Resource(served.Resource), nil
}

func (c watchedCluster) Get(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	found, err := c.lookups.get(ctx, lookupKey{gvk, namespace, name}, c.allNamespaces)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// List takes no selector, as lookup has none.
func (c watchedCluster) List(ctx context.Context, gvk schema.GroupVersionKind, namespace, _ string) ([]*unstructured.Unstructured, error) {
	return c.lookups.get(ctx, lookupKey{kind: gvk, namespace: namespace}, c.allNamespaces)
}

// lookupAnswers keeps what a watched release's templates have looked up.
type lookupAnswers struct {
	client *Client

	mu      sync.Mutex
	answers map[lookupKey]lookupAnswer
	closed  bool
}

type lookupKey struct {
	kind            schema.GroupVersionKind
	namespace, name string // no name asks for a list
}

type lookupAnswer struct {
	objects []byte // as JSON
	reads   *informer.Subscription
	// finishedWrites is the monitor's count before the read. The watches may not show a
	// later write yet, and one release often looks up what another has just deployed.
	finishedWrites uint64
}

const (
	// maxAnswerBytes and maxAnswers bound what is kept for one release. The rest is
	// asked for every time.
	maxAnswerBytes = 64 << 10
	maxAnswers     = 64
	// subscribeWait bounds how long a lookup waits for a new watch to start.
	subscribeWait = time.Second
)

func (a *lookupAnswers) get(ctx context.Context, key lookupKey, allNamespaces bool) (objects []*unstructured.Unstructured, err error) {
	a.mu.Lock()
	answer := a.answers[key]
	a.mu.Unlock()
	var trees []map[string]any
	finishedWrites := a.client.monitor.finishedWrites.Load()
	if answer.finishedWrites == finishedWrites && answer.reads.State() == informer.Unchanged && kubejson.Unmarshal(answer.objects, &trees) == nil {
		for _, tree := range trees {
			objects = append(objects, &unstructured.Unstructured{Object: tree})
		}
		return objects, nil
	}
	cluster := recordingCluster{readOnlyCluster{a.client.cluster}, a.client.monitor.objects.Begin(), true}
	if key.name == "" {
		objects, err = cluster.List(ctx, key.kind, key.namespace, "")
	} else if object, getErr := cluster.Get(ctx, key.kind, key.namespace, key.name); object != nil {
		objects = append(objects, object)
	} else {
		err = getErr
	}
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(objects)
	if err == nil && len(text) <= maxAnswerBytes {
		ctx, cancel := context.WithTimeout(ctx, subscribeWait)
		defer cancel()
		a.keep(key, lookupAnswer{text, cluster.reads.Subscribe(ctx, informer.Options{AllNamespaces: allNamespaces}), finishedWrites}).Close()
	}
	return objects, nil
}

// keep returns the subscription that is no longer needed.
func (a *lookupAnswers) keep(key lookupKey, answer lookupAnswer) *informer.Subscription {
	a.mu.Lock()
	defer a.mu.Unlock()
	old, known := a.answers[key]
	if a.closed || !known && len(a.answers) >= maxAnswers {
		return answer.reads
	}
	if a.answers == nil {
		a.answers = map[lookupKey]lookupAnswer{}
	}
	a.answers[key] = answer
	return old.reads
}

// clear drops all answers. With closed set, it keeps no later one.
func (a *lookupAnswers) clear(closed bool) {
	a.mu.Lock()
	answers := a.answers
	a.answers, a.closed = nil, closed
	a.mu.Unlock()
	for _, answer := range answers {
		answer.reads.Close()
	}
}
