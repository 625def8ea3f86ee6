package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-sdk/fairlead/apply/internal/diagnose"
	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// Status is the state of one object, and the causes of that state.
type Status struct {
	Object  Ref         `json:"object"`
	State   State       `json:"state"`
	Message string      `json:"message,omitempty"` // from the object's own status, such as "1 of 3 replicas available"
	Causes  []Diagnosis `json:"causes,omitempty"`  // why it is not ready, as far as can be seen
}

// String returns a sentence, followed by any log lines of the causes.
func (s Status) String() string {
	var b strings.Builder
	b.WriteString(s.Object.String())
	switch s.State {
	case Ready:
		b.WriteString(" is ready")
	case Failed:
		b.WriteString(" failed")
	case Missing:
		b.WriteString(" does not exist")
	default:
		b.WriteString(" is not ready")
	}
	b.WriteString(s.details())
	return b.String()
}

func (s Status) details() string {
	var b strings.Builder
	if s.Message != "" {
		fmt.Fprintf(&b, " (%s)", s.Message)
	}
	separator := ": "
	for _, cause := range s.Causes {
		b.WriteString(separator + cause.String())
		separator = "; "
	}
	for _, cause := range s.Causes {
		if len(cause.Log) > 0 {
			fmt.Fprintf(&b, "\n  last log lines of container %s:\n    %s", cause.Container, strings.Join(cause.Log, "\n    "))
		}
	}
	return b.String()
}

func (s Status) sameAs(other Status) bool {
	return s.State == other.State && s.Message == other.Message &&
		slices.EqualFunc(s.Causes, other.Causes, func(a, b Diagnosis) bool {
			return a.String() == b.String() && slices.Equal(a.Log, b.Log)
		})
}

// NotReadyError reports a wait that ended before every object was ready.
type NotReadyError struct {
	// Objects are those not ready, the failed ones first.
	Objects []Status
	// Err is nil if an object failed permanently. Otherwise it tells why time ran
	// out, and matches context.DeadlineExceeded or context.Canceled.
	Err error
}

func (e *NotReadyError) Error() string {
	lines := make([]string, len(e.Objects))
	for i, s := range e.Objects {
		lines[i] = s.String()
	}
	if e.Err == nil {
		return strings.Join(lines, "\n")
	}
	return waitEnding(e.Err, "not ready", lines)
}

// Unwrap returns Err.
func (e *NotReadyError) Unwrap() error { return e.Err }

// NotDeletedError reports a wait that ended while objects still existed.
type NotDeletedError struct {
	// Objects are those that still exist. Their causes name the finalizers that block
	// deletion.
	Objects []Status
	// Err matches context.DeadlineExceeded or context.Canceled.
	Err error
}

func (e *NotDeletedError) Error() string {
	lines := make([]string, len(e.Objects))
	for i, s := range e.Objects {
		if len(s.Causes) > 0 {
			s.Message = ""
		}
		lines[i] = s.Object.String() + " still exists" + s.details()
	}
	return waitEnding(e.Err, "not deleted", lines)
}

// Unwrap returns Err.
func (e *NotDeletedError) Unwrap() error { return e.Err }

func waitEnding(err error, what string, lines []string) string {
	head := fmt.Sprintf("stopped waiting (%v)", err)
	if errors.Is(err, context.DeadlineExceeded) {
		head = "timed out waiting"
	}
	if len(lines) == 1 {
		return head + ": " + lines[0]
	}
	return fmt.Sprintf("%s, with %d objects %s:\n%s", head, len(lines), what, strings.Join(lines, "\n"))
}

// Status reads the objects once and returns the state of each, by index, with a
// diagnosis of those that are not ready. A failed Job counts as Failed even
// without opts.Jobs. Timeout and the callbacks are not used.
func (c *Client) Status(ctx context.Context, objects []*unstructured.Unstructured, opts WaitOptions) ([]Status, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	if err := checkAwaitable(objects); err != nil {
		return nil, err
	}
	judge, err := c.newJudge(opts)
	if err != nil {
		return nil, err
	}
	live, err := c.Read(ctx, objects, ReadOptions{Selector: sharedSelector(objects)})
	if err != nil {
		return nil, err
	}
	clean, lookup := newLogCleaner(opts.Secrets, objects, live), readiness.NewLookup(c.api)
	statuses := make([]Status, len(objects))
	var subjects []*unstructured.Unstructured
	var indexes []int
	for i, u := range live {
		if u == nil {
			statuses[i] = Status{Object: RefOf(objects[i]), State: Missing}
			if statuses[i].Object.GroupKind() == kinds.Job && nested.Value(objects[i].Object, "spec", "ttlSecondsAfterFinished") != nil {
				statuses[i].Message = "its TTL removes it once it has finished"
			}
			continue
		}
		result := lookup.AllowUnusedClaim(ctx, u, judge.Ready(u, u))
		statuses[i] = Status{Object: RefOf(u), State: State(result.State), Message: clean.line(result.Message)}
		if statuses[i].State != Ready {
			subjects, indexes = append(subjects, u), append(indexes, i)
		}
	}
	for i, causes := range diagnose.New(c.api).Diagnose(ctx, subjects) {
		statuses[indexes[i]].Causes = diagnoses(causes, clean)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return statuses, nil
}

// StatusOf is [Client.Status] for one object that the caller has read, and without
// a diagnosis. Only a claim that is not bound costs a request.
func (c *Client) StatusOf(ctx context.Context, live *unstructured.Unstructured, opts WaitOptions) (Status, error) {
	objects := []*unstructured.Unstructured{live}
	if err := cmp.Or(c.ready(), checkAwaitable(objects)); err != nil {
		return Status{}, err
	}
	judge, err := c.newJudge(opts)
	if err != nil {
		return Status{}, err
	}
	result := readiness.NewLookup(c.api).AllowUnusedClaim(ctx, live, judge.Ready(live, live))
	return Status{Object: RefOf(live), State: State(result.State), Message: newLogCleaner(opts.Secrets, objects, nil).line(result.Message)}, nil
}

// sharedSelector returns a selector of the labels that all objects have, or ""
// if there are none.
func sharedSelector(objects []*unstructured.Unstructured) string {
	if len(objects) == 0 {
		return ""
	}
	shared := objects[0].GetLabels()
	for _, u := range objects[1:] {
		own := u.GetLabels()
		for key, value := range shared {
			if v, ok := own[key]; !ok || v != value {
				delete(shared, key)
			}
		}
	}
	return labels.Set(shared).String()
}

func checkAwaitable(objects []*unstructured.Unstructured) error {
	for i, u := range objects {
		if u == nil || u.GetKind() == "" || u.GetName() == "" {
			return fmt.Errorf("object %d of %d has no kind or no name", i+1, len(objects))
		}
	}
	return nil
}
