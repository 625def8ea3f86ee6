package action

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/release"
)

// clusterIdentity tells the cluster that a plan was made against from others.
type clusterIdentity struct {
	// UIDs holds those of some long-lived objects, as far as the user may read them.
	UIDs map[string]types.UID `json:"uids,omitempty"`
	// Server is the address, which counts only where no UID can be compared.
	Server string `json:"server,omitempty"`
	// client made the plan, unless that was saved since.
	client *Client
}

type identifyingObject struct{ kind, namespace, name string }

func (o identifyingObject) String() string { return o.kind + "/" + o.name }

// identifyingObjects lists them, the most lasting first. A tenant may be able to
// read only the last ones.
func identifyingObjects(key release.Key) []identifyingObject {
	return []identifyingObject{{"Namespace", "", "kube-system"}, {"Namespace", "", key.Namespace},
		{"ServiceAccount", key.Namespace, "default"}, {"ConfigMap", key.Namespace, "kube-root-ca.crt"}}
}

func (c *Client) identify(ctx context.Context, key release.Key) clusterIdentity {
	objects := identifyingObjects(key)
	uids := make([]types.UID, len(objects))
	_ = parallel.Each(ctx, len(objects), len(objects), func(i int) error {
		o := objects[i]
		live, err := c.cluster.Get(ctx, schema.GroupVersionKind{Version: "v1", Kind: o.kind}, o.namespace, o.name)
		if live != nil {
			uids[i] = live.GetUID()
		}
		return err // one that cannot be read only leaves the others
	})
	identity := clusterIdentity{UIDs: map[string]types.UID{}, Server: c.server, client: c}
	for i, o := range objects {
		if uids[i] != "" {
			identity.UIDs[o.String()] = uids[i]
		}
	}
	return identity
}

// checkCluster refuses a plan of another cluster. One of format 1 names none.
func (c *Client) checkCluster(ctx context.Context, key release.Key, planned clusterIdentity) error {
	if planned.Server == "" && len(planned.UIDs) == 0 {
		return nil
	}
	if planned.client == c {
		return nil
	}
	here := c.identify(ctx, key)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	for _, o := range identifyingObjects(key) {
		switch was, is := planned.UIDs[o.String()], here.UIDs[o.String()]; {
		case was == "" || is == "":
		case was == is:
			return nil
		default:
			return fmt.Errorf("%w: %s had the UID %s when the plan was made, and has %s in this cluster", ErrOtherCluster, o, was, is)
		}
	}
	if planned.Server != here.Server {
		return fmt.Errorf("%w: the plan's API server was %s, and the user cannot read any object that proves %s is the same cluster", ErrOtherCluster, planned.Server, here.Server)
	}
	return nil
}
