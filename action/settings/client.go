package settings

import (
	"fmt"
	"strings"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

// UsesSQL reports whether releases are kept in PostgreSQL. This package links
// no SQL driver: open a store on SQLConnection with storage/postgres, and pass
// it to [Settings.Client].
func (s *Settings) UsesSQL() bool {
	if s == nil {
		return false
	}
	return strings.EqualFold(s.Driver, "sql")
}

// Client returns a client for the cluster, without contacting it. Unless opts
// has a Store, releases are kept where Driver says.
func (s *Settings) Client(opts action.Options) (*action.Client, error) {
	cfg, err := s.Config()
	if err != nil {
		return nil, err
	}
	if opts.Store != nil {
		return action.New(cfg, opts)
	}
	switch strings.ToLower(s.Driver) {
	case "", "secret", "secrets":
	case "memory":
		opts.Store = storage.NewMemory()
	case "configmap", "configmaps":
		// The store and the client share connections and the bound on requests.
		api, err := kubeapi.New(cfg, kubeapi.Options{HTTPClient: opts.HTTPClient, MaxInFlight: opts.MaxInFlight, Logger: opts.Logger})
		if err != nil {
			return nil, err
		}
		opts.HTTPClient = api.HTTPClient()
		if opts.Store, err = kube.New(cfg, kube.Options{ConfigMaps: true, HTTPClient: opts.HTTPClient, Logger: opts.Logger}); err != nil {
			return nil, err
		}
	case "sql":
		return nil, fmt.Errorf("HELM_DRIVER is %q, but this program supplies no SQL store", s.Driver)
	default:
		return nil, fmt.Errorf("HELM_DRIVER is %q, but must be secret, configmap, memory or sql", s.Driver)
	}
	return action.New(cfg, opts)
}
