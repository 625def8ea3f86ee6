package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

const finalizer = "fairlead.example.com/uninstall"

type reconciler struct {
	kube     client.Client // acts as the operator, so it never touches a release
	recorder events.EventRecorder
	tenants  *tenants
	charts   *fetch.Client
	metrics  *metrics
}

// Reconcile keeps no state and has no recovery code: whatever an earlier
// attempt or a dead leader left behind, Deploy and Uninstall go on from there.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cr := &ChartRelease{}
	if err := r.kube.Get(ctx, request.NamespacedName, cr); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !cr.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.reportFailure(ctx, cr, "Uninstall", r.uninstall(ctx, cr))
	}
	if ready := meta.FindStatusCondition(cr.Status.Conditions, "Ready"); ready == nil || ready.ObservedGeneration != cr.Generation {
		if err := r.setReady(ctx, cr, metav1.ConditionUnknown, "Progressing", "deploying", nil); err != nil {
			return ctrl.Result{}, err
		}
	}
	result, err := r.deploy(ctx, cr)
	if err != nil {
		return ctrl.Result{}, r.reportFailure(ctx, cr, "Deploy", err)
	}
	interval := time.Duration(cr.Spec.IntervalSeconds) * time.Second
	return ctrl.Result{RequeueAfter: wait.Jitter(interval, 0.1)}, r.reportSuccess(ctx, cr, result)
}

// deploy installs, upgrades, repairs drift or does nothing, as is needed.
func (r *reconciler) deploy(ctx context.Context, cr *ChartRelease) (*action.Result, error) {
	tenant, err := r.tenants.get(cr)
	if err != nil {
		return nil, err
	}
	vals, err := values.Parse("spec.values", cr.Spec.Values.Raw)
	if err != nil {
		return nil, err
	}
	fetched, err := tenant.fetch(ctx, r.charts, cr)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errFetch, err)
	}
	if !controllerutil.ContainsFinalizer(cr, finalizer) {
		// Uninstall starts by reading the history. Where that cannot be done
		// nothing gets installed, and a finalizer would only block deletion.
		if _, err := tenant.releases.History(ctx, keyOf(cr)); err != nil && !errors.Is(err, action.ErrNotFound) {
			return nil, err
		}
		if err := r.patchFinalizer(ctx, cr, controllerutil.AddFinalizer); err != nil {
			return nil, err
		}
	}
	return tenant.releases.Deploy(ctx, keyOf(cr), render.Chart(fetched.Chart, render.ChartOptions{}), action.DeployOptions{
		Values:  vals,
		Apply:   action.ApplyOptions{OnConflict: apply.ForceAll},
		Run:     runOptions(cr),
		OnEvent: r.onEvent(cr),
	})
}

func (r *reconciler) uninstall(ctx context.Context, cr *ChartRelease) error {
	if !controllerutil.ContainsFinalizer(cr, finalizer) {
		return nil
	}
	tenant, err := r.tenants.get(cr)
	if err != nil {
		return err
	}
	result, err := tenant.releases.Uninstall(ctx, keyOf(cr), action.UninstallOptions{Run: runOptions(cr), OnEvent: r.onEvent(cr)})
	switch {
	case err == nil:
		for _, left := range result.Left {
			r.event(cr, corev1.EventTypeNormal, "Left", "Uninstall", fmt.Sprintf("%s: %s", left.Object, left.Reason))
		}
		r.event(cr, corev1.EventTypeNormal, "Uninstalled", "Uninstall", "the release is gone")
	case errors.Is(err, action.ErrNotFound):
	case r.terminating(ctx, cr.Namespace):
		// The tenant's rights and the records go with the namespace, so no retry would do better.
		ctrl.LoggerFrom(ctx).Error(err, "Leaving the release to the deletion of its namespace")
	default:
		return err
	}
	return client.IgnoreNotFound(r.patchFinalizer(ctx, cr, controllerutil.RemoveFinalizer))
}

func (r *reconciler) terminating(ctx context.Context, name string) bool {
	var namespace corev1.Namespace
	return r.kube.Get(ctx, client.ObjectKey{Name: name}, &namespace) == nil && !namespace.DeletionTimestamp.IsZero()
}

func (r *reconciler) patchFinalizer(ctx context.Context, cr *ChartRelease, change func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(cr.DeepCopy(), client.MergeFromWithOptimisticLock{})
	change(cr, finalizer)
	return r.kube.Patch(ctx, cr, patch)
}

func keyOf(cr *ChartRelease) release.Key {
	return release.Key{Namespace: cr.Namespace, Name: cr.Name}
}

func runOptions(cr *ChartRelease) action.RunOptions {
	return action.RunOptions{Wait: action.WaitReady, Timeout: time.Duration(cr.Spec.TimeoutSeconds) * time.Second}
}
