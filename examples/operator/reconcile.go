package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

const finalizer = "fairlead.example.com/uninstall"

type reconciler struct {
	kube     client.Client // acts as the operator, so it never touches a release
	live     client.Reader // has no cache
	recorder events.EventRecorder
	watches  *watches
	charts   *fetch.Memory
}

// Reconcile has no recovery code: Deploy and Uninstall go on from whatever a dead leader left.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cr := &ChartRelease{}
	if err := r.live.Get(ctx, request.NamespacedName, cr); err != nil {
		if apierrors.IsNotFound(err) {
			r.watches.forget(request)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	generation := cr.Generation // which a new spec or a deletion raises
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if cached := new(ChartRelease); r.kube.Get(ctx, request.NamespacedName, cached) != nil || cached.Generation > generation {
			cancel()
		}
	}, 200*time.Millisecond)

	w, err := r.watches.watch(request, "system:serviceaccount:"+cr.Namespace+":"+cr.Spec.ServiceAccountName)
	switch {
	case err != nil:
	case !cr.DeletionTimestamp.IsZero():
		err = r.uninstall(ctx, cr, w)
	case cr.Spec.Suspend:
		return ctrl.Result{}, r.setReady(ctx, cr, "Unknown", "Suspended", "spec.suspend is set", nil)
	default:
		if err = r.deploy(ctx, cr, w); err != nil && controllerutil.ContainsFinalizer(cr, finalizer) {
			r.repair(ctx, cr, w)
		}
	}
	return r.report(ctx, cr, err)
}

// deploy installs, upgrades, repairs drift or does nothing, as is needed.
func (r *reconciler) deploy(ctx context.Context, cr *ChartRelease, w *watched) error {
	maxAge := cr.Spec.interval()
	if ready := meta.FindStatusCondition(cr.Status.Conditions, "Ready"); ready == nil || ready.ObservedGeneration != cr.Generation {
		maxAge = 0
		if err := r.setReady(ctx, cr, "Unknown", "Progressing", "deploying", nil); err != nil {
			return err
		}
	}
	vals, err := values.Parse("spec.values", cr.Spec.Values.Raw)
	if err != nil {
		return err
	}
	fetched, err := r.fetch(ctx, cr, w, maxAge)
	if err != nil {
		return fmt.Errorf("%w: %w", errFetch, err)
	}
	for _, warning := range fetched.Warnings {
		r.event(cr, "Warning", "Warning", warning)
	}
	result, err := w.client.Deploy(ctx, w.key, render.Chart(fetched.Chart, render.ChartOptions{}), action.DeployOptions{
		Values:                vals,
		Apply:                 cr.Spec.applyOptions(),
		Run:                   cr.Spec.runOptions(),
		WaitOnlyIfNewRevision: true,
		MaxFailures:           cr.Spec.MaxFailures,
		RetryToken:            cr.Spec.RetryToken,
		OnEvent:               r.onEvent(ctx, cr),
		Approve: func(plan *action.Plan) error {
			if plan.Operation != action.OpInstall || plan.Revision > 1 {
				return nil // a release that was there first is not ours to uninstall until a Deploy succeeds
			}
			return r.patchFinalizer(ctx, cr, controllerutil.AddFinalizer)
		},
	})
	if err != nil {
		return err
	}
	return errors.Join(r.patchFinalizer(ctx, cr, controllerutil.AddFinalizer), r.reportDeployed(ctx, cr, w, result))
}

// repair keeps the deployed revision free of drift while the spec cannot be deployed.
func (r *reconciler) repair(ctx context.Context, cr *ChartRelease, w *watched) {
	if status, err := w.client.Status(ctx, w.key); err == nil && status.Release.Status == release.Deployed {
		if _, err := w.client.Repair(ctx, w.key, action.RepairOptions{Apply: cr.Spec.applyOptions(), OnEvent: r.onEvent(ctx, cr)}); err != nil {
			r.event(cr, "Warning", "RepairFailed", err.Error())
		}
	}
}

func (r *reconciler) uninstall(ctx context.Context, cr *ChartRelease, w *watched) error {
	if cr.Spec.Suspend || !controllerutil.ContainsFinalizer(cr, finalizer) { // the release stays
		return client.IgnoreNotFound(r.patchFinalizer(ctx, cr, controllerutil.RemoveFinalizer))
	}
	_, err := w.client.Uninstall(ctx, w.key, action.UninstallOptions{Run: cr.Spec.runOptions().For(action.OpUninstall), OnEvent: r.onEvent(ctx, cr)})
	if err != nil && !errors.Is(err, action.ErrNotFound) {
		// The tenant's permissions and the records go with the namespace, so no retry would do better.
		if namespace := new(corev1.Namespace); r.live.Get(ctx, client.ObjectKey{Name: cr.Namespace}, namespace) != nil || namespace.DeletionTimestamp.IsZero() {
			return err
		}
		ctrl.LoggerFrom(ctx).Error(err, "Leaving the release to the deletion of its namespace")
	}
	return client.IgnoreNotFound(r.patchFinalizer(ctx, cr, controllerutil.RemoveFinalizer))
}

func (r *reconciler) patchFinalizer(ctx context.Context, cr *ChartRelease, change func(client.Object, string) bool) error {
	if patch := client.MergeFromWithOptions(cr.DeepCopy(), client.MergeFromWithOptimisticLock{}); change(cr, finalizer) {
		return r.kube.Patch(ctx, cr, patch)
	}
	return nil
}
