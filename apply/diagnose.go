package apply

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// Problem is the kind of thing that keeps an object from being ready or gone.
type Problem string

// The problems that a diagnosis tells apart.
const (
	ProblemPodSecurity      Problem = "PodSecurity"      // Pod Security admission refuses the pods
	ProblemQuota            Problem = "Quota"            // a ResourceQuota refuses the pods or claims
	ProblemPodsRefused      Problem = "PodsRefused"      // something else does: a webhook, a missing ServiceAccount
	ProblemUnschedulable    Problem = "Unschedulable"    // no node takes the pod
	ProblemImagePull        Problem = "ImagePull"        // an image cannot be pulled
	ProblemCrash            Problem = "Crash"            // a container has failed, or keeps failing
	ProblemMissingSecret    Problem = "MissingSecret"    // a Secret, or a key of one, does not exist
	ProblemMissingConfigMap Problem = "MissingConfigMap" // a ConfigMap, or a key of one, does not exist
	ProblemUnboundClaim     Problem = "UnboundClaim"     // a volume claim is missing or has no volume
	ProblemProbe            Problem = "Probe"            // a readiness, liveness or startup probe fails
	ProblemFinalizer        Problem = "Finalizer"        // a finalizer holds up deletion
	ProblemOther            Problem = "Other"            // anything else that the cluster reports
)

// Diagnosis is one cause of an object not being ready, or not being gone.
type Diagnosis struct {
	Problem Problem `json:"problem"`
	// Object is where the problem shows: a pod, a claim, or the object itself.
	Object    Ref    `json:"object"`
	Container string `json:"container,omitempty"`
	// Others counts further pods of the workload with the same problem.
	Others int `json:"others,omitempty"`
	// Message is one line that names what is wrong, with the cluster's words.
	Message string `json:"message"`
	// Log holds the last lines that a failed container wrote.
	Log []string `json:"log,omitempty"`
}

// String returns the cause as one line, without the log.
func (d Diagnosis) String() string {
	switch {
	case !isCorePod(d.Object):
		return d.Message
	case d.Others > 0:
		return fmt.Sprintf("pod %s and %d more: %s", d.Object.Name, d.Others, d.Message)
	default:
		return fmt.Sprintf("pod %s: %s", d.Object.Name, d.Message)
	}
}

const (
	maxCausesPerObject = 3
	maxLogsPerRound    = 8
	diagnosisLogLines  = 10
	// Up to this many workloads of a namespace have their pods listed by label.
	maxSelectedWorkloads = 3
)

// diagnoser finds causes. A round costs at most five lists for a namespace,
// however many workloads it holds, and a few logs. Rounds must not overlap.
type diagnoser struct {
	client *Client
	clean  *logCleaner
	logs   map[crashedRun][]string // a run that has ended writes no more
}

// crashedRun names one ended run of a container.
type crashedRun struct {
	pod       Ref
	uid       types.UID
	container string
	restarts  int
	previous  bool
}

// finding is a diagnosis whose log is still to be fetched.
type finding struct {
	Diagnosis
	run *crashedRun
}

func newDiagnoser(c *Client, clean *logCleaner) *diagnoser {
	return &diagnoser{client: c, clean: clean, logs: map[crashedRun][]string{}}
}

// diagnose returns the causes for each live object, by index. What cannot be
// read is left out.
func (d *diagnoser) diagnose(ctx context.Context, subjects []*unstructured.Unstructured) [][]Diagnosis {
	byNamespace := map[string][]int{}
	var namespaces []string
	for i, u := range subjects {
		namespace := u.GetNamespace()
		if byNamespace[namespace] == nil {
			namespaces = append(namespaces, namespace)
		}
		byNamespace[namespace] = append(byNamespace[namespace], i)
	}
	findings := make([][]finding, len(subjects))
	_ = parallel.Each(ctx, len(namespaces), 4, func(n int) error {
		indexes := byNamespace[namespaces[n]]
		in := newInspection(ctx, d.client, namespaces[n], len(indexes) <= maxSelectedWorkloads)
		for _, i := range indexes {
			findings[i] = foldFindings(in.examine(ctx, subjects[i]))
		}
		return nil
	})
	d.fetchLogs(ctx, slices.Concat(findings...))
	causes := make([][]Diagnosis, len(subjects))
	for i := range findings {
		for _, f := range findings[i] {
			f.Message = d.clean.line(f.Message)
			if f.run != nil {
				f.Log = slices.Clone(d.logs[*f.run])
			}
			causes[i] = append(causes[i], f.Diagnosis)
		}
	}
	return causes
}

func (d *diagnoser) fetchLogs(ctx context.Context, findings []finding) {
	var runs []crashedRun
	for _, f := range findings {
		if f.run != nil && d.logs[*f.run] == nil && len(runs) < maxLogsPerRound {
			runs = append(runs, *f.run)
		}
	}
	// Logs come from nodes, and a node in trouble may never answer.
	ctx, cancel := context.WithTimeout(ctx, finalDiagnosisTime)
	defer cancel()
	logs := make([][]string, len(runs))
	_ = parallel.Each(ctx, len(runs), len(runs), func(i int) error {
		if text, err := d.client.containerLog(ctx, runs[i].pod, runs[i].container, diagnosisLogLines, runs[i].previous); err == nil {
			logs[i] = d.clean.lines(text)
		}
		return nil
	})
	for i, run := range runs {
		d.logs[run] = logs[i]
	}
}

// foldFindings keeps one finding for each problem and container, and counts
// the pods that share it.
func foldFindings(findings []finding) []finding {
	var kept []finding
	for _, f := range findings {
		i := slices.IndexFunc(kept, func(k finding) bool { return k.Problem == f.Problem && k.Container == f.Container })
		switch {
		case i >= 0 && isCorePod(f.Object) && f.Object != kept[i].Object:
			kept[i].Others++
		case i < 0 && len(kept) < maxCausesPerObject:
			kept = append(kept, f)
		}
	}
	return kept
}
