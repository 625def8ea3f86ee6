package pods

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const (
	maxStreams   = 16
	maxLineBytes = 64 << 10
	pollEvery    = time.Second
)

// Line is one line of a container's log, or the refusal to show it.
type Line struct {
	Workload             *unstructured.Unstructured
	Pod, Container, Text string
	Err                  error
}

// Follower streams the logs of some workloads' pods: of those that run to an end
// always, and of the others while they are not ready.
type Follower struct {
	// Lines is closed when Run returns.
	Lines chan Line

	api       *kubeapi.Client
	since     time.Time
	workloads atomic.Pointer[[]*unstructured.Unstructured]
	finish    chan struct{}
	streams   map[containerRun]*stream
	running   sync.WaitGroup
	slots     chan struct{}
}

type containerRun struct {
	pod       types.UID
	container string
	restarts  int64
}

// stream is the log of one run of a container. Its goroutine owns sent.
type stream struct {
	stop context.CancelFunc
	busy atomic.Bool // being read, or read to its end
	sent int
}

// NewFollower returns a Follower that leaves out what was logged before since,
// unless that is zero.
func NewFollower(api *kubeapi.Client, since time.Time, workloads []*unstructured.Unstructured) *Follower {
	f := &Follower{
		Lines: make(chan Line, 256), api: api, since: since, finish: make(chan struct{}),
		streams: map[containerRun]*stream{}, slots: make(chan struct{}, maxStreams),
	}
	f.Set(workloads)
	return f
}

// Set replaces the workloads whose pods are followed.
func (f *Follower) Set(workloads []*unstructured.Unstructured) { f.workloads.Store(&workloads) }

// Finish makes Run look for pods once more, and return when their logs have ended.
func (f *Follower) Finish() { close(f.finish) }

// Run follows logs until ctx ends or Finish takes effect.
func (f *Follower) Run(ctx context.Context) {
	defer close(f.Lines)
	defer f.running.Wait()
	for {
		start := time.Now()
		f.update(ctx)
		select {
		case <-time.After(max(pollEvery, 10*time.Since(start))):
		case <-f.finish:
			f.update(ctx)
			f.running.Wait()
			f.update(ctx) // for streams that broke
			return
		case <-ctx.Done():
			return
		}
	}
}

// update starts the streams that are missing, and stops those no longer wanted.
func (f *Follower) update(ctx context.Context) {
	workloads := *f.workloads.Load()
	found, err := OfEach(ctx, f.api, workloads)
	if err != nil {
		f.reportRefusal(ctx, err)
		return
	}
	wanted := map[containerRun]bool{}
	for i, pods := range found {
		for _, pod := range pods {
			ends := nested.Text(pod.Object, "spec", "restartPolicy") != "Always"
			if !ends && readiness.ConditionOf(pod, "Ready").Status == "True" {
				continue
			}
			for _, run := range startedRuns(pod) {
				wanted[run] = true
				f.start(ctx, run, ends, Line{Workload: workloads[i], Pod: pod.GetName(), Container: run.container})
			}
		}
	}
	for run, s := range f.streams {
		if !wanted[run] && s.stop != nil {
			s.stop()
		}
	}
}

func startedRuns(pod *unstructured.Unstructured) (runs []containerRun) {
	for _, c := range slices.Concat(nested.Maps(pod.Object, "status", "initContainerStatuses"), nested.Maps(pod.Object, "status", "containerStatuses")) {
		if nested.Map(c, "state", "waiting") == nil || nested.Map(c, "lastState", "terminated") != nil {
			restarts, _ := c["restartCount"].(int64)
			runs = append(runs, containerRun{pod.GetUID(), nested.Text(c, "name"), restarts})
		}
	}
	return runs
}

func (f *Follower) start(ctx context.Context, run containerRun, ends bool, line Line) {
	if f.streams[run] == nil {
		f.streams[run] = &stream{}
	}
	s := f.streams[run]
	if s.busy.Swap(true) {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	if !ends {
		s.stop = stop
	}
	f.running.Go(func() {
		defer stop()
		err := f.copyLines(ctx, s, line)
		f.reportRefusal(ctx, err)
		s.busy.Store(err == nil || apierrors.IsForbidden(err))
	})
}

// copyLines sends a log's lines, less those sent before a stream broke.
func (f *Follower) copyLines(ctx context.Context, s *stream, line Line) error {
	select {
	case f.slots <- struct{}{}:
		defer func() { <-f.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	query := url.Values{"container": {line.Container}, "follow": {"true"}}
	if !f.since.IsZero() {
		query.Set("sinceTime", f.since.UTC().Format(time.RFC3339))
	}
	body, err := openLog(ctx, f.api, line.Workload.GetNamespace(), line.Pod, query)
	if err != nil {
		return err
	}
	defer body.Close()
	reader := bufio.NewReaderSize(body, maxLineBytes)
	for read := 0; ; read++ {
		text, more, err := reader.ReadLine()
		line.Text = string(text)
		for more && err == nil { // the rest of a very long line is dropped
			_, more, err = reader.ReadLine()
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if read == s.sent {
			if !f.send(ctx, line) {
				return ctx.Err()
			}
			s.sent++
		}
	}
}

func (f *Follower) reportRefusal(ctx context.Context, err error) {
	if apierrors.IsForbidden(err) {
		f.send(ctx, Line{Err: err})
	}
}

func (f *Follower) send(ctx context.Context, line Line) bool {
	select {
	case f.Lines <- line:
		return true
	case <-ctx.Done():
		return false
	}
}
