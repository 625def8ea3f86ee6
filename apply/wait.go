package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply/internal/diagnose"
	"github.com/fairlead-sdk/fairlead/apply/internal/pods"
	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/apply/internal/watch"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

// defaultWaitTimeout bounds a wait that has neither a timeout nor a deadline.
const defaultWaitTimeout = 5 * time.Minute

// WaitOptions configure a wait. The rules and callbacks run in the goroutine that
// waits, one call at a time.
type WaitOptions struct {
	// Timeout bounds the wait. Zero leaves that to the context's deadline, or
	// to five minutes if it has none. Finding the causes for the error
	// takes up to five seconds more.
	Timeout time.Duration
	// Jobs makes Wait block until Jobs have completed.
	Jobs bool
	// Pods makes WaitDeleted block until the objects' pods are gone too.
	Pods bool
	// Policy says when objects are ready. It takes precedence over the client's.
	Policy ReadinessPolicy
	// Readiness holds a readiness function for each kind. The rules of Policy take
	// precedence over these, and these over the client's.
	Readiness map[schema.GroupKind]Rule
	// OnStatus is called for each object that has to be waited for, and again when
	// its state, message or causes change.
	OnStatus func(Status)
	// OnLog receives each line that is logged by a Job or Pod that is to complete,
	// and by the pods of other workloads while they are not ready.
	OnLog func(LogLine)
	// OnWarning is called when the wait skips something that it could not check.
	OnWarning func(string)
	// The values of Secrets, and of any Secret among the objects, are masked in messages
	// and log lines. Common words and small numbers are not.
	Secrets []*unstructured.Unstructured
}

// Wait blocks until all objects are ready at the same time, one has failed
// permanently, or time runs out. The last two give a *NotReadyError with the
// causes.
//
// Pass objects as the server returned them: no change after their resourceVersion is
// missed. Objects without a resourceVersion are read first. A final read confirms that
// objects which became ready early are still ready.
func (c *Client) Wait(ctx context.Context, objects []*unstructured.Unstructured, opts WaitOptions) error {
	return c.await(ctx, objects, untilReady, opts)
}

// WaitCompleted blocks until a Job or Pod, as the server returned it, has run to its
// end. Failure and timeout give a *NotReadyError. The result counts even if the object
// is removed at once. For other kinds it returns at once.
func (c *Client) WaitCompleted(ctx context.Context, created *unstructured.Unstructured, opts WaitOptions) error {
	return c.await(ctx, []*unstructured.Unstructured{created}, untilCompleted, opts)
}

// WaitDeleted blocks until the objects are gone. Where an object has a UID, a newer
// object of the same name is not waited for. If time runs out, the *NotDeletedError
// names the finalizers that block deletion. OnStatus receives Pending while an object
// still exists, then Missing.
func (c *Client) WaitDeleted(ctx context.Context, objects []*unstructured.Unstructured, opts WaitOptions) error {
	return c.await(ctx, objects, untilDeleted, opts)
}

// waitKind is what a wait holds out for.
type waitKind int

const (
	untilReady waitKind = iota
	untilCompleted
	untilDeleted
)

func (c *Client) await(ctx context.Context, objects []*unstructured.Unstructured, until waitKind, opts WaitOptions) error {
	if err := c.ready(); err != nil {
		return err
	}
	if err := checkAwaitable(objects); err != nil {
		return err
	}
	judge, err := c.newJudge(opts)
	if err != nil {
		return err
	}
	if _, ok := ctx.Deadline(); !ok && opts.Timeout == 0 {
		opts.Timeout = defaultWaitTimeout
	}
	if opts.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, opts.Timeout)
		defer cancel()
	}
	w := &waiter{
		client: c, until: until, opts: opts, judge: judge, lookup: readiness.NewLookup(c.api),
		failFast:  until != untilDeleted && (opts.Policy.FailFast || c.policy.FailFast),
		diagnoser: diagnose.New(c.api), clean: newLogCleaner(opts.Secrets, objects), events: make(chan []watch.Event, 64),
	}
	if until == untilReady {
		w.warnOfMisspeltRules(objects)
	}
	// Until it is deleted itself, a ReplicaSet replaces its pods, so more may turn up.
	for next := objects; len(next) > 0; {
		w.add(ctx, next)
		if err := w.run(ctx); err != nil {
			return err
		}
		if w.open > 0 {
			return w.failure(ctx)
		}
		if until != untilDeleted || !opts.Pods {
			break
		}
		if next, err = w.remainingPods(ctx, objects); err != nil {
			return err
		}
	}
	return nil
}

// remainingPods returns the pods that outlive the deleted objects.
func (w *waiter) remainingPods(ctx context.Context, deleted []*unstructured.Unstructured) (remaining []*unstructured.Unstructured, err error) {
	for range retry.Attempts(ctx, 50*time.Millisecond, 2*time.Second) {
		if remaining, err = pods.Remaining(ctx, w.client.api, deleted); err == nil {
			return remaining, nil
		}
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			w.warn("pods may still be stopping: " + err.Error())
			return nil, nil
		}
	}
	return nil, fmt.Errorf("looking for pods that are still stopping: %w", errors.Join(ctx.Err(), publicError(err)))
}
