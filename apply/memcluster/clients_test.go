package memcluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-sdk/fairlead/apply/memcluster"
)

func TestClientGo(t *testing.T) {
	t.Parallel()
	cfg := memcluster.New(memcluster.Options{KubernetesVersion: "1.30.2"}).Config()
	typed := kubernetes.NewForConfigOrDie(cfg)
	if info, err := typed.Discovery().ServerVersion(); err != nil || info.GitVersion != "v1.30.2" || info.Minor != "30" {
		t.Errorf("version %+v, error %v", info, err)
	}
	if _, lists, err := typed.Discovery().ServerGroupsAndResources(); err != nil || len(lists) < 15 {
		t.Errorf("%d group versions, error %v", len(lists), err)
	}

	const writers = 8
	added := make(chan string, writers)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(typed.CoreV1().RESTClient(), "configmaps", "default", fields.Everything()),
		ObjectType:    &corev1.ConfigMap{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: func(o any) { added <- o.(*corev1.ConfigMap).Name }},
	})
	go informer.RunWithContext(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
	var wg sync.WaitGroup
	for i := range writers {
		wg.Go(func() {
			if _, err := typed.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", i)}}, metav1.CreateOptions{}); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); t.Failed() {
		return
	}
	untyped := dynamic.NewForConfigOrDie(cfg).Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace("default")
	if list, err := untyped.List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != writers || list.Items[0].GetKind() != "ConfigMap" {
		t.Errorf("listed %v, error %v", list, err)
	}
	for range writers {
		name := <-added
		if err := untyped.Delete(t.Context(), name, metav1.DeleteOptions{}); err != nil {
			t.Error(err)
		}
		if _, err := typed.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("%s after deletion: %v", name, err)
		}
	}
}

func TestAllow(t *testing.T) {
	s := inMemory(t, memcluster.New(memcluster.Options{Allow: func(a authorizationv1.ResourceAttributes) bool {
		return a.Resource != "configmaps" || a.Verb != "create"
	}}))
	s.refused(403, `cannot create resource "configmaps" in API group "" in the namespace "in-memory"`, "POST", configMaps, configMap("name: a", ""))
	s.want(403, "APPLY", configMaps+"/a?fieldManager=m", configMap("name: a", ""))
	s.await(configMaps, count(0))
}

func TestWatchEnds(t *testing.T) {
	t.Parallel()
	s := inMemory(t, memcluster.New(memcluster.Options{}))
	read := func(ctx context.Context, query string, then func()) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.cfg.Host+"/api/v1/pods?watch=1"+query, nil)
		if err != nil {
			t.Fatal(err)
		}
		resp, err := s.client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		go then()
		_, err = io.ReadAll(resp.Body)
		return err
	}
	if err := read(t.Context(), "&timeoutSeconds=1", func() {}); err != nil {
		t.Errorf("at its timeout: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := read(ctx, "", cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
}

func TestClusterNotMadeByNew(t *testing.T) {
	for _, cluster := range []*memcluster.Cluster{nil, {}} {
		if _, err := kubernetes.NewForConfigOrDie(cluster.Config()).Discovery().ServerVersion(); !strings.Contains(fmt.Sprint(err), "New") {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzRequests checks that no request makes the cluster panic, hang or answer with anything but JSON.
func FuzzRequests(f *testing.F) {
	paths := []string{configMaps, secrets, services, pods, deployments, jobs, widgets, definitions, "/api/v1/namespaces", "/apis/apps/v1/namespaces/NS/daemonsets"}
	for i, body := range []string{
		configMap("name: a", "k: v"), `{metadata: {name: a}, stringData: {k: v}}`, `{metadata: {name: a}, spec: {ports: [{port: 1}]}}`,
		`{metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}`, workload("Deployment", "a", ""), job("a", ""),
		widget("size: 1"), widgetDefinition(widgetSchema), `metadata: {name: a}`, workload("DaemonSet", "a", ""),
	} {
		f.Add(uint8(i), strings.ReplaceAll(body, "NS", "in-memory"), `{"metadata":{"labels":null,"annotations":null},"spec":null}`)
	}
	f.Fuzz(func(t *testing.T, which uint8, body, patch string) {
		s := inMemory(t, memcluster.New(memcluster.Options{}))
		collection := paths[int(which)%len(paths)]
		if collection == widgets {
			s.want(201, "POST", definitions, widgetDefinition(widgetSchema))
		}
		created := s.raw("POST", "application/yaml", collection, body)
		if name := text(created, "metadata", "name"); name != "" {
			for _, method := range methods {
				s.raw(method[0], method[1], collection+"/"+name+"?fieldManager=m", patch)
			}
			s.raw("DELETE", "application/json", collection+"/"+name, "")
		}
	})
}

func (s *session) raw(method, contentType, path, body string) (reply tree) {
	resp := s.send(method, contentType, path, body)
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil || reply["kind"] == nil {
		s.t.Fatalf("%s %s: reply %v, error %v", method, path, reply, err)
	}
	return reply
}
