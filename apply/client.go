// Package apply talks to a Kubernetes cluster: it reads objects, predicts and
// makes changes to them, deletes them, waits for them and says why they are not
// ready. It knows nothing of charts or releases.
//
// A change has two steps. [Client.Plan] asks the server what would happen and writes
// nothing; [Client.Commit] makes it happen. Under every [Method], the desired fields
// end up as written, dropped fields are removed, and other managers' fields are kept.
// [Client.Apply] does both steps for a set of objects, in order.
package apply

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
)

// DefaultFieldManager is Helm's field manager. Using the same name lets both
// tools update an object without conflicts.
const DefaultFieldManager = "helm"

// workers bounds the goroutines of one call. Requests in flight have their own
// bound, shared by all calls.
const workers = 32

// Options configures a Client. The zero value is ready to use.
type Options struct {
	// FieldManager is the name under which the server records the client's fields. Empty
	// means DefaultFieldManager.
	FieldManager string
	// HTTPClient replaces the client that is built from the rest.Config.
	HTTPClient *http.Client
	// MaxInFlight bounds the concurrent requests of all calls together. Zero means 32.
	MaxInFlight int
	// Logger receives debug records. Nil discards them.
	Logger *slog.Logger
	// ReadinessPolicy applies to every wait, unless the call's own policy overrides it.
	ReadinessPolicy ReadinessPolicy
}

// Client reads and changes the objects of one cluster. It is safe to share, and
// sharing it also shares its connections and what it has discovered.
type Client struct {
	api     *kubeapi.Client
	manager string
	policy  ReadinessPolicy
	schemas sync.Map // schema.GroupVersionKind to *cachedSchema
}

// New returns a Client for the cluster that cfg names. It sends no request.
func New(cfg *rest.Config, opts Options) (*Client, error) {
	if cfg == nil {
		return nil, errors.New("apply: the rest.Config is nil")
	}
	if err := opts.ReadinessPolicy.Validate(); err != nil {
		return nil, err
	}
	api, err := kubeapi.New(cfg, kubeapi.Options{HTTPClient: opts.HTTPClient, MaxInFlight: opts.MaxInFlight, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	return &Client{api: api, manager: cmp.Or(opts.FieldManager, DefaultFieldManager), policy: opts.ReadinessPolicy}, nil
}

// ready refuses a nil or zero Client.
func (c *Client) ready() error {
	if c == nil || c.api == nil {
		return errors.New("apply: the client was not made by New")
	}
	return nil
}

// UnreachableError reports that no answer came from the API server.
type UnreachableError = kubeapi.UnreachableError

// Ref identifies an object. It has no version, since every served version of a
// kind shows the same objects.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefOf returns the identity of an object, or the zero Ref for nil.
func RefOf(object *unstructured.Unstructured) Ref {
	if object == nil {
		return Ref{}
	}
	gvk := object.GroupVersionKind()
	return Ref{Group: gvk.Group, Kind: gvk.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// GroupKind returns the object's group and kind.
func (r Ref) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// String gives "Deployment shop/web", or "Namespace shop" for an object that has
// no namespace.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

func (r Ref) isSecret() bool { return r.Group == "" && r.Kind == "Secret" }

func (r Ref) isCRD() bool {
	return r.Group == "apiextensions.k8s.io" && r.Kind == "CustomResourceDefinition"
}
