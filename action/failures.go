package action

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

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

// failureLimit counts the failures of one call of Deploy.
type failureLimit struct {
	client *Client
	key    release.Key
	limit  int
	token  string

	// These are set once the call is about to add a revision.
	input  string
	labels map[string]string
	stored storage.Failures
	count  int // of this input
}

// deployWithinLimit performs r, unless its input has failed too often.
func (c *Client) deployWithinLimit(ctx context.Context, r request, opts DeployOptions) (*Result, error) {
	l := &failureLimit{client: c, key: r.key, limit: opts.MaxFailures, token: opts.RetryToken}
	if l.limit == 0 && opts.Run.OnFailure == RollBackOnFailure {
		l.limit = defaultMaxFailures
	}
	if l.limit <= 0 {
		return c.perform(ctx, r)
	}
	desire := r.desire
	r.desire = func(ctx context.Context, h *history.History) (*desired.State, error) {
		state, err := desire(ctx, h)
		if err == nil && state.NewRevision {
			err = l.check(ctx, h, state)
		}
		return state, err
	}
	r.after = l.record
	return c.perform(ctx, r)
}

func (l *failureLimit) check(ctx context.Context, h *history.History, state *desired.State) (err error) {
	if l.stored, err = l.client.failures.Failures(ctx, l.key); err != nil {
		return err
	}
	l.input, l.labels, l.count = inputDigest(state, l.token), state.Record.Labels, 0
	// Whoever has added a revision since, or uninstalled the release, may have mended it.
	if l.stored.Input == l.input && l.stored.Revision == h.Last().Revision {
		l.count = l.stored.Count
	}
	if l.count >= l.limit {
		return &TooManyFailuresError{Key: h.Key, Failures: l.count, Last: l.stored.Message}
	}
	return nil
}

// inputDigest covers what is rendered and how it is written, but no random value.
func inputDigest(state *desired.State, token string) string {
	r, options, sum := state.Record, state.Options, sha256.New()
	options.Description = ""
	// It all has a JSON form, since records and saved plans hold it.
	for _, part := range []any{token, options, r.Labels, r.Annotations, r.OwnerReferences, r.Values, r.Inputs.Digest} {
		_ = json.NewEncoder(sum).Encode(part)
	}
	if r.Inputs.Digest == "" { // a source that has no digest
		fmt.Fprint(sum, r.Chart.Metadata.Name, r.Chart.Metadata.Version, r.Manifest)
		for _, hook := range r.Hooks {
			fmt.Fprint(sum, hook.Manifest)
		}
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

// record counts a run that added a revision and failed by itself, and clears the
// count after one that succeeded.
func (l *failureLimit) record(ctx context.Context, result *Result, failure error) error {
	switch {
	case result == nil || !result.NewRevision || ctx.Err() != nil:
		return nil
	case failure == nil && l.stored == storage.Failures{}:
		return nil
	case failure == nil:
		return l.client.failures.SetFailures(ctx, l.key, storage.Failures{})
	}
	entries, err := l.client.store.History(ctx, l.key)
	if err != nil {
		return err
	}
	const longest = 500
	message, _, _ := strings.Cut(failure.Error(), "\n") // what follows may be a container's log
	f := storage.Failures{Input: l.input, Count: l.count + 1, Message: strings.ToValidUTF8(message[:min(len(message), longest)], "")}
	if len(entries) > 0 {
		f.Revision = entries[len(entries)-1].Revision
	}
	return l.client.failures.SetFailures(storage.WithLockLabels(ctx, l.labels), l.key, f)
}

// forgetFailures has an uninstall remove the count too, even where no release is left.
func (c *Client) forgetFailures(ctx context.Context, r request) (_ request, wait func()) {
	var stored storage.Failures
	read := make(chan struct{})
	go func() {
		defer close(read)
		stored, _ = c.failures.Failures(ctx, r.key) // a count that stays only holds back an input that has failed
	}()
	r.after = func(ctx context.Context, _ *Result, failure error) error {
		if <-read; stored.Count == 0 || failure != nil && !errors.Is(failure, ErrNotFound) {
			return nil
		}
		return c.failures.SetFailures(ctx, r.key, storage.Failures{})
	}
	return r, func() { <-read }
}

// failureStoreOf returns the store itself if it can keep counts, and else one in memory.
func failureStoreOf(store storage.Store) storage.FailureStore {
	own, _ := store.(storage.FailureStore)
	return cmp.Or[storage.FailureStore](own, storage.NewMemory())
}
