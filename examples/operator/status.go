package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

var errFetch = errors.New("fetching the chart")

// report shows err, if any, to the tenant, and says when the next pass is due.
// The SDK's errors hold no Secret values or credentials.
func (r *reconciler) report(ctx context.Context, cr *ChartRelease, err error) (ctrl.Result, error) {
	if err != nil && ctx.Err() == nil {
		if err := r.setReady(ctx, cr, "False", reasonOf(err), err.Error(), nil); err != nil {
			return ctrl.Result{}, err
		}
		if !has[*action.TooManyFailuresError](err) {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: wait.Jitter(cr.Spec.interval(), 0.1)}, nil
}

func (r *reconciler) reportDeployed(ctx context.Context, cr *ChartRelease, w *watched, result *action.Result) error {
	deployed := result.Release
	if !result.NewRevision && !w.ready.Load() {
		status, err := w.client.Status(ctx, w.key)
		if err != nil {
			return err
		}
		if objects := slices.DeleteFunc(status.Objects, func(o apply.Status) bool { return o.State == apply.Ready }); len(objects) > 0 {
			return r.setReady(ctx, cr, "False", "NotReady", objects[0].String(), deployed)
		}
	}
	return r.setReady(ctx, cr, "True", "Deployed", fmt.Sprintf("revision %d, of %s %s", deployed.Revision, deployed.Chart.Metadata.Name, deployed.Chart.Metadata.Version), deployed)
}

func reasonOf(err error) string {
	switch {
	case errors.Is(err, errFetch):
		return "FetchFailed"
	case has[*render.Error](err), has[*chart.SchemaError](err):
		return "RenderFailed"
	case apierrors.IsForbidden(err):
		return "Forbidden"
	case has[*action.PreflightError](err):
		return "Refused"
	case has[*action.HookError](err):
		return "HookFailed"
	case has[*apply.NotReadyError](err):
		return "NotReady"
	case has[*storage.BusyError](err):
		return "Busy"
	case has[*action.TooManyFailuresError](err):
		return "TooManyFailures"
	}
	return "Failed"
}

func has[E error](err error) bool { return errors.As(err, new(E)) }

// setReady writes the Ready condition, and the deployed revision if one is given. Each change is an event too.
func (r *reconciler) setReady(ctx context.Context, cr *ChartRelease, status metav1.ConditionStatus, reason, message string, deployed *release.Release) error {
	before := cr.DeepCopy()
	if deployed != nil {
		cr.Status.Revision, cr.Status.ChartVersion = deployed.Revision, deployed.Chart.Metadata.Version
	}
	ready := metav1.Condition{Type: "Ready", Status: status, Reason: reason, Message: clip(message, 32768), ObservedGeneration: cr.Generation}
	if !meta.SetStatusCondition(&cr.Status.Conditions, ready) && cr.Status.Revision == before.Status.Revision {
		return nil
	}
	r.event(cr, map[metav1.ConditionStatus]string{"True": "Normal", "Unknown": "Normal", "False": "Warning"}[status], reason, message)
	return client.IgnoreNotFound(r.kube.Status().Patch(ctx, cr, client.MergeFrom(before)))
}
