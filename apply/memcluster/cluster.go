// Package memcluster is a Kubernetes cluster in memory, for trying the SDK and
// for unit tests of code that deploys. It opens no socket and starts no goroutine.
//
// [Cluster.Config] gives a *rest.Config that works with this SDK and with
// client-go's typed, dynamic and discovery clients and informers. Writes go
// through apimachinery's own field manager, so field ownership and conflicts
// are those of a real server.
//
// Controllers act before a request returns: a Deployment gets a ReplicaSet and
// pods and becomes ready, a Job completes, a claim is bound, and dependents are
// deleted with their owner. [Cluster.Script] makes chosen pods fail instead.
//
// # What it does not do
//
//   - Validate built-in kinds fully. It checks field names and types, metadata,
//     selectors, containers' names and images, Service ports, data size and the
//     commonly met immutable fields. A real server refuses more.
//   - Default every field. Workloads, pods, Services, Secrets, claims and role
//     bindings get their usual defaults.
//   - Admission and authorization: webhooks, policies, Pod Security, quotas,
//     limit ranges and roles are stored and have no effect. See [Options.Allow].
//   - Custom resources' CEL rules, conversion webhooks and scale subresource.
//   - Keep time. No CronJob fires, no deadline passes, no grace period is waited
//     for, and of TTLs only a Job's zero takes effect.
//   - Schedule or run anything. There are no nodes, endpoints or events unless
//     you create them; a DaemonSet and a Job have one pod, and no workload more
//     than 100. Updates replace all pods at once. Missing Secrets hold up no pod.
//   - Serve alpha and beta versions, events.k8s.io, aggregated APIs, OpenAPI,
//     protobuf, tables, exec, port forwarding, eviction or tokens.
package memcluster

import (
	"cmp"
	"errors"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Options configure a [Cluster]. The zero value allows every request.
type Options struct {
	// KubernetesVersion is what the cluster says it runs, and so what charts see
	// in .Capabilities.KubeVersion. The default is "v1.34.0". The APIs served
	// are those of 1.34, whatever it says.
	KubernetesVersion string
	// Allow replaces RBAC. It decides each request for a resource, and each
	// SelfSubjectAccessReview, and may be called concurrently. Nil allows all.
	Allow func(authorizationv1.ResourceAttributes) bool
}

// Cluster is an API server and its controllers. Make one with [New]. It is safe
// for concurrent use, and needs no closing.
type Cluster struct {
	opts Options

	mu sync.Mutex
	store
	catalog
	scripts  []Script
	logs     map[types.UID]map[string]string // by pod and container
	services int                             // how many addresses have been given out
}

// New returns a cluster that holds only the namespaces that every cluster has.
func New(opts Options) *Cluster {
	opts.KubernetesVersion = cmp.Or(opts.KubernetesVersion, "v1.34.0")
	c := &Cluster{opts: opts, store: newStore(), catalog: newCatalog(), logs: map[types.UID]map[string]string{}}
	for _, name := range []string{"default", "kube-node-lease", "kube-public", "kube-system"} {
		c.spawn(namespaces, "", tree{"metadata": tree{"name": name}})
	}
	c.runControllers()
	return c
}

// Config returns a new configuration whose transport leads to the cluster.
func (c *Cluster) Config() *rest.Config {
	return &rest.Config{
		Host:          "http://memcluster.invalid",
		Transport:     transport{c},
		QPS:           -1,
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
	}
}

func (c *Cluster) check() error {
	if c == nil || c.kinds == nil {
		return errors.New("memcluster: the Cluster was not made by New")
	}
	return nil
}

func (c *Cluster) allows(access authorizationv1.ResourceAttributes) bool {
	return c.opts.Allow == nil || c.opts.Allow(access)
}
