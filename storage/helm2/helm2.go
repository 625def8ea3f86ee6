// Package helm2 reads and deletes the release records that Helm 2's Tiller kept
// in ConfigMaps or Secrets. Package migrate converts them.
package helm2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/helm2record"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

// Kind is the kind of object that holds a record.
type Kind string

// The kinds that Tiller could store records in.
const (
	ConfigMap Kind = "ConfigMap"
	Secret    Kind = "Secret"
)

// Options say where Tiller kept its records.
type Options struct {
	// Namespace is Tiller's own, not a release's. Default "kube-system".
	Namespace string
	// Kind limits the search to one kind. By default both are listed.
	Kind Kind
	// Owner is the value of the records' OWNER label. Default "TILLER".
	Owner string
	// HTTPClient replaces the one built from the config, and must authenticate.
	HTTPClient *http.Client
}

// Store holds the records of one Tiller.
type Store struct {
	api       *kubeapi.Client
	namespace string
	owner     string
	kinds     []Kind
}

// New returns a store without contacting the cluster.
func New(cfg *rest.Config, opts Options) (*Store, error) {
	api, err := kubeapi.New(cfg, kubeapi.Options{HTTPClient: opts.HTTPClient})
	if err != nil {
		return nil, err
	}
	s := &Store{api: api, namespace: cmp.Or(opts.Namespace, "kube-system"), owner: cmp.Or(opts.Owner, "TILLER"), kinds: []Kind{ConfigMap, Secret}}
	if opts.Kind != "" {
		if !slices.Contains(s.kinds, opts.Kind) {
			return nil, fmt.Errorf("the kind of Tiller's records is %s or %s, not %q", ConfigMap, Secret, opts.Kind)
		}
		s.kinds = []Kind{opts.Kind}
	}
	if storage.ValidateLabels(map[string]string{"OWNER": s.owner}) != nil {
		return nil, fmt.Errorf("the owner %q is not a label value", s.owner)
	}
	return s, nil
}

// ready refuses a nil or zero Store.
func (s *Store) ready() error {
	if s == nil || s.api == nil {
		return errors.New("the store was not made by helm2.New")
	}
	return nil
}

// Namespace returns Tiller's namespace.
func (s *Store) Namespace() string {
	if s == nil {
		return ""
	}
	return s.namespace
}

// Record identifies one stored revision.
type Record struct {
	Release  string         `json:"release"` // the name, which is unique across namespaces
	Revision int            `json:"revision"`
	Status   release.Status `json:"status"`
	Kind     Kind           `json:"kind"`

	object kubeobject.Metadata
}

// String returns the kind and name of the object, such as "ConfigMap shop.v2".
func (r Record) String() string { return string(r.Kind) + " " + r.object.Name }

func (s *Store) objects(kind Kind) kubeobject.Client {
	return kubeobject.Client{API: s.api, ConfigMaps: kind == ConfigMap}
}

// List returns every record, by release and revision, without reading bodies.
func (s *Store) List(ctx context.Context) ([]Record, error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	var records []Record
	for _, kind := range s.kinds {
		items, _, err := s.objects(kind).List(ctx, s.namespace, "OWNER="+s.owner, kubeobject.ReadOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing Tiller's %ss in namespace %s: %w", kind, s.namespace, err)
		}
		for _, m := range items {
			revision, _ := strconv.Atoi(m.Labels["VERSION"]) // Get reports a label that is wrong
			records = append(records, Record{Release: cmp.Or(m.Labels["NAME"], m.Name), Revision: revision,
				Status: helm2record.Status(m.Labels["STATUS"]), Kind: kind, object: m})
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.Release, b.Release), cmp.Compare(a.Revision, b.Revision))
	})
	return records, nil
}

// Get reads a listed record as a Helm 3 record with the same revision, manifest,
// values and hooks, and without subcharts. It fails with
// [storage.ErrNotFound], or a *[storage.CorruptError] whose key holds Tiller's
// namespace.
func (s *Store) Get(ctx context.Context, record Record) (*release.Release, error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	if record.object.Name == "" {
		return nil, fmt.Errorf("a Helm 2 record that List did not return: %w", storage.ErrNotFound)
	}
	stored, err := s.objects(record.Kind).Get(ctx, s.namespace, record.object.Name, kubeobject.ReadOptions{})
	if apierrors.IsNotFound(err) {
		err = storage.ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("reading Helm 2 record %s: %w", record, err)
	}
	var r *release.Release
	payload, err := stored.Bytes(kubeobject.Record)
	if err == nil {
		r, err = helm2record.Decode(payload)
	}
	if err == nil && (r.Name != record.Release || r.Revision != record.Revision) {
		err = fmt.Errorf("it holds revision %d of %q, which does not match its labels", r.Revision, r.Name)
	}
	if err != nil {
		return nil, &storage.CorruptError{Key: release.Key{Namespace: s.namespace, Name: record.Release},
			Revision: record.Revision, Err: fmt.Errorf("%s: %w", record, err)}
	}
	return r, nil
}

// Delete removes a listed record, unless it has changed since it was listed. It
// is not an error if the record has changed or is gone.
func (s *Store) Delete(ctx context.Context, record Record) error {
	if err := s.ready(); err != nil {
		return err
	}
	if record.object.Name == "" { // without a name, the request would delete the whole collection
		return fmt.Errorf("a Helm 2 record that List did not return: %w", storage.ErrNotFound)
	}
	if err := s.objects(record.Kind).Delete(ctx, record.object); err != nil {
		return fmt.Errorf("deleting Helm 2 record %s: %w", record, err)
	}
	return nil
}
