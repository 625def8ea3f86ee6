package testkubelet

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// syncPod takes a pod one step on. It reports whether the pod can be left
// until it changes.
func (k *kubelet) syncPod(ctx context.Context, pod *corev1.Pod) (settled bool) {
	path := kubeapi.Path("", "v1", "pods", pod.Namespace, pod.Name)
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if pod.DeletionTimestamp != nil {
		if !ended {
			status := *pod.Status.DeepCopy()
			status.Phase, status.Conditions = corev1.PodFailed, nil
			k.setStatus(ctx, pod, status, nil)
		}
		k.write(ctx, http.MethodDelete, path, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		return true
	}
	if ended {
		return true
	}
	outcome := Outcome(pod.Annotations[OutcomeAnnotation])
	if k.opts.Outcome != nil {
		outcome = k.opts.Outcome(pod)
	}
	if outcome == Ignore {
		return false
	}
	if pod.Spec.NodeName == "" {
		if obstacle := k.obstacle(ctx, pod, outcome); obstacle != "" {
			status := *pod.Status.DeepCopy()
			status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
				Reason: corev1.PodReasonUnschedulable, Message: "0/1 nodes are available: " + obstacle + "."}}
			return k.setStatus(ctx, pod, status, nil)
		}
		k.write(ctx, http.MethodPost, path+"/binding", corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Kind: "Node", Name: NodeName}})
		return true
	}
	s := k.script(ctx, pod, outcome)
	return k.setStatus(ctx, pod, s.status(pod), s.warning) || s.ready
}

// obstacle returns why the pod can have no node, or "".
func (k *kubelet) obstacle(ctx context.Context, pod *corev1.Pod, outcome Outcome) string {
	if outcome == Unschedulable {
		return "1 Insufficient cpu"
	}
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			claim, err := get[corev1.PersistentVolumeClaim](ctx, k.api, "persistentvolumeclaims", pod.Namespace, source.ClaimName)
			if err != nil {
				return fmt.Sprintf("persistentvolumeclaim %q not found", source.ClaimName)
			}
			if claim.Status.Phase != corev1.ClaimBound {
				return "pod has unbound immediate PersistentVolumeClaims"
			}
		}
	}
	return ""
}

// setStatus writes the status if it is new, after the warning that goes with
// it, and reports whether it tried.
func (k *kubelet) setStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus, warning *corev1.Event) bool {
	if equality.Semantic.DeepEqual(pod.Status, status) {
		return false
	}
	if warning != nil {
		warning.GenerateName, warning.Type, warning.LastTimestamp = pod.Name+".", corev1.EventTypeWarning, metav1.Now()
		warning.InvolvedObject = corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		k.write(ctx, http.MethodPost, kubeapi.Path("", "v1", "events", pod.Namespace, ""), warning)
	}
	updated := *pod
	updated.Status = status
	k.write(ctx, http.MethodPut, kubeapi.Path("", "v1", "pods", pod.Namespace, pod.Name)+"/status", updated)
	return true
}

// script is the state that all of a pod's containers are to be in.
type script struct {
	phase       corev1.PodPhase
	ready       bool
	state, last corev1.ContainerState
	restarts    int32
	warning     *corev1.Event
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func exited(code int32, reason string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason}}
}

func (k *kubelet) script(ctx context.Context, pod *corev1.Pod, outcome Outcome) script {
	if k.opts.CheckReferences && pod.Status.Phase == corev1.PodPending {
		if s, missing := k.missingReference(ctx, pod); missing {
			return s
		}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}}
	image := pod.Spec.Containers[0].Image
	switch {
	case outcome == FailPull:
		return script{phase: corev1.PodPending, state: waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", image)),
			warning: &corev1.Event{Reason: "Failed", Message: fmt.Sprintf("Failed to pull image %q: manifest unknown", image)}}
	case outcome == FailProbe:
		return script{phase: corev1.PodRunning, state: running,
			warning: &corev1.Event{Reason: "Unhealthy", Message: "Readiness probe failed: HTTP probe failed with statuscode: 503"}}
	case outcome == Crash && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return script{phase: corev1.PodFailed, state: exited(1, "Error")}
	case outcome == Crash:
		// Seven restarts take a Job past its default backoff limit.
		return script{phase: corev1.PodRunning, state: waiting("CrashLoopBackOff", "back-off restarting failed container"), last: exited(1, "Error"), restarts: 7}
	case outcome != Work:
		return script{phase: corev1.PodRunning, state: running}
	case pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return script{phase: corev1.PodSucceeded, state: exited(0, "Completed")}
	default:
		return script{phase: corev1.PodRunning, ready: true, state: running}
	}
}

func (s script) status(pod *corev1.Pod) corev1.PodStatus {
	ready := corev1.ConditionFalse
	if s.ready {
		ready = corev1.ConditionTrue
	}
	status := corev1.PodStatus{Phase: s.phase, QOSClass: pod.Status.QOSClass, StartTime: &pod.CreationTimestamp}
	// Dating the conditions a day back lets minReadySeconds pass at once.
	since := metav1.NewTime(pod.CreationTimestamp.AddDate(0, 0, -1))
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: since},
		{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: since},
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: since},
	}
	for _, c := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true, State: exited(0, "Completed")})
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: s.ready, State: s.state, LastTerminationState: s.last, RestartCount: s.restarts})
	}
	return status
}

// missingReference finds a Secret or ConfigMap that the pod needs and that does
// not exist, and tells of it the way a kubelet does.
func (k *kubelet) missingReference(ctx context.Context, pod *corev1.Pod) (script, bool) {
	var message string
	lacks := func(kind, name string, optional *bool) bool {
		if optional != nil && *optional {
			return false
		}
		_, err := get[metav1.PartialObjectMetadata](ctx, k.api, kind+"s", pod.Namespace, name)
		message = fmt.Sprintf("%s %q not found", kind, name)
		return apierrors.IsNotFound(err)
	}
	for _, v := range pod.Spec.Volumes {
		if v.Secret != nil && lacks("secret", v.Secret.SecretName, v.Secret.Optional) || v.ConfigMap != nil && lacks("configmap", v.ConfigMap.Name, v.ConfigMap.Optional) {
			return script{phase: corev1.PodPending, state: waiting("ContainerCreating", ""),
				warning: &corev1.Event{Reason: "FailedMount", Message: fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", v.Name, message)}}, true
		}
	}
	lacksSource := func(from corev1.EnvFromSource) bool {
		secret, config := from.SecretRef, from.ConfigMapRef
		return secret != nil && lacks("secret", secret.Name, secret.Optional) || config != nil && lacks("configmap", config.Name, config.Optional)
	}
	lacksValue := func(env corev1.EnvVar) bool {
		if env.ValueFrom == nil {
			return false
		}
		secret, config := env.ValueFrom.SecretKeyRef, env.ValueFrom.ConfigMapKeyRef
		return secret != nil && lacks("secret", secret.Name, secret.Optional) || config != nil && lacks("configmap", config.Name, config.Optional)
	}
	for _, c := range pod.Spec.Containers {
		if slices.ContainsFunc(c.EnvFrom, lacksSource) || slices.ContainsFunc(c.Env, lacksValue) {
			return script{phase: corev1.PodPending, state: waiting("CreateContainerConfigError", message)}, true
		}
	}
	return script{}, false
}
