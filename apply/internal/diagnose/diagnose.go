// Package diagnose finds out why objects are not ready, or not gone.
package diagnose

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/apply/internal/pods"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// The problems, which package apply documents.
const (
	PodSecurity      = "PodSecurity"
	Quota            = "Quota"
	PodsRefused      = "PodsRefused"
	Unschedulable    = "Unschedulable"
	ImagePull        = "ImagePull"
	Crash            = "Crash"
	MissingSecret    = "MissingSecret"
	MissingConfigMap = "MissingConfigMap"
	UnboundClaim     = "UnboundClaim"
	Probe            = "Probe"
	Finalizer        = "Finalizer"
	Other            = "Other"
)

const (
	maxCausesPerObject = 3
	maxLogsPerRound    = 8
	// LogLines is the number of last lines that a cause has of a failed container.
	LogLines = 10
	// logTimeout bounds reading logs, as a node in trouble may never answer.
	logTimeout = 5 * time.Second
)

// Ref identifies an object, as apply.Ref does.
type Ref struct{ Group, Kind, Namespace, Name string }

func refOf(u *unstructured.Unstructured) Ref {
	return Ref{Group: u.GroupVersionKind().Group, Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()}
}

func (r Ref) isPod() bool { return r.Group == "" && r.Kind == "Pod" }

// Cause is one reason for an object's state. Its texts are the cluster's own,
// and may hold secrets.
type Cause struct {
	Problem      string
	Object       Ref // where the problem shows
	Container    string
	Others       int // further pods with the same problem
	Message, Log string
	// Lasting marks a crash loop or a failed pull of the latest revision.
	Lasting bool
}

// Diagnoser finds causes. A round costs at most five lists for a namespace,
// however many workloads it holds, and a few logs. Rounds must not overlap.
type Diagnoser struct {
	api  *kubeapi.Client
	logs map[crashedRun]string // a run that has ended writes no more
}

// crashedRun names one ended run of a container.
type crashedRun struct {
	pod       Ref
	uid       types.UID
	container string
	restarts  int
	previous  bool
}

// finding is a cause whose log is still to be fetched.
type finding struct {
	Cause
	run *crashedRun
}

// New returns a Diagnoser for one wait.
func New(api *kubeapi.Client) *Diagnoser { return &Diagnoser{api: api, logs: map[crashedRun]string{}} }

// Diagnose returns the causes for each live object, by index. What cannot be
// read is left out.
func (d *Diagnoser) Diagnose(ctx context.Context, subjects []*unstructured.Unstructured) [][]Cause {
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
		in := newInspection(ctx, d.api, namespaces[n], len(indexes) <= pods.MaxSelected)
		for _, i := range indexes {
			findings[i] = foldFindings(in.examine(ctx, subjects[i]))
		}
		return nil
	})
	d.fetchLogs(ctx, slices.Concat(findings...))
	causes := make([][]Cause, len(subjects))
	for i := range findings {
		for _, f := range findings[i] {
			if f.run != nil {
				f.Log = d.logs[*f.run]
			}
			causes[i] = append(causes[i], f.Cause)
		}
	}
	return causes
}

func (d *Diagnoser) fetchLogs(ctx context.Context, findings []finding) {
	var runs []crashedRun
	for _, f := range findings {
		if f.run != nil && d.logs[*f.run] == "" && len(runs) < maxLogsPerRound {
			runs = append(runs, *f.run)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	logs := make([]string, len(runs))
	_ = parallel.Each(ctx, len(runs), len(runs), func(i int) error {
		logs[i], _ = pods.Log(ctx, d.api, runs[i].pod.Namespace, runs[i].pod.Name, runs[i].container, LogLines, runs[i].previous)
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
		case i >= 0 && f.Object.isPod() && f.Object != kept[i].Object:
			kept[i].Others++
			kept[i].Lasting = kept[i].Lasting || f.Lasting
		case i < 0 && len(kept) < maxCausesPerObject:
			kept = append(kept, f)
		}
	}
	return kept
}
