package action

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// ListOptions select releases by their newest revision. The zero value selects
// all, in every namespace.
type ListOptions struct {
	Namespace string
	// Name must match somewhere in the release's name.
	Name *regexp.Regexp
	// Selector is a label selector over the releases' labels.
	Selector string
	// Statuses, if any, are the only ones listed.
	Statuses []release.Status
}

// List returns the newest revision of each release, by namespace and name. If
// some records cannot be decoded, it returns the others beside an error that
// holds a [*storage.CorruptError] for each.
func (c *Client) List(ctx context.Context, opts ListOptions) ([]release.Summary, error) {
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	return c.store.List(ctx, storage.Query{Namespace: opts.Namespace, Selector: opts.Selector, Match: func(e storage.Entry) bool {
		return (opts.Name == nil || opts.Name.MatchString(e.Key.Name)) && (len(opts.Statuses) == 0 || slices.Contains(opts.Statuses, e.Status))
	}})
}

// History returns a release's revisions, oldest first. It treats undecodable
// records as [Client.List] does.
func (c *Client) History(ctx context.Context, key release.Key) ([]release.Summary, error) {
	entries, err := c.entries(ctx, key)
	if err != nil {
		return nil, err
	}
	summaries := make([]release.Summary, len(entries))
	err = parallel.Each(ctx, len(entries), recordReaders, func(i int) error {
		r, err := c.store.Get(ctx, key, entries[i].Revision)
		if err == nil {
			summaries[i] = r.Summary()
		} else if errors.Is(err, storage.ErrNotFound) { // pruned meanwhile
			return nil
		}
		return err
	})
	return slices.DeleteFunc(summaries, func(s release.Summary) bool { return s.Revision == 0 }), err
}

// Get returns the record of one revision, or of the newest if revision is 0.
func (c *Client) Get(ctx context.Context, key release.Key, revision int) (*release.Release, error) {
	entries, err := c.entries(ctx, key)
	if err != nil {
		return nil, err
	}
	h := &history{key: key, entries: entries}
	if revision < 0 {
		return nil, fmt.Errorf("%w: revision %d is negative", ErrInvalidOptions, revision)
	} else if revision == 0 {
		revision = h.last().Revision
	}
	return c.readRevision(ctx, h, revision)
}

func (c *Client) entries(ctx context.Context, key release.Key) ([]storage.Entry, error) {
	if err := c.readyFor(ctx, key); err != nil {
		return nil, err
	}
	entries, err := c.store.History(ctx, key)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, notFound(key)
	}
	return entries, nil
}

// Status is a release's newest revision, and how its objects fare.
type Status struct {
	Release *release.Release
	// Objects say of each object whether it is ready and, if not, why.
	Objects []apply.Status
}

// Ready reports whether the release is deployed and all of its objects are ready.
func (s *Status) Ready() bool {
	return s != nil && s.Release != nil && s.Release.Status == release.Deployed &&
		!slices.ContainsFunc(s.Objects, func(o apply.Status) bool { return o.State != apply.Ready })
}

// Status looks at a release's objects now, and diagnoses those that are not ready.
func (c *Client) Status(ctx context.Context, key release.Key) (*Status, error) {
	r, err := c.Get(ctx, key, 0)
	if err != nil {
		return nil, err
	}
	status := &Status{Release: r}
	if r.Status == release.Uninstalled {
		return status, nil
	}
	w, err := c.inspect(ctx, r)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, s := range w.steps {
		objects = append(objects, s.desired)
	}
	status.Objects, err = c.cluster.Status(ctx, objects, apply.WaitOptions{Jobs: true, Readiness: c.readiness, Secrets: w.secrets()})
	for i, o := range status.Objects {
		if o.State == apply.Missing && w.steps[i].expires() && r.Status == release.Deployed {
			status.Objects[i].State, status.Objects[i].Message = apply.Ready, "removed after it ran, as its TTL asks"
		}
	}
	return status, err
}

// inspect returns a revision's objects as steps that have not been planned.
func (c *Client) inspect(ctx context.Context, r *release.Release) (*work, error) {
	objects, err := storedObjects(r, nil)
	if err != nil {
		return nil, err
	}
	w := c.newWork(&history{key: r.Key}, &goal{op: OpTest, record: r, objects: objects, apply: ApplyOptions{Method: methodOf(r)}})
	return w, w.gather(ctx)
}
