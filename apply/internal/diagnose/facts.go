package diagnose

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// The types of this file hold just the fields that a diagnosis reads, so that
// a namespace full of pods is cheap to decode.

type metaFacts struct {
	Name                string
	UID                 types.UID
	CreationTimestamp   time.Time
	DeletionTimestamp   *time.Time
	Labels, Annotations map[string]string
	OwnerReferences     []struct {
		Kind, Name string
		UID        types.UID
	}
}

type conditionFacts struct{ Type, Status, Reason, Message string }

type podFacts struct {
	Metadata metaFacts
	Spec     struct {
		NodeName string
		Volumes  []struct {
			Name                  string
			PersistentVolumeClaim *struct{ ClaimName string }
			Ephemeral             *struct{}
		}
	}
	Status struct {
		Phase, Reason, Message                   string
		Conditions                               []conditionFacts
		InitContainerStatuses, ContainerStatuses []containerFacts
	}
}

func (p *podFacts) condition(kind string) conditionFacts {
	for _, c := range p.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return conditionFacts{}
}

type containerFacts struct {
	Name, Image      string
	Ready            bool
	RestartCount     int
	State, LastState struct {
		Waiting    *struct{ Reason, Message string }
		Terminated *exitFacts
	}
}

type exitFacts struct {
	ExitCode        int
	Reason, Message string
}

type claimFacts struct {
	Metadata metaFacts
	Status   struct{ Phase string }
}

type eventFacts struct {
	Metadata       struct{ CreationTimestamp time.Time }
	InvolvedObject struct {
		UID       types.UID
		FieldPath string
	}
	Reason, Message          string
	LastTimestamp, EventTime time.Time
	Series                   struct{ LastObservedTime time.Time }
}

func (e *eventFacts) last() time.Time {
	return slices.MaxFunc([]time.Time{e.Metadata.CreationTimestamp, e.LastTimestamp, e.EventTime, e.Series.LastObservedTime}, time.Time.Compare)
}

// listFacts lists a built-in resource. It returns false if that failed, for
// want of permission or otherwise: a diagnosis then makes do without.
func listFacts[T any](ctx context.Context, api *kubeapi.Client, group, resource, namespace string, query url.Values) ([]*T, bool) {
	list, err := kubeapi.List[*T](ctx, api, kubeapi.Request{Path: kubeapi.Path(group, "v1", resource, namespace, ""), Query: query}, json.Unmarshal)
	return list.Items, err == nil
}

// listEvents returns events by the object they are about, newest first.
func listEvents(ctx context.Context, api *kubeapi.Client, namespace, fieldSelector string) map[types.UID][]*eventFacts {
	events, _ := listFacts[eventFacts](ctx, api, "", "events", namespace, url.Values{"fieldSelector": {fieldSelector}})
	slices.Reverse(events) // names end in a time stamp, which breaks ties
	slices.SortStableFunc(events, func(a, b *eventFacts) int { return b.last().Compare(a.last()) })
	byObject := map[types.UID][]*eventFacts{}
	for _, e := range events {
		byObject[e.InvolvedObject.UID] = append(byObject[e.InvolvedObject.UID], e)
	}
	return byObject
}
