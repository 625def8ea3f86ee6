package action

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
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
// some records cannot be decoded, it returns the others together with an error
// that holds a [*storage.CorruptError] for each.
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
	if err := c.readyFor(ctx, key); err != nil {
		return nil, err
	}
	if store, ok := c.store.(storage.SummaryStore); ok {
		summaries, err := store.Summaries(ctx, key)
		if len(summaries) == 0 && err == nil {
			return nil, desired.NotFound(key)
		}
		return summaries, err
	}
	entries, err := c.entries(ctx, key)
	if err != nil {
		return nil, err
	}
	summaries := make([]release.Summary, len(entries))
	err = parallel.Each(ctx, len(entries), history.Readers, func(i int) error {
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
	if revision < 0 {
		return nil, fmt.Errorf("%w: revision %d is negative", ErrInvalidOptions, revision)
	} else if revision == 0 {
		revision = entries[len(entries)-1].Revision
	}
	r, err := c.store.Get(ctx, key, revision)
	if errors.Is(err, storage.ErrNotFound) {
		return nil, fmt.Errorf("revision %d of release %s: %w", revision, key, ErrNotFound)
	}
	return r, err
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
		return nil, desired.NotFound(key)
	}
	return entries, nil
}
