package apply_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func TestReadChoosesListsOrGets(t *testing.T) {
	s := newStory(t, apply.ServerSide)
	var objects objectList
	for i := range 12 {
		objects = append(objects, s.object(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: s%d, labels: {ours: "%v"}}}`, i, i > 0)))
	}
	read := func(wantFound, wantRequests int) {
		t.Helper()
		s.traffic.Reset()
		live, err := s.client.Read(t.Context(), objects, apply.ReadOptions{Selector: "ours=true"})
		s.must(err)
		for i, object := range live {
			if (object != nil) != (i < wantFound) || object != nil && apply.RefOf(object) != apply.RefOf(objects[i]) {
				t.Errorf("object %d is %v", i, object)
			}
		}
		if got := s.traffic.Requests(faults.Path("", "/secrets")); len(got) != wantRequests {
			t.Errorf("want %d requests, got %v", wantRequests, got)
		}
	}
	read(0, 2)
	_, err := s.client.Apply(t.Context(), objects[:11], apply.ApplyOptions{})
	s.must(err)
	read(11, 3)
	s.client = s.clientFor(s.traffic.Config(s.cluster.User(t, s.namespace,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}})), "")
	read(11, 13)
}

func TestDiscoveryIsSharedAndSeesNewKinds(t *testing.T) {
	s := newStory(t, apply.ServerSide)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if _, err := s.client.Resolve(t.Context(), schema.GroupVersionKind{Group: "apps", Kind: "Deployment"}); err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); len(s.traffic.Requests()) != 3 {
		t.Errorf("requests: %v", s.traffic.Requests())
	}
	gadget := s.object(gadgetWith("size: 1"))
	if live, err := s.client.Read(t.Context(), objectList{gadget}, apply.ReadOptions{}); err != nil || live[0] != nil {
		t.Errorf("an unserved kind reads as %v, %v", live, err)
	}
	s.setUp(gadgetCRD(gadgetSchema))
	s.deploy(gadgetWith("size: 1"))
	apis, err := s.client.Discover(t.Context())
	if s.must(err); !slices.Contains(apis.Versions, gadget.GetAPIVersion()+"/Gadget") || !strings.HasPrefix(apis.KubeVersion, "v1.") {
		t.Errorf("got %v", apis)
	}

	// The client still believes in v1, whose 404 must not pass for an absent object.
	v2 := `{name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}, {name: v1, served: false`
	other := s.clientFor(s.cluster.Config(), "")
	_, err = other.Apply(t.Context(), objectList{s.object(strings.Replace(gadgetCRD(gadgetSchema), "{name: v1, served: true", v2, 1))}, apply.ApplyOptions{})
	s.must(err)
	s.eventually(func() error {
		_, err := other.Resolve(t.Context(), gadget.GroupVersionKind().GroupKind().WithVersion("v2"))
		return err
	})
	if live := s.live(); live == nil || !strings.HasSuffix(live.GetAPIVersion(), "/v2") {
		t.Fatalf("read as %v", live)
	}
	s.must(s.client.Delete(t.Context(), gadget, apply.DeleteOptions{}))
	if live := s.live(); live != nil {
		t.Errorf("still there: %v", live)
	}
}

// A broken group keeps namespaces from being deleted, so it gets its own cluster.
func TestBrokenAPIGroup(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Options{NoControllers: true})
	s := &story{T: t, cluster: cluster, namespace: "default"}
	s.setUp(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.test},
  spec: {group: broken.example.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}`)
	var old faults.Injector
	old.Add(faults.Always, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("Accept", "application/json")
		return next.RoundTrip(r)
	})
	var versions [][]string
	for _, client := range []*apply.Client{s.clientFor(cluster.Config(), ""), s.clientFor(old.Config(cluster.Config()), "")} {
		var apis *apply.APIs
		s.eventually(func() (err error) {
			if apis, err = client.Discover(t.Context()); err == nil && !slices.Equal(apis.Broken, []string{"broken.example.test/v1"}) {
				err = fmt.Errorf("broken: %v", apis.Broken)
			}
			return err
		})
		versions = append(versions, apis.Versions)
		_, err := client.Apply(t.Context(), objectList{s.object(web{}.String())}, apply.ApplyOptions{})
		s.must(err)
		_, err = client.Read(t.Context(), objectList{s.object(`{apiVersion: broken.example.test/v1, kind: Thing, metadata: {name: a}}`)}, apply.ReadOptions{})
		if !errors.As(err, new(*apply.DiscoveryError)) {
			t.Errorf("an object of the broken group: %v", err)
		}
	}
	if !slices.Equal(versions[0], versions[1]) {
		t.Errorf("the two forms of discovery differ:\n%v\n%v", versions[0], versions[1])
	}
}

func TestBadArgumentsAndUnreachableCluster(t *testing.T) {
	s := newStory(t, apply.ServerSide)
	ctx := t.Context()
	second := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"New":      second(apply.New(nil, apply.Options{})),
		"Plan":     second(s.client.Plan(ctx, apply.Request{})),
		"no kind":  second(s.client.Plan(ctx, apply.Request{Desired: s.object("a: b")})),
		"method":   second(s.client.Plan(ctx, apply.Request{Desired: s.object(configMapWith("")), Method: "other"})),
		"mismatch": second(s.client.Plan(ctx, apply.Request{Desired: s.object(configMapWith("")), Live: s.object(secretWith(""))})),
		"Commit":   second(s.client.Commit(ctx, &apply.Change{})),
		"Create":   second(s.client.Create(ctx, nil, "")),
		"Read":     second(s.client.Read(ctx, objectList{nil}, apply.ReadOptions{})),
		"Get":      second(s.client.Get(ctx, schema.GroupVersionKind{Kind: "Secret"}, s.namespace, "")),
		"Apply":    second(s.client.Apply(ctx, objectList{nil}, apply.ApplyOptions{})),
		"Delete":   s.client.Delete(ctx, nil, apply.DeleteOptions{}),
		"no name":  s.client.Delete(ctx, s.object("{apiVersion: v1, kind: Secret}"), apply.DeleteOptions{}),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	var cut faults.Injector
	cut.Add(faults.Always, faults.Drop())
	client := s.clientFor(cut.Config(s.cluster.Config()), "")
	if _, err := client.Discover(ctx); !errors.As(err, new(*apply.UnreachableError)) {
		t.Errorf("got %v", err)
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := client.Discover(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestListMetadataAndNamespaceContents(t *testing.T) {
	// Other tests add and remove kinds, and break their webhooks.
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Options{NoControllers: true})
	s := &story{T: t, cluster: cluster, namespace: "kube-public"}
	s.client = s.clientFor(cluster.Config(), "")
	s.setUp(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: b}}`)
	secrets, err := s.client.ListMetadata(t.Context(), schema.GroupVersionKind{Kind: "Secret"}, "")
	if s.must(err); len(secrets) != 1 || secrets[0].GetAPIVersion() != "v1" || secrets[0].Object["data"] != nil {
		t.Errorf("got %v", secrets)
	}
	contents, err := s.client.NamespaceContents(t.Context(), s.namespace)
	s.must(err)
	var names []string
	for _, object := range contents {
		names = append(names, apply.RefOf(object).String())
	}
	if !slices.Contains(names, "Secret kube-public/s") || strings.Count(fmt.Sprint(names), "kube-public/") != len(names) {
		t.Errorf("got %v", names)
	}
	var broken faults.Injector
	broken.Add(faults.Path("", "/secrets"), faults.Status(http.StatusForbidden))
	if _, err := s.clientFor(broken.Config(cluster.Config()), "").NamespaceContents(t.Context(), s.namespace); err == nil {
		t.Error("a list that failed went unreported")
	}
}

func TestAReadThatAConversionWebhookFails(t *testing.T) {
	s := newStory(t, apply.ServerSide)
	s.traffic.Add(faults.Path("", "/configmaps"), func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
		const status = `{"kind": "Status", "message": "conversion webhook for example.test/v1, Kind=Gadget failed: no endpoints"}`
		return &http.Response{StatusCode: http.StatusInternalServerError, Request: r, Body: io.NopCloser(strings.NewReader(status))}, nil
	})
	config := s.object(configMapWith(""))
	_, readErr := s.client.Read(t.Context(), objectList{config}, apply.ReadOptions{})
	_, listErr := s.client.ListMetadata(t.Context(), config.GroupVersionKind(), s.namespace)
	for _, err := range []error{readErr, listErr} {
		if refused, ok := errors.AsType[*apply.RefusedError](err); !ok || refused.Reason != apply.ReasonWebhookUnreachable {
			t.Errorf("got %v", err)
		}
	}
}
