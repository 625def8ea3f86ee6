package memcluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// keptChanges is how far back, at least, a watch or a continued list can start.
const keptChanges = 10_000

type key struct {
	resource        schema.GroupResource
	namespace, name string
}

func compareKeys(a, b key) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name), compareNames(a.resource, b.resource))
}

// change is one write. before is nil for a creation, and after for a deletion.
type change struct {
	key           key
	before, after *object
}

// store stands in for etcd. An object is never modified once it is stored.
type store struct {
	objects    map[schema.GroupResource]map[key]*object
	byUID      map[types.UID]key
	dependents map[types.UID]map[key]bool
	version    int64         // of the last change
	changes    []change      // the most recent, with consecutive versions
	changed    chan struct{} // closed and replaced by every change
	unseen     []change      // those that the controllers have yet to see
}

func newStore() store {
	return store{
		objects: map[schema.GroupResource]map[key]*object{}, byUID: map[types.UID]key{},
		dependents: map[types.UID]map[key]bool{}, changed: make(chan struct{}),
	}
}

func (s *store) get(k key) *object { return s.objects[k.resource][k] }

// put stores o, giving it the next version, or removes the object if o is nil.
func (s *store) put(k key, o *object) {
	before := s.get(k)
	s.version++
	if before != nil {
		delete(s.objects[k.resource], k)
		delete(s.byUID, before.GetUID())
		for _, owner := range before.GetOwnerReferences() {
			if delete(s.dependents[owner.UID], k); len(s.dependents[owner.UID]) == 0 {
				delete(s.dependents, owner.UID)
			}
		}
	}
	if o != nil {
		o.SetResourceVersion(strconv.FormatInt(s.version, 10))
		insert(s.objects, k.resource, k, o)
		s.byUID[o.GetUID()] = k
		for _, owner := range o.GetOwnerReferences() {
			insert(s.dependents, owner.UID, k, true)
		}
	}
	if len(s.changes) == 2*keptChanges {
		s.changes = slices.Clone(s.changes[keptChanges:])
	}
	s.changes = append(s.changes, change{k, before, o})
	s.unseen = append(s.unseen, change{k, before, o})
	close(s.changed)
	s.changed = make(chan struct{})
}

func insert[K comparable, V any](index map[K]map[key]V, group K, k key, value V) {
	if index[group] == nil {
		index[group] = map[key]V{}
	}
	index[group][k] = value
}

// since returns the changes after version, oldest first.
func (s *store) since(version int64) ([]change, error) {
	oldest := s.version - int64(len(s.changes))
	if version < oldest {
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", version, oldest))
	}
	return s.changes[min(version, s.version)-oldest:], nil
}

// snapshot returns the objects of a resource as they were at version.
func (s *store) snapshot(resource schema.GroupResource, version int64) (map[key]*object, error) {
	later, err := s.since(version)
	objects := map[key]*object{}
	maps.Copy(objects, s.objects[resource])
	for _, c := range slices.Backward(later) {
		if c.before == nil {
			delete(objects, c.key)
		} else if c.key.resource == resource {
			objects[c.key] = c.before
		}
	}
	return objects, err
}

func sortedKeys[V any](m map[key]V) []key { return slices.SortedFunc(maps.Keys(m), compareKeys) }
