package apply_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/merge"
)

type objectList = []*unstructured.Unstructured

// story follows one object through a series of deployments and outside edits.
type story struct {
	*testing.T
	cluster   *testcluster.Cluster
	namespace string
	client    *apply.Client
	traffic   *faults.Injector
	// request holds the options of the next deployments, and what went before.
	request apply.Request
	subject *unstructured.Unstructured
}

func newStory(t *testing.T, method apply.Method) *story {
	t.Parallel()
	cluster := testcluster.Shared(t)
	s := &story{T: t, cluster: cluster, namespace: cluster.Namespace(t), traffic: &faults.Injector{}}
	s.request.Method = method
	s.client = s.clientFor(s.traffic.Config(cluster.Config()), "")
	return s
}

// underBoth tells a story server-side and client-side.
func underBoth(t *testing.T, tell func(s *story)) {
	t.Parallel()
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) { tell(newStory(t, method)) })
	}
}

func (s *story) serverSide() bool { return s.request.Method == apply.ServerSide }

func (s *story) clientFor(cfg *rest.Config, manager string) *apply.Client {
	client, err := apply.New(cfg, apply.Options{FieldManager: manager})
	s.must(err)
	return client
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func parseObject(t testing.TB, text string) *unstructured.Unstructured {
	t.Helper()
	tree, err := yamltree.Decode([]byte(text), yamltree.Integers)
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return &unstructured.Unstructured{Object: tree.(map[string]any)}
}

// object parses YAML, in which NS stands for the story's namespace.
func (s *story) object(text string) *unstructured.Unstructured {
	s.Helper()
	object := parseObject(s, strings.ReplaceAll(text, "NS", s.namespace))
	if !slices.Contains([]string{"CustomResourceDefinition", "Namespace", "ClusterRole"}, object.GetKind()) && object.GetNamespace() == "" {
		object.SetNamespace(s.namespace)
	}
	return object
}

func (s *story) live() *unstructured.Unstructured {
	s.Helper()
	live, err := s.client.Read(s.Context(), objectList{s.subject}, apply.ReadOptions{})
	s.must(err)
	return live[0]
}

// plan also checks that planning writes nothing and modifies no input.
func (s *story) plan(text string) (*apply.Change, error) {
	s.Helper()
	s.subject = s.object(text)
	request := s.request
	request.Desired, request.Live = s.subject, s.live()
	inputs := func() string { return asJSON(append(objectList{request.Desired, request.Live}, request.Previous...)) }
	before, writes := inputs(), len(s.traffic.Requests(faults.Writes))
	change, err := s.client.Plan(s.Context(), request)
	if len(s.traffic.Requests(faults.Writes)) != writes || inputs() != before {
		s.Fatal("Plan wrote to the cluster, or modified its input")
	}
	return change, err
}

func (s *story) commit(change *apply.Change) *unstructured.Unstructured {
	s.Helper()
	stored, err := s.client.Commit(s.Context(), change)
	s.must(err)
	s.request.Previous, s.request.Adopt = objectList{s.subject}, false
	return stored
}

// deploy plans and commits. It checks that the plan foretold the outcome, and
// that the same again would be no change, known without asking.
func (s *story) deploy(text string) *apply.Change {
	s.Helper()
	change, err := s.plan(text)
	s.must(err)
	stored := s.commit(change)
	if change.Action == apply.Update && !s.request.Local {
		for _, field := range merge.Diff(change.Result.Object, stored.Object, merge.Options{}) {
			if path := field.Path.String(); !containsOneOf(path, "status", "revision", "clusterIP", "odePort") {
				s.Errorf("%s was planned as %v and became %v", path, field.Before, field.After)
			}
		}
	}
	if change.Action == apply.Recreate {
		return change
	}
	again := s.request
	again.Desired, again.Live = s.subject, stored
	asked := len(s.traffic.Requests(faults.Path(http.MethodPatch, "")))
	repeat, err := s.client.Plan(s.Context(), again)
	s.must(err)
	if repeat.Action != apply.Unchanged {
		s.Errorf("the same again is %s: %v %v", repeat.Action, repeat.Fields, repeat.Ownership)
	}
	if len(repeat.Conflicts) == 0 && len(s.traffic.Requests(faults.Path(http.MethodPatch, ""))) > asked {
		s.Errorf("the same again needed a dry run: %s", asJSON(stored))
	}
	return change
}

func containsOneOf(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

func (s *story) refused(text string, reason apply.Reason) apply.RefusedError {
	s.Helper()
	change, err := s.plan(text)
	var refused *apply.RefusedError
	if !errors.As(err, &refused) || refused.Reason != reason || change == nil || change.Result == nil {
		s.Fatalf("want a refusal for %s with a change, got %#v", reason, err)
	}
	return *refused
}

func (s *story) conflicts(text string) []apply.Conflict {
	s.Helper()
	change, err := s.plan(text)
	var conflicts *apply.ConflictError
	if !errors.As(err, &conflicts) || change == nil {
		s.Fatalf("want conflicts with a change, got %v", err)
	}
	return conflicts.Conflicts
}

func (s *story) answer(resolution apply.Resolution) {
	s.request.OnConflict = func(apply.Conflict) apply.Resolution { return resolution }
}

// edit merges a patch into the live object, as a person would.
func (s *story) edit(patch string) {
	s.Helper()
	s.patchAs("editor", "application/merge-patch+json", patch)
}

func (s *story) patchAs(manager, contentType, patch string) {
	s.Helper()
	resource, err := s.client.Resolve(s.Context(), s.subject.GroupVersionKind())
	s.must(err)
	cfg := s.cluster.Config()
	client, err := rest.HTTPClientFor(cfg)
	s.must(err)
	root := "/apis/"
	if resource.Group == "" {
		root = "/api/"
	}
	address := fmt.Sprintf("%s%s%s/namespaces/%s/%s/%s?fieldManager=%s", cfg.Host, root, s.subject.GetAPIVersion(), s.namespace, resource.Name, s.subject.GetName(), manager)
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPatch, address, strings.NewReader(asJSON(parseObject(s, patch).Object)))
	s.must(err)
	request.Header.Set("Content-Type", contentType)
	response, err := client.Do(request)
	s.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.Fatalf("patching %s: %s", patch, response.Status)
	}
}

func (s *story) kubectl(stdin string, args ...string) string {
	s.Helper()
	out, err := s.cluster.Kubectl(s, strings.ReplaceAll(stdin, "NS", s.namespace), append([]string{"-n", s.namespace}, args...)...)
	s.must(err)
	return out
}

// setUp applies objects that the story only needs to be there.
func (s *story) setUp(texts ...string) {
	s.Helper()
	var objects objectList
	for _, text := range texts {
		objects = append(objects, s.object(text))
	}
	client := s.clientFor(s.cluster.Config(), "set-up")
	_, err := client.Apply(s.Context(), objects, apply.ApplyOptions{})
	s.must(err)
	if objects[0].GetKind() == "CustomResourceDefinition" {
		_, err = client.Resolve(s.Context(), s.object(gadgetWith("")).GroupVersionKind())
		s.must(err)
	}
}

// expect compares pairs of a path in the live object and its value as JSON.
func (s *story) expect(pairs ...string) {
	s.Helper()
	live := s.live()
	for i := 0; i < len(pairs); i += 2 {
		path, err := merge.ParsePath(pairs[i])
		s.must(err)
		if value, _ := path.Get(live.Object); asJSON(value) != pairs[i+1] {
			s.Errorf("%s is %s, want %s", path, asJSON(value), pairs[i+1])
		}
	}
}

// expectManagers compares the live object's entries, the controllers' aside.
func (s *story) expectManagers(want string) {
	s.Helper()
	var got []string
	for _, entry := range s.live().GetManagedFields() {
		if entry.Subresource == "" && entry.Manager != "kube-controller-manager" {
			got = append(got, entry.Manager+"/"+string(entry.Operation))
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		s.Errorf("the managers are %v, want %s", got, want)
	}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

const webContainer = "spec.template.spec.containers[name=web]"

// web is a paused Deployment; each argument is more flow-style YAML.
type web struct{ tag, labels, spec, template, pod, container string }

func (w web) String() string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {app: web, %s}},
  spec: {paused: true, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}, %s},
    spec: {containers: [{name: web, image: "example.invalid/web:%s", %s}], %s}}, %s}}`,
		w.labels, w.template, cmp.Or(w.tag, "1"), w.container, w.pod, w.spec)
}

func configMapWith(rest string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, ` + rest + `}`
}

func secretWith(rest string) string {
	return `{apiVersion: v1, kind: Secret, metadata: {name: login}, ` + rest + `}`
}

func serviceWith(spec string) string {
	return `{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {` + spec + `}}`
}

func jobWith(tag, rest string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: task}, spec: {suspend: true,
  template: {spec: {restartPolicy: Never, containers: [{name: task, image: "example.invalid/task:` + tag + `"}]}}, ` + rest + `}}`
}

func gadgetCRD(spec string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.NS.example.test},
  spec: {group: NS.example.test, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, ` + spec + `}}}}}]}}`
}

const gadgetSchema = `properties: {size: {type: integer}, colour: {type: string}, shape: {type: string}, note: {type: string},
  parts: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
    items: {type: object, required: [name], properties: {name: {type: string}, count: {type: integer}}}}}`

func gadgetWith(spec string) string {
	return `{apiVersion: NS.example.test/v1, kind: Gadget, metadata: {name: g}, spec: {` + spec + `}}`
}

// eventually is for what the server takes a moment to notice, such as a policy.
func (s *story) eventually(try func() error) {
	s.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			s.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
