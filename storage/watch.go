package storage

import (
	"context"
	"time"

	"github.com/fairlead-sdk/fairlead/release"
)

// Watcher is a [Store] that can report changes to its records as they happen.
// Other stores are polled.
type Watcher interface {
	// Watch calls handle, one call at a time, until ctx ends: first with every
	// release whose records are in namespace ("" for all), then with each change.
	// While it cannot watch, it lists at least once in every poll interval.
	Watch(ctx context.Context, namespace string, poll time.Duration, handle func(Update))
}

// Update reports changes to records, and the state of a [Watcher]'s watch.
type Update struct {
	// Histories has the revisions of each release that has changed, oldest first,
	// by its location. They are empty for a release that is gone.
	Histories map[release.Key][]Entry
	// Current says that no change has been missed, and that the next will be
	// reported at once.
	Current bool
	// Err says why the records cannot be listed.
	Err error
}
