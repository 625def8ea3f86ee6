package action_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// rig is one release's world on the shared control plane.
type rig struct {
	*testing.T
	cluster *testcluster.Cluster
	client  *action.Client
	admin   *apply.Client // outside the injector, under another field manager
	key     release.Key
	group   string // an API group that only this test uses
	in      faults.Injector

	mu     sync.Mutex
	events []action.Event
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, cluster: testcluster.Shared(t)}
	r.key = release.Key{Namespace: r.cluster.Namespace(t), Name: "web"}
	r.group = r.key.Namespace + ".example.test"
	r.client = must(action.New(r.in.Config(r.cluster.Config()), action.Options{}))(t)
	r.admin = must(apply.New(r.cluster.Config(), apply.Options{FieldManager: "someone"}))(t)
	return r
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func as[E error](t testing.TB, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("want a %T, got: %v", found, err)
	}
	return found
}

func (r *rig) kubelet() {
	testkubelet.Run(r.T, r.cluster.Config(), testkubelet.Options{Namespace: r.key.Namespace})
}

// chart makes a chart of pairs of file name and content, in which GROUP stands
// for the rig's API group.
func (r *rig) chart(pairs ...string) *chart.Chart {
	r.Helper()
	files := []chart.File{{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n")}}
	for pair := range slices.Chunk(pairs, 2) {
		files = append(files, chart.File{Name: pair[0], Data: []byte(strings.ReplaceAll(pair[1], "GROUP", r.group))})
	}
	return must(chart.New(files, chart.LoadOptions{}))(r)
}

// source makes a chart whose one template holds the documents.
func (r *rig) source(documents ...string) render.Source {
	r.Helper()
	return render.Chart(r.chart("templates/all.yaml", strings.Join(documents, "\n---\n")), render.ChartOptions{})
}

func (r *rig) values(set string) values.Values {
	r.Helper()
	return must(values.Flags{Set: []string{set}}.Values())(r)
}

func (r *rig) try(source render.Source, opts action.DeployOptions) (*action.Result, error) {
	opts.OnEvent = r.record
	return r.client.Deploy(r.Context(), r.key, source, opts)
}

func (r *rig) deploy(source render.Source, opts action.DeployOptions) *action.Result {
	r.Helper()
	return must(r.try(source, opts))(r)
}

// refused deploys, and expects an error with nothing written but the lock,
// which is gone again.
func (r *rig) refused(source render.Source, opts action.DeployOptions) error {
	r.Helper()
	notLock := func(r faults.Request) bool { return !strings.Contains(r.Path+string(r.Body), "fairlead.lock.") }
	before := len(r.in.Requests(faults.Writes, notLock))
	_, err := r.try(source, opts)
	if writes := r.in.Requests(faults.Writes, notLock)[before:]; len(writes) > 0 {
		r.Fatalf("wrote: %v", writes)
	}
	if must(r.admin.Get(r.Context(), schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, r.key.Location().Namespace, "fairlead.lock.v1."+r.key.Name))(r) != nil {
		r.Fatal("the lock is left")
	}
	if err == nil {
		r.Fatal("the deploy succeeded")
	}
	return err
}

func (r *rig) writesNothing(fn func()) {
	r.Helper()
	before := len(r.in.Requests(faults.Writes))
	fn()
	if writes := r.in.Requests(faults.Writes)[before:]; len(writes) > 0 {
		r.Fatalf("wrote: %v", writes)
	}
}

func (r *rig) uninstall() *action.Result {
	r.Helper()
	return must(r.client.Uninstall(r.Context(), r.key, action.UninstallOptions{OnEvent: r.record}))(r)
}

func (r *rig) record(e action.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}

// seen returns and forgets the names of the objects in the events of one type.
func (r *rig) seen(kind action.EventType) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	r.events = slices.DeleteFunc(r.events, func(e action.Event) bool {
		if e.Type == kind {
			names = append(names, e.Object.Name)
		}
		return e.Type == kind
	})
	return strings.Join(names, " ")
}

// get returns the live object that "Kind/name" names, or nil.
func (r *rig) get(name string) *unstructured.Unstructured {
	r.Helper()
	kind, name, _ := strings.Cut(name, "/")
	group := map[string]string{"Deployment": "apps", "StatefulSet": "apps", "Job": "batch", "Gadget": r.group, "CustomResourceDefinition": "apiextensions.k8s.io"}[kind]
	return must(r.admin.Get(r.Context(), schema.GroupVersionKind{Group: group, Kind: kind}, r.key.Namespace, name))(r)
}

// field prints a live field, or "absent".
func (r *rig) field(name, path string) string {
	r.Helper()
	if object := r.get(name); object != nil {
		if value, found := must(merge.ParsePath(path))(r).Get(object.Object); found {
			return fmt.Sprint(value)
		}
	}
	return "absent"
}

// configMaps returns "name=value" for each ConfigMap that configMap made.
func (r *rig) configMaps() string {
	r.Helper()
	var found []string
	for _, o := range must(r.admin.List(r.Context(), schema.GroupVersionKind{Kind: "ConfigMap"}, r.key.Namespace, ""))(r) {
		if value, ok, _ := unstructured.NestedString(o.Object, "data", "v"); ok {
			found = append(found, o.GetName()+"="+value)
		}
	}
	return strings.Join(found, " ")
}

// history returns "1:superseded 2:deployed" and the like.
func (r *rig) history() string {
	r.Helper()
	summaries, err := r.client.History(r.Context(), r.key)
	if err != nil && !errors.Is(err, action.ErrNotFound) {
		r.Fatal(err)
	}
	var words []string
	for _, s := range summaries {
		words = append(words, fmt.Sprintf("%d:%s", s.Revision, s.Status))
	}
	return strings.Join(words, " ")
}

func (r *rig) kubectl(stdin string, args ...string) string {
	r.Helper()
	return must(r.cluster.Kubectl(r.T, strings.ReplaceAll(stdin, "GROUP", r.group), append(args, "-n", r.key.Namespace)...))(r)
}

func (r *rig) equal(got, want string) {
	r.Helper()
	if got != want {
		r.Fatalf("got  %q\nwant %q", got, want)
	}
}

func (r *rig) contains(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  v: '%s'", name, value)
}

func annotated(document string, annotations string) string {
	return strings.Replace(document, "metadata:\n", "metadata:\n  annotations: {"+annotations+"}\n", 1)
}

func service(name string, port int, extra string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata:\n  name: %s\nspec:\n  type: NodePort\n  ports:\n  - port: %d\n    %s", name, port, extra)
}

// deployment takes the lines of its spec that vary, and its pods' outcome.
func deployment(tag, spec string, outcome testkubelet.Outcome) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  %s
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {testkubelet/outcome: "%s"}}
    spec:
      containers: [{name: web, image: "example.invalid/web:%s"}]`, spec, outcome, tag)
}

func job(name, tag string, outcome testkubelet.Outcome) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata:
  name: %s
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {testkubelet/outcome: "%s", testkubelet/log: "tried made-up-password, no such table"}}
    spec:
      restartPolicy: Never
      containers: [{name: run, image: "example.invalid/run:%s"}]`, name, outcome, tag)
}

func hook(document, events string, more ...string) string {
	return annotated(document, strings.Join(append(more, `helm.sh/hook: "`+events+`"`), ", "))
}

const secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\nstringData:\n  password: made-up-password"

func crd(properties string) string {
	return `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgets.GROUP
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` + properties + ` } } } } }`
}

func gadget(spec string) string {
	return "apiVersion: GROUP/v1\nkind: Gadget\nmetadata:\n  name: g\nspec: {" + spec + "}"
}

const (
	sized    = "size: {type: integer}"
	coloured = "size: {type: integer}, colour: {type: string}"
)

var plain action.DeployOptions
