package kubeapi

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// aggregated returns the document of /apis with one version of one group.
func aggregated(group, version, freshness, resources string) string {
	return fmt.Sprintf(`{"kind": "APIGroupDiscoveryList", "items": [{"metadata": {"name": %q},
		"versions": [{"version": %q, "freshness": %q, "resources": [%s]}]}]}`, group, version, freshness, resources)
}

func listed(plural, kind, verbs string) string {
	return fmt.Sprintf(`{"resource": %q, "responseKind": {"kind": %q}, "scope": "Namespaced", "verbs": [%s]}`, plural, kind, verbs)
}

// server answers each path with its body, or with the status that the body is.
func server(t *testing.T, answer func(path string) string) *Client {
	return client(t, Options{}, func(r *http.Request) (*http.Response, error) {
		switch body := answer(r.URL.Path); {
		case body == "403":
			return reply(403, ""), nil
		case body == "503":
			return reply(503, ""), nil
		case body != "":
			return reply(200, body), nil
		case r.URL.Path == "/api" || r.URL.Path == "/apis" || r.URL.Path == "/version":
			return reply(200, `{"kind": "APIGroupDiscoveryList"}`), nil
		}
		return reply(404, ""), nil
	})
}

func TestLocate(t *testing.T) {
	const (
		crds   = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
		crd    = crds + "/gadgets.example.test"
		oneCRD = `{"items": [{"metadata": {"name": "gadgets.example.test"}}]}`
	)
	gadgets := listed("gadgets", "Gadget", `"get", "list"`)
	definition := func(served bool, established string) string {
		return fmt.Sprintf(`{"kind": "CustomResourceDefinition", "status": {"conditions": [{"type": "Established", "status": %q}]},
			"spec": {"group": "example.test", "names": {"kind": "Gadget", "plural": "gadgets"}, "versions": [{"name": "v3", "served": %v}]}}`, established, served)
	}
	for name, c := range map[string]struct {
		now, later map[string]string
		want       string
	}{
		"served":                         {now: map[string]string{"/apis": aggregated("example.test", "v1", "", gadgets)}, want: "v1 gadgets"},
		"listed twice":                   {now: map[string]string{"/apis": aggregated("example.test", "v1", "", listed("processed", "Gadget", `"create"`)+","+gadgets)}, want: "v1 gadgets"},
		"another version":                {now: map[string]string{"/apis": aggregated("example.test", "v2", "", gadgets)}, want: "v2 gadgets"},
		"gone":                           {now: map[string]string{crds: `{}`}, want: "gone"},
		"down":                           {now: map[string]string{"/apis": aggregated("example.test", "v1", "Stale", gadgets), "/apis/example.test/v1": "503"}, want: "unsure"},
		"another version is down":        {now: map[string]string{"/apis": aggregated("example.test", "v2", "Stale", ""), "/apis/example.test/v2": "503"}, want: "unsure"},
		"only in its version's document": {now: map[string]string{crds: `{}`, "/apis/example.test/v1": `{"resources": [{"name": "gadgets", "kind": "Gadget"}]}`}, want: "v1 gadgets"},
		"only its CRD":                   {now: map[string]string{crds: oneCRD, crd: definition(true, "True")}, want: "v3 gadgets"},
		"CRD serves nothing":             {now: map[string]string{crds: oneCRD, crd: definition(false, "True")}, want: "unsure"},
		"CRD not established":            {now: map[string]string{crds: oneCRD, crd: definition(true, "False")}, want: "gone"},
		"CRDs cannot be listed":          {now: map[string]string{crds: "503"}, want: "unsure"},
		"no permission, gone":            {now: map[string]string{crds: "403"}, want: "gone"},
		"no permission, back":            {now: map[string]string{crds: "403"}, later: map[string]string{"/apis": aggregated("example.test", "v1", "", gadgets)}, want: "v1 gadgets"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				resource, err := server(t, func(path string) string {
					time.Sleep(time.Millisecond)
					if c.later != nil && time.Since(start) > time.Second {
						return c.later[path]
					}
					return c.now[path]
				}).Locate(t.Context(), schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "Gadget"})
				got := resource.Version + " " + resource.Name
				if errors.As(err, new(*UnknownKindError)) {
					got = "gone"
				} else if errors.As(err, new(*DiscoveryError)) {
					got = "unsure"
				}
				if got != c.want {
					t.Errorf("got %q (%v), want %q", got, err, c.want)
				}
			})
		})
	}
}

func TestLocateFollowsAMovedKind(t *testing.T) {
	c := server(t, func(path string) string {
		return map[string]string{"/apis": aggregated("apps", "v1", "", listed("deployments", "Deployment", ""))}[path]
	})
	if got, err := c.Locate(t.Context(), schema.GroupVersionKind{Group: "extensions", Version: "v1beta1", Kind: "Deployment"}); got.Group != "apps" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnAPIThatIsDown(t *testing.T) {
	c := server(t, func(path string) string {
		return map[string]string{"/apis": aggregated("example.test", "v1", "Stale", listed("gadgets", "Gadget", "")), "/apis/example.test/v1": "503"}[path]
	})
	if apis, err := c.Discover(t.Context()); err != nil || len(apis.Versions) > 0 || !slices.Equal(apis.Broken, []string{"example.test/v1"}) {
		t.Errorf("got %+v, %v", apis, err)
	}
	if _, err := c.NamespacedResources(t.Context()); !errors.As(err, new(*DiscoveryError)) {
		t.Errorf("got %v", err)
	}
}

func TestASlowAnswerIsSharedForAsLongAsAQuickOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		c := server(t, func(path string) string {
			if path == "/apis" {
				asked++
				time.Sleep(2 * discoverFor)
			}
			return ""
		})
		for _, step := range []struct {
			after time.Duration
			want  int
		}{{0, 1}, {discoverFor / 2, 1}, {discoverFor, 2}} {
			time.Sleep(step.after)
			if _, err := c.Discover(t.Context()); err != nil || asked != step.want {
				t.Fatalf("%v later: asked %d times, want %d; %v", step.after, asked, step.want, err)
			}
		}
	})
}
