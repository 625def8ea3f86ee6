package memcluster

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// Outcome is what becomes of a container.
type Outcome int

// The outcomes that a [Script] can choose.
const (
	// Succeed makes a pod ready or, if it is not one that always restarts, makes it complete.
	Succeed Outcome = iota
	// NeverReady leaves a container running, neither ready nor finished.
	NeverReady
	// Crash makes a container exit with code 1. That fails a Job, and a pod that
	// never restarts; any other pod goes into a crash loop.
	Crash
	// FailPull leaves a container waiting for an image that cannot be pulled.
	FailPull
	// Unschedulable leaves the container's pod without a node.
	Unschedulable
)

// Script gives an outcome to the containers that match all of Namespace,
// Workload and Image. Those are patterns as for [path.Match], in which "*" stops
// at a slash; an empty one matches everything.
type Script struct {
	Namespace string
	// Workload is the name of the Deployment, StatefulSet, DaemonSet or Job that
	// the pod belongs to, or of a pod that belongs to none.
	Workload string
	// Image is the image as the pod names it, with its tag.
	Image string

	Outcome Outcome
	// Log is what the container has written, if it gets to run.
	Log string
}

// Script replaces the cluster's scripts; with none, every pod succeeds again.
// For each container, the first script that matches counts. Pods that exist and
// have not finished change at once.
func (c *Cluster) Script(scripts ...Script) error {
	if err := c.check(); err != nil {
		return err
	}
	for i, s := range scripts {
		if s.Outcome < Succeed || s.Outcome > Unschedulable {
			return fmt.Errorf("memcluster: script %d: unknown outcome %d", i, s.Outcome)
		}
		for _, pattern := range []string{s.Namespace, s.Workload, s.Image} {
			if _, err := path.Match(pattern, ""); err != nil {
				return fmt.Errorf("memcluster: script %d: %q: %w", i, pattern, err)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scripts = slices.Clone(scripts)
	for _, k := range sortedKeys(c.objects[pods]) {
		c.reconcile(k)
	}
	c.runControllers()
	return nil
}

// workloadOf returns the pod's controller, passing through a Deployment's ReplicaSet, or else the pod.
func (c *Cluster) workloadOf(pod *object) metav1.OwnerReference {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return metav1.OwnerReference{Kind: "Pod", Name: pod.GetName()}
	}
	if set := c.get(key{replicaSets, pod.GetNamespace(), owner.Name}); owner.Kind == "ReplicaSet" && set != nil {
		owner = cmp.Or(metav1.GetControllerOf(set), owner)
	}
	return *owner
}

func (c *Cluster) scriptFor(pod *object, container tree) Script {
	matches := func(pattern, text string) bool {
		matched, _ := path.Match(pattern, text) // checked by Script
		return matched || pattern == ""
	}
	for _, s := range c.scripts {
		if matches(s.Namespace, pod.GetNamespace()) && matches(s.Workload, c.workloadOf(pod).Name) && matches(s.Image, nested.Text(container, "image")) {
			return s
		}
	}
	return Script{}
}

// runPod stands in for the scheduler and the kubelet.
func (c *Cluster) runPod(k key, pod *object) {
	if phase := nested.Text(pod.Object, "status", "phase"); phase == "Succeeded" || phase == "Failed" {
		return
	}
	spec := nested.Map(pod.Object, "spec")
	logs := map[string]string{}
	for _, container := range containersOf(spec) {
		script := c.scriptFor(pod, container)
		if logs[nested.Text(container, "name")] = script.Log; script.Outcome == Unschedulable && spec["nodeName"] == nil {
			unscheduled := condition("PodScheduled", false, "Unschedulable", "0/1 nodes are available: 1 node(s) did not fit the pod.")
			c.setStatus(k, tree{"phase": "Pending", "conditions": []any{unscheduled}})
			return
		}
	}
	c.logs[pod.GetUID()] = logs
	if spec["nodeName"] == nil {
		bound := pod.DeepCopy()
		nested.Map(bound.Object, "spec")["nodeName"] = "memcluster"
		c.put(k, bound)
	}
	c.setStatus(k, c.podStatus(pod))
}

func (c *Cluster) podStatus(pod *object) tree {
	spec, started := nested.Map(pod.Object, "spec"), nested.Text(pod.Object, "metadata", "creationTimestamp")
	run := containerRun{started: started, final: spec["restartPolicy"] == "Never" || c.workloadOf(pod).Kind == "Job"}
	status := tree{"startTime": started}
	outcomes := map[Outcome]bool{}
	initialized := true
	for _, list := range [][2]string{{"initContainers", "initContainerStatuses"}, {"containers", "containerStatuses"}} {
		var states []any
		for _, container := range nested.Maps(spec, list[0]) {
			isInit := list[0] == "initContainers"
			run.ends = spec["restartPolicy"] != "Always" || isInit && container["restartPolicy"] != "Always"
			state := tree{"name": container["name"], "image": container["image"], "state": tree{"waiting": tree{"reason": "PodInitializing"}}}
			if initialized {
				outcome := c.scriptFor(pod, container).Outcome
				run.describe(state, outcome)
				outcomes[outcome], initialized = true, !isInit || outcome == Succeed
			}
			states = append(states, state)
		}
		status[list[1]] = states
	}
	healthy := len(outcomes) == 1 && outcomes[Succeed]
	switch {
	case outcomes[Crash] && run.final:
		status["phase"] = "Failed"
	case !initialized || outcomes[FailPull]:
		status["phase"] = "Pending"
	case healthy && run.ends:
		status["phase"] = "Succeeded"
	default:
		status["phase"] = "Running"
	}
	ready := healthy && !run.ends
	status["conditions"] = []any{
		condition("PodScheduled", true, "", ""), condition("Initialized", initialized, "", ""),
		condition("ContainersReady", ready, "", ""), condition("Ready", ready, "", ""),
	}
	return status
}

type containerRun struct {
	started string
	ends    bool // success means exiting
	final   bool // a crash is not followed by a restart
}

func (r containerRun) describe(status tree, outcome Outcome) {
	exited := func(code int64, reason string) tree {
		return tree{"terminated": tree{"exitCode": code, "reason": reason, "startedAt": r.started, "finishedAt": r.started}}
	}
	switch {
	case outcome == Succeed && r.ends:
		status["state"] = exited(0, "Completed")
	case outcome == Crash && r.final:
		status["state"] = exited(1, "Error")
	case outcome == Crash:
		status["state"] = tree{"waiting": tree{"reason": "CrashLoopBackOff", "message": "back-off restarting failed container"}}
		status["lastState"], status["restartCount"] = exited(1, "Error"), int64(3)
	case outcome == FailPull:
		status["state"] = tree{"waiting": tree{"reason": "ImagePullBackOff", "message": fmt.Sprintf("Back-off pulling image %q", status["image"])}}
	default:
		status["state"], status["ready"] = tree{"running": tree{"startedAt": r.started}}, outcome == Succeed
	}
}

func (c *Cluster) serveLog(r *request) (reply, error) {
	pod, err := c.existing(r)
	if err != nil {
		return reply{}, err
	}
	name, spec := r.query.Get("container"), nested.Map(pod.Object, "spec")
	if main := nested.Maps(spec, "containers"); name == "" && len(main) == 1 {
		name = nested.Text(main[0], "name")
	}
	named := func(t tree) bool { return t["name"] == name }
	if !slices.ContainsFunc(containersOf(spec), named) {
		return reply{}, apierrors.NewBadRequest(fmt.Sprintf("container %q is not valid for pod %s", name, pod.GetName()))
	}
	states := slices.Concat(nested.Maps(pod.Object, "status", "initContainerStatuses"), nested.Maps(pod.Object, "status", "containerStatuses"))
	if i := slices.IndexFunc(states, named); i >= 0 && nested.Value(states[i], "lastState", "terminated") == nil {
		if r.flag("previous") {
			return reply{}, apierrors.NewBadRequest(fmt.Sprintf("previous terminated container %q in pod %q not found", name, pod.GetName()))
		}
		if nested.Value(states[i], "state", "waiting") != nil {
			return reply{}, apierrors.NewBadRequest(fmt.Sprintf("container %q in pod %q is waiting to start", name, pod.GetName()))
		}
	}
	lines := slices.Collect(strings.Lines(c.logs[pod.GetUID()][name]))
	tail, err := r.number("tailLines")
	if err != nil {
		return reply{}, err
	}
	if r.query.Has("tailLines") {
		lines = lines[max(0, int64(len(lines))-tail):]
	}
	text := strings.Join(lines, "")
	limit, err := r.number("limitBytes")
	if limit > 0 {
		text = text[:min(limit, int64(len(text)))]
	}
	return reply{contentType: "text/plain", stream: io.NopCloser(strings.NewReader(text))}, err
}
