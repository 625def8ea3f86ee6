package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

const (
	// lockedPrefix begins the description of a pending record that was written
	// under the lock, so whoever holds the lock next knows that its run is dead.
	// It stands there because Helm drops annotations and unknown fields, and
	// copies labels on.
	lockedPrefix = "fairlead: "
	// unlockedSuffix ends that of a run which the cluster allowed no lock.
	unlockedSuffix = ", without a lock"
	// abandonedAfter is the age at which any other pending record counts as dead.
	abandonedAfter = time.Hour
)

// MarkPending gives a new revision a pending status, and its times.
func MarkPending(r *release.Release, status release.Status) {
	r.Status, r.Description, r.LastDeployed = status, pendingDescription(status, true), time.Now()
	if r.FirstDeployed.IsZero() {
		r.FirstDeployed = r.LastDeployed
	}
}

func pendingDescription(status release.Status, locked bool) string {
	text := strings.TrimPrefix(string(status), "pending-") + " in progress"
	if locked {
		return lockedPrefix + text
	}
	return text + unlockedSuffix
}

// markFailed describes a failure in Helm's words, which LastGood recognises.
func markFailed(r *release.Release, cause string) {
	const longest = 500
	verb := "Upgrade"
	switch r.Status {
	case release.PendingInstall:
		verb = "Release"
	case release.PendingRollback:
		verb = "Rollback"
	}
	cause, _, _ = strings.Cut(cause, "\n") // what follows may be a container's log
	r.Status = release.Failed
	r.Description = strings.ToValidUTF8(fmt.Sprintf("%s %q failed: %s", verb, r.Name, cause[:min(len(cause), longest)]), "")
}

// unlockedWriter describes the run without a lock, usually Helm, that may still
// be working on a pending revision. It is empty if there is none.
func (h *History) unlockedWriter() string {
	for _, e := range h.Entries {
		if !e.Status.IsPending() || e.Age >= abandonedAfter || e.Revision != h.Last().Revision && !h.outOfTurn(e) {
			continue
		}
		who := "Helm"
		if r := h.Loaded(e.Revision); r != nil && strings.HasPrefix(r.Description, lockedPrefix) {
			continue
		} else if r != nil && strings.HasSuffix(r.Description, unlockedSuffix) {
			who = "a run without a lock"
		}
		return fmt.Sprintf("%s, whose revision %d is %s", who, e.Revision, e.Status)
	}
	return ""
}

// outOfTurn reports whether a pending revision below the last was created by a
// Helm whose number was pruned while it rendered. The other way to get one is a
// rollback past a dead Helm. Ages are in whole seconds.
func (h *History) outOfTurn(e storage.Entry) bool {
	rolledBack := slices.ContainsFunc(h.Owning, func(r *release.Release) bool { return strings.HasPrefix(r.Description, "Rollback") })
	return e.Age < h.Last().Age-time.Second || !rolledBack && e.Age < 30*time.Second
}

// ReadWhenIdle calls read until no Helm is at work on the release. Helm knows no
// lock, so its pending record is the only sign. blocked hears of a wait, once.
func ReadWhenIdle(ctx context.Context, timeout time.Duration, read func() (*History, error), blocked func(message string)) (*History, error) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	busy := &storage.BusyError{}
	for attempt := range retry.Attempts(waiting, 50*time.Millisecond, 2*time.Second) {
		h, err := read()
		if err != nil {
			return nil, err
		}
		if busy.Key, busy.Holder = h.Key, h.unlockedWriter(); busy.Holder == "" {
			return h, nil
		}
		if attempt == 0 {
			blocked("waiting for " + busy.Holder + "; if that process is no longer running, take the revision over with the TakeOver option")
		}
	}
	if busy.Err = context.Cause(ctx); busy.Err == nil {
		busy.Err = fmt.Errorf("%w; if that process is no longer running, take the revision over with the TakeOver option, or retry when it has been pending for an hour", context.DeadlineExceeded)
	}
	return nil, busy
}
