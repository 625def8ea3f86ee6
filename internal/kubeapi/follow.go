package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// Metadata is what a [Follower] receives of every object.
type Metadata struct {
	Name, Namespace, ResourceVersion string
	Labels                           map[string]string
	CreationTimestamp                time.Time
}

// FollowState says whether what a [Follower] has received is up to date.
type FollowState int

const (
	// Starting is the state until the first list has been tried.
	Starting FollowState = iota
	// Current means that a watch is open, and that no change before it was missed.
	Current
	// Delayed means that changes will arrive, but late: a watch is being opened,
	// or lists replace one that is not allowed.
	Delayed
	// Failing means that the objects cannot be listed.
	Failing
)

// Follower receives the objects of a collection, one call at a time.
type Follower interface {
	// Listed gives all the objects that there are.
	Listed(objects []Metadata)
	// Changed gives one change since.
	Changed(object Metadata, event WatchEvent)
	// StateChanged has the cause of Failing in err.
	StateChanged(state FollowState, err error)
}

// Collection is what [Client.Follow] follows.
type Collection struct {
	// Locate is called before each list, since a kind can move or come back.
	Locate func(context.Context) (Resource, error)
	// Query.MetadataOnly applies to the events. Lists never hold more.
	Query Query
	// PollInterval is the longest pause between two lists, while no watch works.
	PollInterval time.Duration
}

// Follow lists a collection and watches it, until ctx ends. After a watch that
// was cut or has expired it lists again, since a resumed one could not tell when
// it has caught up.
func (c *Client) Follow(ctx context.Context, collection Collection, to Follower) {
	f := &following{Client: c, collection: collection, to: to}
	for ctx.Err() == nil {
		for range retry.Attempts(ctx, min(50*time.Millisecond, collection.PollInterval), collection.PollInterval) {
			worked, err := f.listAndWatch(ctx)
			if worked || ctx.Err() != nil {
				break
			}
			c.log.DebugContext(ctx, "watching does not work, and is tried again", "error", err)
			if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
				select {
				case <-time.After(collection.PollInterval):
				case <-ctx.Done():
				}
				break
			}
		}
	}
}

// following is one call of Follow.
type following struct {
	*Client
	collection Collection
	to         Follower
	// version is where the next watch resumes.
	version string
	// silent says that the last watch hung, so the next must show that it does not.
	silent bool
}

// listAndWatch reports whether it watched for long enough to start again with no pause.
func (f *following) listAndWatch(ctx context.Context) (worked bool, err error) {
	resource, err := f.list(ctx)
	if err != nil {
		f.to.StateChanged(Failing, err)
		return false, err
	}
	r := f.collection.Query.request(resource)
	if f.collection.Query.MetadataOnly {
		r.Accept = AcceptMetadata
	}
	for start := time.Now(); ; {
		opened := time.Now()
		err = f.watch(ctx, r)
		f.silent = errors.Is(err, context.DeadlineExceeded)
		f.to.StateChanged(Delayed, nil)
		// A server that ends a watch early is stopping, or the kind has changed.
		if !errors.Is(err, io.EOF) || time.Since(opened) < WatchLifetime-5*time.Second {
			return time.Since(start) > time.Second && !apierrors.IsForbidden(err), err
		}
	}
}

func (f *following) list(ctx context.Context) (Resource, error) {
	resource, err := f.collection.Locate(ctx)
	if err != nil {
		return resource, err
	}
	query := f.collection.Query
	query.MetadataOnly = true
	list, err := List[struct{ Metadata Metadata }](ctx, f.Client, query.request(resource), json.Unmarshal)
	if err != nil {
		return resource, f.ExplainListFailure(ctx, resource, err)
	}
	objects := make([]Metadata, len(list.Items))
	for i, item := range list.Items {
		objects[i] = item.Metadata
	}
	f.version = list.Metadata.ResourceVersion
	f.to.Listed(objects)
	return resource, nil
}

func (f *following) watch(ctx context.Context, r Request) error {
	watch, err := f.OpenWatch(ctx, r, f.version, WatchLifetime)
	if err != nil {
		return err
	}
	defer watch.Close()
	if f.silent {
		f.to.StateChanged(Delayed, nil)
	} else {
		f.to.StateChanged(Current, nil)
	}
	for {
		event, err := watch.Next()
		if err != nil {
			return err
		}
		var object struct{ Metadata Metadata }
		if json.Unmarshal(event.Object, &object) != nil {
			return errMalformed
		}
		if f.silent {
			f.silent = false
			f.to.StateChanged(Current, nil)
		}
		if f.version = object.Metadata.ResourceVersion; object.Metadata.Name != "" {
			f.to.Changed(object.Metadata, event)
		}
	}
}
