// Package kube stores releases in Secrets or ConfigMaps in the release's
// namespace, or its storage namespace, just as Helm does, so that both tools can
// work on the same releases.
//
// It needs the permissions that Helm's store needs: get, list, create, update and
// delete on that kind. The lock, large subcharts and the parts of a record over
// 1 MiB are more objects of the same kind, with the label fairlead-role.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"net/http"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/lease"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
	"github.com/fairlead-sdk/fairlead/storage/internal/systemlabel"
)

// Options configure a Store. The zero value gives Helm's default, Secrets.
type Options struct {
	// ConfigMaps selects ConfigMaps, like HELM_DRIVER=configmap. Records hold
	// the values of a release's Secrets, so mind who may read them.
	ConfigMaps bool
	// HTTPClient replaces the one built from the config, and must authenticate.
	HTTPClient *http.Client
	// Lock tunes the lock on a release.
	Lock storage.LockTimings
	// MaxRecordBytes limits a record's JSON, in bytes. 0 means
	// [release.DefaultMaxBytes].
	MaxRecordBytes int
	// Logger receives retries and failed clean-ups.
	Logger *slog.Logger
}

// Store is a [storage.Store] in a cluster.
type Store struct {
	objects kubeobject.Client
	codec   release.Codec
	locker  *lease.Locker
	log     *slog.Logger

	// partsMu keeps a sweep from seeing a large record half written. Sweeps share
	// it, so that deleting many revisions does not wait for one after another. Releases
	// are spread over the mutexes by hash.
	partsMu [64]sync.RWMutex
	seed    maphash.Seed

	// lockedAt maps a release to the resourceVersion at which this store locked
	// it, until it writes a part. No part is newer than that, so the server can
	// list them from its cache, not from every object in the namespace.
	lockedAt sync.Map
	// recordLike maps a release that this store has locked to whether the lock
	// had to look like a record. Its parts then do too.
	recordLike sync.Map
}

var _ storage.Store = (*Store)(nil)

// New returns a store without contacting the cluster.
func New(cfg *rest.Config, opts Options) (*Store, error) {
	api, err := kubeapi.New(cfg, kubeapi.Options{HTTPClient: opts.HTTPClient, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	s := &Store{
		objects: kubeobject.Client{API: api, ConfigMaps: opts.ConfigMaps},
		codec:   release.Codec{MaxBytes: opts.MaxRecordBytes},
		log:     cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		seed:    maphash.MakeSeed(),
	}
	if s.locker, err = lease.New(locks{s}, opts.Lock); err != nil {
		return nil, err
	}
	return s, nil
}

// ready refuses a nil or zero Store.
func (s *Store) ready() error {
	if s == nil || s.locker == nil {
		return errors.New("the store was not made by kube.New")
	}
	return nil
}

const (
	// objectLimit is a little under the server's 1 MiB: a record grows when Helm
	// rewrites it, and must still fit.
	objectLimit = 1<<20 - 16<<10
	// transfers bounds how many large objects one call has in memory.
	transfers = 8
)

func recordSelector(key release.Key) string { return "owner=helm,name=" + key.Name }

func failure(doing string, key release.Key, revision int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s release %s revision %d: %w", doing, key, revision, err)
}

func userLabels(all map[string]string) map[string]string {
	labels := maps.Clone(all)
	maps.DeleteFunc(labels, func(name, _ string) bool { return systemlabel.Is(name) })
	if len(labels) == 0 {
		return nil
	}
	return labels
}
