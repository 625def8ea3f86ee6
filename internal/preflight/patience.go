package preflight

import (
	"context"
	"slices"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// How long the server may take to act on a change.
const (
	// CacheDelay covers the caches of admission policies and webhooks.
	CacheDelay = 3 * time.Second
	// controllerDelay covers a new schema, role, quota or service account.
	controllerDelay = 15 * time.Second
)

// Patience returns how long to keep trying a refused change, now that the done
// changes have been made. hooksRan says that hooks have run too.
func Patience(refused Change, done []Change, hooksRan bool, timeout time.Duration) time.Duration {
	alters := inputsOf(refused)
	helped := hooksRan && hooksMayHelp(refused) || slices.ContainsFunc(done, func(c Change) bool { return alters(c, true) })
	if !helped {
		return 0
	}
	startsPods := slices.ContainsFunc(done, func(c Change) bool { return c.Role() == kinds.Workload && !c.Deletes() })
	switch refused.Reason {
	case WebhookUnreachable, Unavailable, UnknownKind:
		if startsPods {
			return timeout // the pod that answers may have yet to start
		}
	case Webhook, Policy, Immutable, Terminating:
		return min(CacheDelay, timeout)
	}
	return min(controllerDelay, timeout)
}

// Retry calls try until it succeeds, or fails with a patience that has run out,
// counted from since.
func Retry(ctx context.Context, since time.Time, try func(attempt int) (patience time.Duration, err error)) error {
	for attempt := range retry.Attempts(ctx, 20*time.Millisecond, time.Second) {
		if patience, err := try(attempt); err == nil || time.Since(since) >= patience {
			return err
		}
	}
	return context.Cause(ctx)
}
