package apply

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply/internal/pods"
)

const (
	// logsFromBefore is how far before a wait the logs of unready pods start.
	logsFromBefore = time.Minute
	// finalLogsTime bounds reading the rest of a finished Job's or Pod's logs.
	finalLogsTime = 5 * time.Second
)

// LogLine is one line that a container wrote during a wait.
type LogLine struct {
	// Object is the awaited object that the pod belongs to.
	Object    Ref    `json:"object"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Text      string `json:"text"`
}

// String gives "[pod/container] text".
func (l LogLine) String() string { return "[" + l.Pod + "/" + l.Container + "] " + l.Text }

// startLogs returns nil unless the caller wants logs.
func (w *waiter) startLogs(ctx context.Context) *pods.Follower {
	if w.opts.OnLog == nil || w.until == untilDeleted {
		return nil
	}
	since, workloads := time.Time{}, w.latestStates()
	if w.until == untilReady {
		since = w.client.api.ServerTime().Add(-logsFromBefore)
		_, workloads = w.unready()
	}
	logs := pods.NewFollower(w.client.api, since, workloads)
	w.running.Go(func() { logs.Run(ctx) })
	return logs
}

func (w *waiter) latestStates() (states []*unstructured.Unstructured) {
	for _, o := range w.objects {
		states = append(states, o.latest())
	}
	return states
}

// finishLogs reports what is left of the logs, as a hook's pod may soon be deleted.
func (w *waiter) finishLogs(logs *pods.Follower) {
	logs.Set(w.latestStates())
	logs.Finish()
	for limit := time.After(finalLogsTime); ; {
		select {
		case line, ok := <-logs.Lines:
			if !ok {
				return
			}
			w.reportLine(line)
		case <-limit:
			return
		}
	}
}

func (w *waiter) reportLine(line pods.Line) {
	switch {
	case line.Err == nil:
		w.opts.OnLog(LogLine{Object: RefOf(line.Workload), Pod: line.Pod, Container: line.Container, Text: printableLine(w.clean.hide(line.Text), maxMessageRunes)})
	case !w.logsRefused:
		w.logsRefused = true
		w.warn("logs cannot be shown: " + line.Err.Error())
	}
}
