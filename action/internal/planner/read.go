package planner

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// read sets each object's Live or, if the server refuses the read, Unreadable.
func (sc *scope) read(ctx context.Context, objects []*plan.Object) error {
	type batchKey struct {
		kind            schema.GroupVersionKind
		namespace, name string
	}
	var batches [][]*plan.Object
	index := map[batchKey]int{}
	for _, o := range objects {
		if o.Live, o.Unreadable = nil, nil; o.Resource.Name == "" {
			if !kindIsGone(o) {
				o.Unreadable = o.Unserved
			}
			continue
		}
		key := batchKey{kind: o.Desired.GroupVersionKind(), namespace: o.Ref.Namespace}
		if o.Role != plan.Wanted && o.Role != plan.Dropped {
			key.name = o.Ref.Name // no label selects it, and a list of CRDs is huge
		}
		if _, known := index[key]; !known {
			index[key], batches = len(batches), append(batches, nil)
		}
		batches[index[key]] = append(batches[index[key]], o)
	}
	return parallel.EachUntilError(ctx, len(batches), sc.workers, func(i int) error { return sc.readBatch(ctx, batches[i]) })
}

func (sc *scope) readBatch(ctx context.Context, batch []*plan.Object) error {
	desired := make([]*unstructured.Unstructured, len(batch))
	for i, o := range batch {
		desired[i] = o.Desired
	}
	isNew := !slices.ContainsFunc(batch, func(o *plan.Object) bool { return len(o.Previous) > 0 || o.Role != plan.Wanted })
	live, err := sc.cluster.Read(ctx, desired, apply.ReadOptions{Selector: ownership.Selector, MostlyAbsent: isNew})
	if err != nil && plan.Reason(err) == "" {
		return err
	}
	for i, o := range batch {
		if o.Unreadable = err; err == nil {
			o.Live = live[i]
		}
	}
	shareFieldSets(live)
	return nil
}

// shareFieldSets has objects that were just read keep one copy of what their
// managedFields have in common. Those are half of a small object, and differ
// little within a kind.
func shareFieldSets(objects []*unstructured.Unstructured) {
	last := map[string]map[string]any{} // by manager
	for _, o := range objects {
		if o == nil {
			continue
		}
		for _, entry := range nested.Maps(o.Object, "metadata", "managedFields") {
			if manager, fields := nested.Text(entry, "manager"), nested.Map(entry, "fieldsV1"); fields != nil {
				last[manager] = nested.Share(fields, last[manager])
				entry["fieldsV1"] = last[manager]
			}
		}
	}
}
