package apply

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// defaultWaitTimeout bounds a wait that has neither a timeout nor a deadline.
const defaultWaitTimeout = 5 * time.Minute

// WaitOptions configure a wait. The rules and OnStatus run in the goroutine that
// waits, one call at a time.
type WaitOptions struct {
	// Timeout bounds the wait. Zero leaves that to the context's deadline, or
	// to five minutes if it has none. Finding the causes for the error
	// takes up to five seconds more.
	Timeout time.Duration
	// Jobs makes Wait hold out until Jobs have completed.
	Jobs bool
	// Readiness holds rules that replace the built-in judgement for their kinds.
	Readiness map[schema.GroupKind]Rule
	// OnStatus hears of each object that has to be waited for, and again when
	// its state, message or causes change.
	OnStatus func(Status)
	// Secrets have their values hidden in messages and log lines, as has any
	// Secret among the objects. Values shorter than four bytes stay.
	Secrets []*unstructured.Unstructured
}

// Wait blocks until all objects are ready at the same time, one has failed for
// good, or time runs out. The last two give a *NotReadyError with the causes.
//
// Pass objects as the server returned them: one that is ready already costs no
// request, and no change after its resourceVersion is missed. Others are read
// first.
func (c *Client) Wait(ctx context.Context, objects []*unstructured.Unstructured, opts WaitOptions) error {
	return c.await(ctx, objects, untilReady, opts)
}

// WaitCompleted blocks until a Job or Pod, as the server returned it, has run
// to its end. Failure and timeout give a *NotReadyError. The result counts even
// if the object is removed at once. Other kinds are complete as they are.
func (c *Client) WaitCompleted(ctx context.Context, created *unstructured.Unstructured, opts WaitOptions) error {
	return c.await(ctx, []*unstructured.Unstructured{created}, untilCompleted, opts)
}

// WaitDeleted blocks until the objects are gone. Where an object has a UID, a
// successor of the same name is not waited for. If time runs out, the
// *NotDeletedError names the finalizers in the way. OnStatus hears Pending of
// an object that lingers, then Missing.
func (c *Client) WaitDeleted(ctx context.Context, objects []*unstructured.Unstructured, opts WaitOptions) error {
	return c.await(ctx, objects, untilDeleted, opts)
}

// waitGoal is what a wait holds out for.
type waitGoal int

const (
	untilReady waitGoal = iota
	untilCompleted
	untilDeleted
)

func (c *Client) await(ctx context.Context, objects []*unstructured.Unstructured, goal waitGoal, opts WaitOptions) error {
	if err := c.ready(); err != nil {
		return err
	}
	if err := checkAwaitable(objects); err != nil {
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
	w := &waiter{client: c, goal: goal, opts: opts, clean: newLogCleaner(opts.Secrets, objects)}
	w.doctor = newDiagnoser(c, w.clean)
	w.admit(objects)
	if w.open == 0 {
		return nil
	}
	if err := w.follow(ctx); err != nil || w.open == 0 {
		return err
	}
	return w.giveUp(ctx)
}
