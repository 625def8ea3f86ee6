package apply

import (
	"fmt"

	"github.com/fairlead-sdk/fairlead/apply/internal/diagnose"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// Problem is the kind of thing that keeps an object from being ready or gone.
type Problem string

// The problems that a diagnosis tells apart.
const (
	ProblemPodSecurity      Problem = diagnose.PodSecurity      // Pod Security admission refuses the pods
	ProblemQuota            Problem = diagnose.Quota            // a ResourceQuota refuses the pods or claims
	ProblemPodsRefused      Problem = diagnose.PodsRefused      // something else refuses them: a webhook, a missing ServiceAccount
	ProblemUnschedulable    Problem = diagnose.Unschedulable    // the pod cannot be scheduled
	ProblemImagePull        Problem = diagnose.ImagePull        // an image cannot be pulled
	ProblemCrash            Problem = diagnose.Crash            // a container has failed, or keeps failing
	ProblemMissingSecret    Problem = diagnose.MissingSecret    // a Secret, or a key of one, does not exist
	ProblemMissingConfigMap Problem = diagnose.MissingConfigMap // a ConfigMap, or a key of one, does not exist
	ProblemUnboundClaim     Problem = diagnose.UnboundClaim     // a volume claim is missing or has no volume
	ProblemProbe            Problem = diagnose.Probe            // a readiness, liveness or startup probe fails
	ProblemFinalizer        Problem = diagnose.Finalizer        // a finalizer holds up deletion
	ProblemOther            Problem = diagnose.Other            // anything else that the cluster reports
)

// Diagnosis is one cause of an object not being ready, or not being gone.
type Diagnosis struct {
	Problem Problem `json:"problem"`
	// Object is where the problem shows: a pod, a claim, or the object itself.
	Object    Ref    `json:"object"`
	Container string `json:"container,omitempty"`
	// Others counts further pods of the workload with the same problem.
	Others int `json:"others,omitempty"`
	// Message is one line that names what is wrong, quoting the cluster's message.
	Message string `json:"message"`
	// Log holds the last lines that a failed container wrote.
	Log []string `json:"log,omitempty"`
}

// String returns the cause as one line, without the log.
func (d Diagnosis) String() string {
	switch {
	case d.Object.GroupKind() != kinds.Pod:
		return d.Message
	case d.Others > 0:
		return fmt.Sprintf("pod %s and %d more: %s", d.Object.Name, d.Others, d.Message)
	default:
		return fmt.Sprintf("pod %s: %s", d.Object.Name, d.Message)
	}
}

// diagnoses makes causes fit to be shown.
func diagnoses(causes []diagnose.Cause, clean *logCleaner) (all []Diagnosis) {
	for _, c := range causes {
		all = append(all, Diagnosis{
			Problem: Problem(c.Problem), Object: Ref(c.Object), Container: c.Container, Others: c.Others,
			Message: clean.line(c.Message), Log: clean.lines(c.Log),
		})
	}
	return all
}
