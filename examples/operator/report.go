package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage"
)

// The API server refuses longer texts.
const (
	maxEventNote        = 1024
	maxConditionMessage = 32768
)

var errFetch = errors.New("fetching the chart")

// onEvent turns the SDK's progress into metrics and Kubernetes events.
func (r *reconciler) onEvent(cr *ChartRelease) func(action.Event) {
	return func(e action.Event) {
		r.metrics.observe(e)
		switch e.Type {
		case action.EventBlocked:
			r.event(cr, corev1.EventTypeNormal, "Blocked", string(e.Operation), e.Message)
		case action.EventWarning:
			r.event(cr, corev1.EventTypeWarning, "Warning", string(e.Operation), e.Message)
		}
	}
}

func (r *reconciler) reportSuccess(ctx context.Context, cr *ChartRelease, result *action.Result) error {
	metadata := result.Release.Chart.Metadata
	message := fmt.Sprintf("revision %d, of %s %s", result.Release.Revision, metadata.Name, metadata.Version)
	if result.NewRevision {
		r.event(cr, corev1.EventTypeNormal, "Deployed", "Deploy", message)
	} else if len(result.Changes) > 0 {
		var objects []string
		for _, change := range result.Changes {
			objects = append(objects, change.Object.String())
		}
		r.event(cr, corev1.EventTypeNormal, "DriftRepaired", "Deploy", "restored "+strings.Join(objects, ", "))
	}
	return r.setReady(ctx, cr, metav1.ConditionTrue, "Deployed", message, result.Release)
}

// reportFailure shows err, if any, to the tenant and returns it for a retry.
// The SDK's errors hold no Secret values or credentials.
func (r *reconciler) reportFailure(ctx context.Context, cr *ChartRelease, verb string, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	r.event(cr, corev1.EventTypeWarning, reasonOf(err), verb, err.Error())
	return errors.Join(err, r.setReady(ctx, cr, metav1.ConditionFalse, reasonOf(err), err.Error(), nil))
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
	}
	return "Failed"
}

func has[E error](err error) bool {
	return errors.As(err, new(E))
}

// setReady writes the Ready condition, and the deployed revision if one is given.
func (r *reconciler) setReady(ctx context.Context, cr *ChartRelease, status metav1.ConditionStatus, reason, message string, deployed *release.Release) error {
	next := cr.DeepCopy()
	if deployed != nil {
		next.Status.Revision, next.Status.ChartVersion = deployed.Revision, deployed.Chart.Metadata.Version
	}
	// The message names the revision, so the condition changes whenever the rest does.
	if !meta.SetStatusCondition(&next.Status.Conditions, metav1.Condition{
		Type: "Ready", Status: status, Reason: reason, Message: clip(message, maxConditionMessage), ObservedGeneration: cr.Generation,
	}) {
		return nil
	}
	err := r.kube.Status().Patch(ctx, next, client.MergeFrom(cr))
	*cr = *next
	return client.IgnoreNotFound(err)
}

func (r *reconciler) event(cr *ChartRelease, kind, reason, verb, note string) {
	r.recorder.Eventf(cr, nil, kind, reason, verb, "%s", clip(note, maxEventNote))
}

func clip(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "")
}
