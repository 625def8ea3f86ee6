package action

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// defaultMaxFailures applies where a failure is rolled back.
const defaultMaxFailures = 3

// TooManyFailuresError says that [Client.Deploy] wrote nothing, because the same
// input has failed [DeployOptions.MaxFailures] times.
type TooManyFailuresError struct {
	Key      release.Key
	Failures int
	// Last is the first line of the last failure's error.
	Last string
}

func (e *TooManyFailuresError) Error() string {
	times := fmt.Sprintf("%d times", e.Failures)
	if e.Failures == 1 {
		times = "once"
	}
	return fmt.Sprintf("release %s was not deployed, because the same chart, values and options have already failed %s; change the chart, the values or the retry token. The last error was: %s", e.Key, times, e.Last)
}

// failureLimit counts the failures of one call of Deploy. A nil one allows any number.
type failureLimit struct {
	client *Client
	limit  int
	token  string
	// found says that the store had a count, of whichever input.
	found bool
}

func (c *Client) newFailureLimit(opts DeployOptions) *failureLimit {
	limit := opts.MaxFailures
	if limit == 0 && opts.Run.OnFailure == RollBackOnFailure {
		limit = defaultMaxFailures
	}
	if limit <= 0 {
		return nil
	}
	return &failureLimit{client: c, limit: limit, token: opts.RetryToken}
}

// check refuses a new revision whose input has failed too often.
func (l *failureLimit) check(ctx context.Context, h *history.History, state *desired.State) error {
	if l == nil || !state.NewRevision {
		return nil
	}
	earlier, _, err := l.earlierFailures(ctx, h, state)
	if earlier.Count >= l.limit {
		return &TooManyFailuresError{Key: h.Key, Failures: earlier.Count, Last: earlier.Message}
	}
	return err
}

// earlierFailures returns the stored count if it is of this state, and the digest
// of the state that it was counted by.
func (l *failureLimit) earlierFailures(ctx context.Context, h *history.History, state *desired.State) (_ storage.Failures, digest string, err error) {
	stored, err := l.client.failures.Failures(ctx, h.Key)
	if err != nil {
		return storage.Failures{}, "", err
	}
	l.found = stored != storage.Failures{}
	// Whoever has added a revision since, or uninstalled the release, may have fixed it.
	for _, digest := range []string{l.renderedDigest(state), l.givenDigest(state)} {
		if stored.Revision == h.Last().Revision && stored.Input == digestOf(digest, h.Last().Status) {
			return stored, digest, nil
		}
	}
	return storage.Failures{}, "", nil
}

// givenDigest covers what the caller chose: the source, the values and the options.
func (l *failureLimit) givenDigest(state *desired.State) string {
	r, options := state.Record, state.Options
	options.Description, options.Timeout = "", options.Timeout.Round(time.Second) // it may be the time until a deadline
	return digestOf(l.token, options, r.Labels, r.Annotations, r.OwnerReferences, r.Values, r.Inputs.Source, r.Inputs.Rendering, chartName(r))
}

// renderedDigest adds what the chart read of the cluster or, if the source has no
// digest, what it rendered.
func (l *failureLimit) renderedDigest(state *desired.State) string {
	r := state.Record
	if r.Inputs.Digest != "" {
		return digestOf(l.givenDigest(state), r.Inputs.Digest)
	}
	manifests := []string{r.Manifest}
	for _, hook := range r.Hooks {
		manifests = append(manifests, hook.Manifest)
	}
	return digestOf(l.givenDigest(state), manifests)
}

func digestOf(parts ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(parts) // all have a JSON form, since records and saved plans hold them
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

// countOutcome counts an operation that added a revision and failed, and clears the
// count after one that succeeded. It runs under the lock, so that the lock's next
// holder finds the count.
func (o *operation) countOutcome(lock *history.Lock, failure error) error {
	l, failures, key := o.request.limit, o.client.failures, o.request.key
	if l == nil || !o.observer.result.NewRevision || failure == nil && !l.found {
		return nil
	}
	ctx, cancel := lock.Closing()
	defer cancel()
	if failure == nil {
		return failures.SetFailures(ctx, key, storage.Failures{})
	}
	state := o.report.state
	earlier, digest, err := l.earlierFailures(ctx, o.plan.History, state)
	if err != nil {
		return err
	}
	h, err := o.client.readHistory(ctx, key, nil)
	if err != nil {
		return err
	}
	if digest == "" {
		// If the next attempt would already render differently, as with a random
		// value, then what it renders cannot identify the input.
		digest = l.renderedDigest(state)
		if next, err := o.request.desire(ctx, h); err == nil && l.renderedDigest(next) != digest {
			digest = l.givenDigest(state)
		}
	}
	const longest = 500
	message, _, _ := strings.Cut(failure.Error(), "\n") // what follows may be a container's log
	return failures.SetFailures(storage.WithLockLabels(ctx, state.Record.Labels), key, storage.Failures{
		Input: digestOf(digest, h.Last().Status), Count: earlier.Count + 1, Revision: h.Last().Revision,
		Message: strings.ToValidUTF8(message[:min(len(message), longest)], ""),
	})
}

// uninstall performs an uninstall, and removes the count too, even where no release is left.
func (o *operation) uninstall(ctx context.Context) error {
	failures, key := o.client.failures, o.request.key
	var stored storage.Failures
	var reading sync.WaitGroup
	defer reading.Wait() // also on a panic
	// A count that cannot be read stays, and only blocks an input that has failed.
	reading.Go(func() { stored, _ = failures.Failures(ctx, key) })
	err := o.perform(ctx)
	reading.Wait()
	if stored.Count > 0 && (err == nil || errors.Is(err, ErrNotFound)) {
		if err := failures.SetFailures(ctx, key, storage.Failures{}); err != nil {
			o.observer.Warn(err.Error())
		}
	}
	return err
}

// failureCounts keeps in memory the counts that the store cannot keep.
type failureCounts struct {
	store  storage.FailureStore // may be nil
	memory *storage.Memory
}

func newFailureCounts(store storage.Store) failureCounts {
	failureStore, _ := store.(storage.FailureStore)
	return failureCounts{failureStore, storage.NewMemory()}
}

func (c failureCounts) Failures(ctx context.Context, key release.Key) (storage.Failures, error) {
	if f, err := c.memory.Failures(ctx, key); f.Count > 0 || c.store == nil {
		return f, err
	}
	return c.store.Failures(ctx, key)
}

func (c failureCounts) SetFailures(ctx context.Context, key release.Key, f storage.Failures) (err error) {
	if c.store != nil {
		if err = c.store.SetFailures(ctx, key, f); err == nil {
			f = storage.Failures{}
		}
	}
	return errors.Join(err, c.memory.SetFailures(context.WithoutCancel(ctx), key, f))
}
