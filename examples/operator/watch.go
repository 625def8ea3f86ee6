package main

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/release"
)

// watches is a source of reconcile requests: one for each change to a release.
type watches struct {
	cluster *action.Client
	ctx     context.Context
	queue   workqueue.TypedRateLimitingInterface[ctrl.Request]

	mu       sync.Mutex
	tenants  *lru.Cache // of clients by user, since the releases of one client share their watches
	releases sync.Map   // of *watched by request
}

// watched is a release, with a client that acts as its ServiceAccount.
type watched struct {
	client *action.Client
	key    release.Key
	user   string
	stop   context.CancelFunc
	ready  atomic.Bool
}

// Start is called by the controller, before its first reconcile.
func (ws *watches) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	ws.ctx, ws.queue = ctx, queue
	return nil
}

// watch returns the request's release, which is watched from now on.
func (ws *watches) watch(request ctrl.Request, user string) (_ *watched, err error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w, ok := ws.releases.Load(request); ok && w.(*watched).user == user {
		return w.(*watched), nil
	}
	ws.forget(request)
	w := &watched{key: release.Key{Namespace: request.Namespace, Name: request.Name}, user: user}
	if tenant, ok := ws.tenants.Get(user); ok {
		w.client = tenant.(*action.Client)
	} else if w.client, err = ws.cluster.As(rest.ImpersonationConfig{UserName: user}, action.Options{}); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ws.ctx)
	go w.client.Watch(ctx, action.WatchOptions{Releases: []release.Key{w.key}}, func(e action.WatchEvent) { //nolint:errcheck // Deploy reports a bad key too
		w.ready.Store(e.Ready)
		ws.queue.Add(request)
	})
	w.stop = stop
	ws.tenants.Add(user, w.client)
	ws.releases.Store(request, w)
	return w, nil
}

func (ws *watches) forget(request ctrl.Request) {
	if w, ok := ws.releases.LoadAndDelete(request); ok {
		w.(*watched).stop()
	}
}
