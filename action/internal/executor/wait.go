package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
)

func (r *Run) wait(ctx context.Context, op plan.Wait) (err error) {
	var objects []*unstructured.Unstructured
	for _, id := range op.Objects {
		switch s := r.status(id); {
		case s.State == plan.Done:
			objects = append(objects, cmp.Or(s.Made.Result, s.Made.Live))
		case s.Object.Role == plan.External:
			objects = append(objects, s.Object.Desired)
		case op.Until == plan.Ready && s.Object.Live != nil && s.Object.Stays == "":
			objects = append(objects, s.Object.Live)
		}
	}
	if len(objects) == 0 {
		return nil
	}
	refs := make([]apply.Ref, len(objects))
	for i, o := range objects {
		refs[i] = apply.RefOf(o)
	}
	finished := r.observer.WaitStarted(refs, op.Until)
	defer func() { finished(err) }()
	opts := r.waitOptions()
	if opts.Jobs = opts.Jobs || op.Jobs; op.Until == plan.Ready {
		return r.executor.Cluster.Wait(ctx, objects, opts)
	}
	opts.Timeout, opts.Pods = cmp.Or(op.AtMost, opts.Timeout), op.Pods
	err = r.executor.Cluster.WaitDeleted(ctx, objects, opts)
	if op.AtMost > 0 && ctx.Err() == nil && errors.As(err, new(*apply.NotDeletedError)) {
		r.observer.Warn(fmt.Sprintf("continuing after %v: %v", op.AtMost, err))
		return nil
	}
	return err
}

func (r *Run) waitOptions() apply.WaitOptions {
	options := r.plan.Options
	opts := apply.WaitOptions{
		Timeout: options.WaitLimit(), Jobs: options.WaitsForJobs(), Policy: options.Readiness, Readiness: r.executor.Readiness,
		Secrets: r.plan.Secrets, OnStatus: r.observer.Status, OnWarning: r.observer.Warn,
	}
	if left := time.Until(r.waitsEnd); left > 0 {
		opts.Timeout = min(opts.Timeout, left)
	}
	if options.StreamLogs {
		opts.OnLog = r.observer.Log
	}
	return opts
}
