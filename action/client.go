package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/executor"
	"github.com/fairlead-sdk/fairlead/action/internal/planner"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

// Options configure a [Client]. With the zero value, Helm can work on the same releases.
type Options struct {
	// Store keeps release records. By default they are Secrets in each
	// release's namespace.
	Store storage.Store
	// FieldManager names the owner of the fields that are written. The default is
	// "helm"; with any other name, Helm gets conflicts on those fields.
	FieldManager string
	// ReadinessPolicy applies to every wait and to Status, unless the operation's own
	// policy overrides it.
	ReadinessPolicy apply.ReadinessPolicy
	// Readiness holds a readiness function for each kind. These take precedence over
	// ReadinessPolicy.
	Readiness map[schema.GroupKind]apply.Rule
	// Holder identifies this client to others that are waiting for its lock. The
	// default is the host name and process ID.
	Holder string
	// MaxInFlight bounds the requests in flight over all of the client's
	// operations. The default is 32.
	MaxInFlight int
	// PollInterval is how often [Client.Watch] polls the kinds that it cannot watch, for
	// example for lack of permission. The default is 30 seconds.
	PollInterval time.Duration
	// HTTPClient replaces the one built from the config, and must authenticate.
	HTTPClient *http.Client
	// Logger receives events and retries, at debug level.
	Logger *slog.Logger
}

// Client works on the releases of one cluster. It is safe for concurrent use,
// and meant to be shared: its operations reuse connections and API discovery.
type Client struct {
	api      *kubeapi.Client
	cluster  *apply.Client
	store    storage.Store
	failures failureCounts
	monitor  *monitor
	planner  planner.Planner
	executor executor.Executor
	checks   *desired.Checks
	server   string
	manager  string
	holder   string
	log      *slog.Logger
}

// readOnlyCluster is the cluster as the planner sees it.
type readOnlyCluster struct{ *apply.Client }

func (c readOnlyCluster) DryRunDelete(ctx context.Context, live *unstructured.Unstructured) error {
	return c.Delete(ctx, live, apply.DeleteOptions{DryRun: true})
}

// New returns a client for the cluster that cfg describes, without contacting it.
func New(cfg *rest.Config, opts Options) (*Client, error) {
	api, err := kubeapi.New(cfg, kubeapi.Options{HTTPClient: opts.HTTPClient, MaxInFlight: opts.MaxInFlight, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	return newClient(cfg, api, opts)
}

// As returns a client that impersonates user, for a program that serves many tenants.
// It shares c's connections and API discovery, but no object, record, schema or watch.
//
// opts are as for [New], except that HTTPClient must be nil. No option is inherited
// from c. A Store in opts uses its own credentials, not the impersonated user's.
// If c itself impersonates someone, user takes that one's place.
func (c *Client) As(user rest.ImpersonationConfig, opts Options) (*Client, error) {
	if err := c.ready(context.Background()); err != nil {
		return nil, err
	}
	api, err := c.api.As(user, kubeapi.Options{HTTPClient: opts.HTTPClient, MaxInFlight: opts.MaxInFlight, Logger: opts.Logger})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidOptions, err)
	}
	return newClient(&rest.Config{Host: c.server}, api, opts)
}

func newClient(cfg *rest.Config, api *kubeapi.Client, opts Options) (_ *Client, err error) {
	if opts.PollInterval < 0 {
		return nil, fmt.Errorf("%w: the poll interval %v is negative", ErrInvalidOptions, opts.PollInterval)
	}
	c := &Client{
		api:     api,
		store:   opts.Store,
		checks:  new(desired.Checks),
		manager: cmp.Or(opts.FieldManager, apply.DefaultFieldManager),
		holder:  opts.Holder,
		log:     cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	}
	if c.holder == "" {
		host, _ := os.Hostname() // without it, the process ID must do
		c.holder = fmt.Sprintf("fairlead (process %d on %s)", os.Getpid(), host)
	}
	c.cluster, err = apply.New(cfg, apply.Options{FieldManager: opts.FieldManager, HTTPClient: api.HTTPClient(), Logger: opts.Logger, ReadinessPolicy: opts.ReadinessPolicy})
	if err != nil {
		return nil, err
	}
	if opts.Store == nil {
		if c.store, err = kube.New(cfg, kube.Options{HTTPClient: api.HTTPClient()}); err != nil {
			return nil, err
		}
	}
	if cfg != nil {
		c.server = cfg.Host
	}
	c.planner = planner.Planner{Cluster: readOnlyCluster{c.cluster}, Workers: api.MaxInFlight(), RecordsAreSecrets: opts.Store == nil}
	c.executor = executor.Executor{Cluster: c.cluster, Store: c.store, Readiness: maps.Clone(opts.Readiness), Workers: api.MaxInFlight()}
	c.failures, c.monitor = newFailureCounts(c.store), newMonitor(c, cmp.Or(opts.PollInterval, defaultPollInterval))
	return c, nil
}

// ready refuses a client or context that cannot be used.
func (c *Client) ready(ctx context.Context) error {
	if c == nil || c.cluster == nil {
		return errors.New("the client was not made by action.New")
	}
	if ctx == nil {
		return errors.New("the context is nil")
	}
	return nil
}

func (c *Client) readyFor(ctx context.Context, key release.Key) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	return key.Validate()
}

// Store returns the store that holds the client's releases.
func (c *Client) Store() storage.Store {
	if c == nil {
		return nil
	}
	return c.store
}
