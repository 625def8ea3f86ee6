package action_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/release"
)

// crowd counts the requests that are in flight at once.
type crowd struct {
	mu        sync.Mutex
	now, most int
}

func (c *crowd) add(n int) (most int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now += n
	c.most = max(c.most, c.now)
	return c.most
}

func (c *crowd) pass(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	c.add(1)
	defer c.add(-1)
	return next.RoundTrip(req)
}

// queued matches the requests that MaxInFlight bounds.
func queued(r faults.Request) bool {
	const lock = "fairlead.lock."
	return !r.IsWatch() && !strings.Contains(r.Path, lock) && !bytes.Contains(r.Body, []byte(lock))
}

func TestOneClientUpgradesManyReleasesAtOnce(t *testing.T) {
	const releases, bound = 50, 6
	r := newRig(t)
	var dials atomic.Int64
	config := r.cluster.Config()
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	r.client = must(action.New(r.in.Config(config), action.Options{MaxInFlight: bound}))(t)
	var inFlight crowd
	r.in.Add(queued, inFlight.pass)

	source := r.source(configMap(`{{ .Release.Name }}`, "{{ .Values.v }}"))
	deployAll := func(set string, revision int) {
		opts := action.DeployOptions{Values: r.values(set)}
		err := parallel.Each(t.Context(), releases, releases, func(i int) error {
			key := release.Key{Namespace: r.key.Namespace, Name: fmt.Sprint("web", i)}
			result, err := r.client.Deploy(t.Context(), key, source, opts)
			if err == nil && result.Release.Revision != revision {
				err = fmt.Errorf("%s is at revision %d, want %d", key, result.Release.Revision, revision)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	start := time.Now()
	deployAll("v=old", 1)
	opened := dials.Load()
	deployAll("v=new", 2)

	// An answer serves for two seconds, however many ask.
	allowed := 1 + int(time.Since(start)/(2*time.Second))
	if n := len(r.in.Requests(func(q faults.Request) bool { return q.Path == "/apis" })); n == 0 || n > allowed {
		t.Errorf("discovery ran %d times, want 1 to %d", n, allowed)
	}
	if n := dials.Load() - opened; opened == 0 || n > 1 {
		t.Errorf("the installs opened %d connections, and the upgrades %d more", opened, n)
	}
	if most := inFlight.add(0); most < 2 || most > bound {
		t.Errorf("up to %d requests were in flight, want 2 to %d", most, bound)
	}
	if found := r.configMaps(); strings.Count(found, "=new") != releases {
		t.Errorf("not all were upgraded: %s", found)
	}

	// Someone else adds a kind that the client's discovery does not have.
	r.kubectl(crd(sized), "apply", "-f", "-")
	err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := r.admin.Resolve(ctx, schema.GroupVersionKind{Group: r.group, Kind: "Gadget"})
		return err == nil, nil
	})
	if err != nil {
		t.Fatalf("the server does not list the new kind: %v", err)
	}
	r.deploy(r.source(gadget("size: 3")), plain)
	r.equal(r.field("Gadget/g", "spec.size"), "3")
}
