package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// examinePod returns what keeps a pod from being ready, or what made it fail.
func (in *inspection) examinePod(pod *podFacts) []finding {
	if pod.Status.Phase == "Succeeded" || pod.Status.Phase != "Failed" && pod.condition("Ready").Status == "True" {
		return nil
	}
	ref := Ref{Kind: "Pod", Namespace: in.namespace, Name: pod.Metadata.Name}
	if pod.Spec.NodeName == "" && pod.Status.Phase == "Pending" {
		return in.examineUnscheduled(ref, pod)
	}
	var found []finding
	if pod.Status.Phase == "Failed" && pod.Status.Reason != "" {
		found = append(found, newFinding(Other, ref, "", pod.Status.Reason+": "+pod.Status.Message))
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		found = append(found, in.examineContainer(ref, pod, c)...)
	}
	if len(found) > 0 {
		return found
	}
	// Once the pod runs, warnings about volumes and its sandbox are history.
	if pod.Status.Phase != "Pending" {
		return nil
	}
	var other []finding
	for _, e := range in.warnings()[pod.Metadata.UID] {
		if problem := missingConfig(e.Message); e.Reason == "FailedMount" && problem != Other {
			return []finding{newFinding(problem, ref, "", e.Message)}
		}
		if other == nil && e.Reason != "FailedScheduling" {
			other = []finding{newFinding(Other, ref, "", e.Reason+": "+e.Message)}
		}
	}
	return other
}

func (in *inspection) examineUnscheduled(ref Ref, pod *podFacts) []finding {
	scheduled := pod.condition("PodScheduled")
	// A claim that waits for its first consumer is unbound as an effect of the
	// pod having no node, so claims are blamed only if the scheduler does so.
	var found []finding
	if text := strings.ToLower(scheduled.Message); text == "" || strings.Contains(text, "persistentvolumeclaim") || strings.Contains(text, "volumebinding") {
		found = in.examineClaims(pod)
	}
	switch {
	case len(found) > 0:
		return found
	case scheduled.Status == "False":
		return []finding{newFinding(Unschedulable, ref, "", "cannot be scheduled: "+cmp.Or(scheduled.Message, scheduled.Reason))}
	default:
		return []finding{newFinding(Other, ref, "", "it has not been scheduled to a node yet")}
	}
}

func (in *inspection) examineClaims(pod *podFacts) []finding {
	var found []finding
	for _, volume := range pod.Spec.Volumes {
		name := pod.Metadata.Name + "-" + volume.Name
		if volume.PersistentVolumeClaim != nil {
			name = volume.PersistentVolumeClaim.ClaimName
		} else if volume.Ephemeral == nil {
			continue
		}
		claims, ok := in.claims()
		if claim := claims[name]; ok && claim == nil {
			ref := Ref{Kind: "PersistentVolumeClaim", Namespace: in.namespace, Name: name}
			found = append(found, newFinding(UnboundClaim, ref, "", "volume claim "+name+" does not exist"))
		} else if ok && claim.Status.Phase != "Bound" {
			found = append(found, in.unboundClaim(name, claim.Metadata.UID))
		}
	}
	return found
}

func (in *inspection) examineContainer(ref Ref, pod *podFacts, c containerFacts) []finding {
	if c.Ready {
		return nil
	}
	// event returns the newest warning about this container with the reason and prefix.
	event := func(reason, prefix string) string {
		for _, e := range in.warnings()[pod.Metadata.UID] {
			path := e.InvolvedObject.FieldPath
			if e.Reason == reason && strings.HasPrefix(e.Message, prefix) && (path == "" || strings.HasSuffix(path, "{"+c.Name+"}")) {
				return e.Message
			}
		}
		return ""
	}
	if waiting := c.State.Waiting; waiting != nil {
		detail := cmp.Or(waiting.Message, waiting.Reason)
		switch waiting.Reason {
		case "", "ContainerCreating", "PodInitializing":
			return nil
		case "CrashLoopBackOff":
		case "ImagePullBackOff", "ErrImagePull", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed":
			// While backing off, only the event of the last try holds the registry's answer.
			if waiting.Reason == "ImagePullBackOff" {
				detail = cmp.Or(event("Failed", "Failed to pull image"), detail)
			}
			f := newFinding(ImagePull, ref, c.Name, fmt.Sprintf("container %s cannot pull image %s: %s", c.Name, c.Image, detail))
			f.Lasting = true
			return []finding{f}
		default:
			return []finding{newFinding(missingConfig(detail), ref, c.Name, fmt.Sprintf("container %s cannot start: %s", c.Name, detail))}
		}
	}
	var found []finding
	if crash, ok := crashFinding(ref, pod, c); ok {
		found = append(found, crash)
	}
	if c.State.Terminated == nil {
		if message := event("Unhealthy", ""); message != "" {
			found = append(found, newFinding(Probe, ref, c.Name, fmt.Sprintf("container %s: %s", c.Name, message)))
		}
	}
	return found
}

func crashFinding(ref Ref, pod *podFacts, c containerFacts) (finding, bool) {
	exit := cmp.Or(c.State.Terminated, c.LastState.Terminated)
	looping := c.State.Waiting != nil
	if !looping && (exit == nil || exit.ExitCode == 0 && c.RestartCount == 0) {
		return finding{}, false
	}
	message := "container " + c.Name + " failed"
	if looping || c.RestartCount > 0 {
		message = fmt.Sprintf("container %s is in a crash loop (restarts: %d)", c.Name, c.RestartCount)
	}
	if exit != nil {
		message += fmt.Sprintf(" with exit code %d", exit.ExitCode)
		if exit.Reason != "" && exit.Reason != "Error" {
			message += " (" + exit.Reason + ")"
		}
		if exit.Message != "" {
			message += ": " + exit.Message
		}
	}
	f := newFinding(Crash, ref, c.Name, message)
	f.Lasting = looping
	f.run = &crashedRun{pod: ref, uid: pod.Metadata.UID, container: c.Name, restarts: c.RestartCount, previous: c.State.Terminated == nil}
	return f, true
}

// missingConfig tells from a kubelet's message whether a Secret or ConfigMap,
// or a key of one, is missing.
func missingConfig(message string) string {
	text := strings.ToLower(message)
	if !strings.Contains(text, "not found") && !strings.Contains(text, "couldn't find key") && !strings.Contains(text, "non-existent") {
		return Other
	}
	for _, phrase := range []string{`secret "`, " in secret ", "secret key"} {
		if strings.Contains(text, phrase) {
			return MissingSecret
		}
	}
	for _, phrase := range []string{`configmap "`, " in configmap ", "config key"} {
		if strings.Contains(text, phrase) {
			return MissingConfigMap
		}
	}
	return Other
}
