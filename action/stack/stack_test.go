package stack_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/stack"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// rig is one stack's namespace on the shared control plane.
type rig struct {
	*testing.T
	cluster   *testcluster.Cluster
	namespace string
	client    *action.Client
	admin     *apply.Client
	in        faults.Injector
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, cluster: testcluster.Shared(t)}
	r.namespace = r.cluster.Namespace(t)
	r.client = must(action.New(r.in.Config(r.cluster.Config()), action.Options{}))(t)
	r.admin = must(apply.New(r.cluster.Config(), apply.Options{}))(t)
	return r
}

// release reads "name<need need". In the documents NS stands for the rig's namespace.
func (r *rig) release(spec string, documents ...string) stack.Release {
	name, needs, _ := strings.Cut(spec, "<")
	c := must(chart.New([]chart.File{{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		{Name: "templates/all.yaml", Data: []byte(strings.ReplaceAll(strings.Join(documents, "\n---\n"), "NS", r.namespace))}}, chart.LoadOptions{}))(r)
	return stack.Release{ID: name, Key: release.Key{Namespace: r.namespace, Name: name}, Source: render.Chart(c, render.ChartOptions{}), Needs: strings.Fields(needs)}
}

func (r *rig) stack(releases ...stack.Release) stack.Stack {
	return stack.Stack{Client: r.client, Name: r.namespace, Releases: releases}
}

// deploy returns the outcomes as "a=deployed b=skipped".
func (r *rig) deploy(s stack.Stack, opts stack.Options) (string, error) {
	return outcomes(s.Deploy(r.Context(), opts))
}

func outcomes(result *stack.Result, err error) (string, error) {
	var words []string
	if result != nil {
		for _, r := range result.Releases {
			words = append(words, fmt.Sprintf("%s=%s", r.Key.Name, r.Outcome))
		}
	}
	return strings.Join(words, " "), err
}

// refused deploys, and expects an error with nothing written.
func (r *rig) refused(s stack.Stack) error {
	r.Helper()
	r.in.Reset()
	_, err := r.deploy(s, stack.Options{})
	if writes := r.in.Requests(faults.Writes); err == nil || len(writes) > 0 {
		r.Fatalf("got %v, and the writes %v", err, writes)
	}
	return err
}

// configMaps returns "name=value@release" for each ConfigMap of a release.
func (r *rig) configMaps() string {
	var found []string
	for _, o := range must(r.admin.List(r.Context(), schema.GroupVersionKind{Kind: "ConfigMap"}, r.namespace, "app.kubernetes.io/managed-by=Helm"))(r) {
		found = append(found, fmt.Sprintf("%s=%s@%s", o.GetName(), nested.Text(o.Object, "data", "v"), o.GetAnnotations()["meta.helm.sh/release-name"]))
	}
	return strings.Join(found, " ")
}

func (r *rig) uid(name string) string {
	r.Helper()
	live := must(r.admin.Get(r.Context(), schema.GroupVersionKind{Kind: "ConfigMap"}, r.namespace, name))(r)
	if live == nil {
		r.Fatalf("the ConfigMap %s is gone", name)
	}
	return string(live.GetUID())
}

func (r *rig) equal(got, want string) {
	r.Helper()
	if got != want {
		r.Fatalf("got  %q\nwant %q", got, want)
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

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n  v: '%s'", name, value)
}

const (
	crd = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.NS.example.test}
spec:
  group: NS.example.test
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer} } } } } } }`
	// neverReady fails a release that waits, as no kubelet runs.
	neverReady = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: slow}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }"
)

func gadget(spec string) string {
	return `{{ if .Capabilities.APIVersions.Has "NS.example.test/v1/Gadget" }}` + "\napiVersion: NS.example.test/v1\nkind: Gadget\nmetadata: {name: g}\nspec: {" + spec + "}\n{{ end }}"
}

func TestALaterReleaseIsCheckedAsIfTheEarlierWereThere(t *testing.T) {
	r := newRig(t)
	with := func(documents ...string) stack.Stack {
		app := r.release("app<operator", documents...)
		app.Key.Namespace += "-app"
		return r.stack(app, r.release("operator", crd, "apiVersion: v1\nkind: Namespace\nmetadata: {name: NS-app}"))
	}
	for document, want := range map[string]apply.Reason{
		gadget("size: large"): apply.ReasonInvalid,
		gadget("colour: red"): apply.ReasonUnknownField,
		"apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec: {ports: [{port: 70000}]}": apply.ReasonInvalid,
	} {
		r.equal(string(as[*apply.RefusedError](t, r.refused(with(document))).Reason), string(want))
	}
	_ = as[*apply.UnknownKindError](t, r.refused(with("apiVersion: NS.example.test/v1\nkind: Gagdet\nmetadata: {name: g}")))

	s := with(gadget("size: 1"), configMap("a", "1"))
	var file bytes.Buffer
	if err := must(s.Plan(t.Context(), stack.Options{}))(t).Save(&file); err != nil {
		t.Fatal(err)
	}
	plan := must(stack.ReadPlan(&file))(t)
	r.equal(fmt.Sprint(len(plan.Releases[1].Plan.Changes)), "2")
	r.equal(must(outcomes(s.Execute(t.Context(), plan, stack.Options{})))(t), "operator=deployed app=deployed")
	if _, err := s.Execute(t.Context(), plan, stack.Options{}); !errors.Is(err, action.ErrStalePlan) {
		t.Errorf("executed twice: %v", err)
	}
	r.in.Reset()
	r.equal(must(r.deploy(s, stack.Options{}))(t)+fmt.Sprint(r.in.Requests(faults.Writes), must(s.Drift(t.Context(), action.DriftOptions{}))(t).Empty()), "operator=unchanged app=unchanged[] true")

	r.equal(must(outcomes(s.Uninstall(t.Context(), action.UninstallOptions{})))(t), "operator=uninstalled app=uninstalled")
	r.equal(fmt.Sprint(len(must(s.Drift(t.Context(), action.DriftOptions{}))(t).Missing)), "2")
}

func TestALookupOfAnEarlierReleaseIsMadeAgainInItsTurn(t *testing.T) {
	r := newRig(t)
	s := r.stack(r.release("base", configMap("a", "1")), r.release("app<base", configMap("b", `{{ (lookup "v1" "ConfigMap" "NS" "a").metadata.uid }}`)))
	var asked []bool
	must(r.deploy(s, stack.Options{Approve: func(p *stack.Plan) error { asked = append(asked, p.Releases[1].Provisional); return nil }}))(t)
	r.equal(fmt.Sprint(r.configMaps(), asked), "a=1@base b="+r.uid("a")+"@app[true false]")
}

func TestAReleaseThatIsPlannedAgainDeletesWhatItThenDrops(t *testing.T) {
	r := newRig(t)
	app := r.release("app<base", `{{ if not (dig "metadata" "uid" "" (lookup "v1" "ConfigMap" "NS" "a")) }}`+"\n"+configMap("stand-in", "1")+"\n{{ end }}")
	must(r.deploy(r.stack(r.release("base"), app), stack.Options{}))(t)
	s := r.stack(r.release("base", configMap("a", "1")), app)
	s.Releases[0].Options.Apply.NoPreflight = true // a dry run would give it a UID
	must(r.deploy(s, stack.Options{}))(t)
	r.equal(r.configMaps(), "a=1@base")
}

func TestAFailure(t *testing.T) {
	r := newRig(t)
	at := func(v string, more ...string) stack.Stack {
		failing := r.release("app<base", append(more, configMap("app", v))...)
		failing.Options.Run = action.RunOptions{Wait: action.WaitReady, Timeout: 5 * time.Second}
		return r.stack(r.release("base", configMap("base", v), configMap("base-"+v, v)), failing, r.release("last<app", configMap("last", v)))
	}
	must(r.deploy(at("1"), stack.Options{}))(t)
	first := r.configMaps()

	s := at("2", neverReady)
	s.Releases = append([]stack.Release{r.release("new", configMap("new", "2"))}, s.Releases...)
	s.Releases[1].Needs = []string{"new"}
	got, err := r.deploy(s, stack.Options{AllOrNothing: true})
	r.equal(as[*stack.ReleaseError](t, err).ID+" "+got, "app new=undone base=undone app=failed last=skipped")
	r.equal(r.configMaps(), first)

	s = at("3", strings.Replace(neverReady, "slow", "slower", 1))
	s.Releases = append(s.Releases, r.release("aside", configMap("aside", "3")))
	got, err = r.deploy(s, stack.Options{})
	_ = as[*apply.NotReadyError](t, err)
	r.equal(got, "base=deployed app=failed last=skipped aside=deployed")
}

func TestHandovers(t *testing.T) {
	for name, c := range map[string]struct{ old, new string }{"giver first": {"old", "new<old"}, "taker first": {"old<new", "new"}, "in parallel": {"old", "new"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			must(r.deploy(r.stack(r.release("old", configMap("data", "1"))), stack.Options{}))(t)
			uid := r.uid("data")
			overlap := r.refused(r.stack(r.release(c.old, configMap("data", "1")), r.release(c.new, configMap("data", "2"))))
			r.equal(as[*stack.OverlapError](t, overlap).Object.Name, "data")

			moved := r.stack(r.release(c.old), r.release(c.new, configMap("data", "2")))
			failing := moved
			failing.Releases = append(slices.Clone(moved.Releases), r.release("last<old new", neverReady))
			failing.Releases[2].Options.Run.Timeout = 3 * time.Second
			if _, err := r.deploy(failing, stack.Options{AllOrNothing: true}); err == nil {
				t.Fatal("no failure")
			}
			r.equal(r.configMaps()+r.uid("data"), "data=1@old"+uid)
			if name != "taker first" { // or Helm 4's next apply would conflict
				r.equal(r.ofData("{.metadata.managedFields[*].operation}"), "Apply")
			}
			must(r.deploy(moved, stack.Options{}))(t)
			r.equal(r.configMaps()+r.uid("data"), "data=2@new"+uid)
		})
	}
}

func TestAnObjectThatIsHandedOverHasTheOwnersOfItsNewManifest(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		for _, c := range []struct{ old, new, owners string }{
			{"old", "new<old", "other"}, {"old", "new<old", "other owner"}, {"old<new", "new", "other"}, {"old<new", "new", "other owner"},
		} {
			t.Run(fmt.Sprint(method, c), func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				stackOf := func(releases ...stack.Release) stack.Stack {
					for i := range releases {
						releases[i].Options.Apply.Method = method
					}
					return r.stack(releases...)
				}
				parent, other, data := configMap("owner", "0"), configMap("other", "0"), configMap("data", "1")
				must(r.deploy(stackOf(r.release("old", parent, other)), stack.Options{}))(t)
				reference := func(name string) string {
					return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "name": %q, "uid": %q}`, name, r.uid(name))
				}
				owned := strings.Replace(data, "name: data", "name: data, ownerReferences: ["+reference("owner")+"]", 1)
				must(r.deploy(stackOf(r.release("old", parent, other, owned)), stack.Options{}))(t)
				must(r.cluster.Kubectl(t, "", "-n", r.namespace, "patch", "configmap", "data", "-p", `{"metadata": {"ownerReferences": [`+reference("other")+`]}}`))(t)

				uid, moved := r.uid("data"), stackOf(r.release(c.old, parent, other), r.release(c.new, owned))
				if c.owners == "other" {
					moved = stackOf(r.release(c.old, other), r.release(c.new, data))
				}
				must(moved.Execute(t.Context(), must(moved.Plan(t.Context(), stack.Options{}))(t), stack.Options{}))(t)
				owners := slices.Sorted(strings.FieldsSeq(r.ofData("{.metadata.ownerReferences[*].name}")))
				r.equal(r.uid("data")+" "+strings.Join(owners, " "), uid+" "+c.owners)
			})
		}
	}
}

// ofData evaluates a JSONPath template on the ConfigMap named data.
func (r *rig) ofData(template string) string {
	return must(r.cluster.Kubectl(r.T, "", "-n", r.namespace, "get", "configmap", "data", "-o", "jsonpath="+template))(r)
}

func TestARenamedReleaseIsUninstalledOnlyOnRequest(t *testing.T) {
	r := newRig(t)
	must(r.deploy(r.stack(r.release("old", configMap("data", "1"), configMap("own", "1"))), stack.Options{}))(t)
	uid, renamed := r.uid("data"), r.stack(r.release("new", configMap("data", "1")))
	planned := must(renamed.Plan(t.Context(), stack.Options{Prune: true}))(t)
	r.equal(fmt.Sprint(len(planned.Handovers), len(planned.Departed[0].Plan.Changes)), "1 1")
	r.equal(must(renamed.Deploy(t.Context(), stack.Options{}))(t).Departed[0].Name+" "+r.configMaps(), "old data=1@new own=1@old")
	r.equal(must(r.deploy(renamed, stack.Options{Prune: true}))(t), "new=unchanged old=uninstalled")
	r.equal(r.configMaps()+r.uid("data"), "data=1@new"+uid)
}

func TestTwoRunsOfOneStack(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for _, releases := range [][]string{{"a", "b<a"}, {"b", "a<b"}} {
		var s []stack.Release
		for _, spec := range releases {
			s = append(s, r.release(spec, configMap(spec[:1], "1")))
		}
		wg.Go(func() {
			if _, err := r.deploy(r.stack(s...), stack.Options{}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	r.equal(r.configMaps(), "a=1@a b=1@b")
}

func TestAnErrorOfApproveComesBackWithNothingWritten(t *testing.T) {
	r, no := newRig(t), errors.New("no")
	_, err := r.deploy(r.stack(r.release("a", configMap("a", "1"))), stack.Options{Approve: func(*stack.Plan) error { return no }})
	if err != no || len(r.in.Requests(faults.Writes)) > 0 { //nolint:errorlint // it must be the very error
		t.Errorf("got %v, and the writes %v", err, r.in.Requests(faults.Writes))
	}
}

func TestBadStacks(t *testing.T) {
	r := &rig{T: t, namespace: "ns", client: new(action.Client)}
	for want, releases := range map[string][]stack.Release{
		"dependency cycle: a needs c needs b needs a":    {r.release("a<c"), r.release("b<a"), r.release("c<b")},
		`release a needs "z", which is not in the stack`: {r.release("a<z")},
		"release a is listed twice":                      {r.release("a"), r.release("a")},
	} {
		_, err := r.stack(releases...).Plan(t.Context(), stack.Options{})
		if fmt.Sprint(err) != want || !errors.Is(err, stack.ErrInvalid) && !errors.As(err, new(*action.CycleError)) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestParseFile(t *testing.T) {
	const file = "releases:\n- {name: web, chart: ./web, version: '1.10', needs: [db, other/cache], values: [a.yaml, {size: 3}], createNamespace: false}\n- {name: db, namespace: data, chart: repo/db}"
	for _, text := range []string{file, "\uFEFF# a comment\r\n\r\n" + strings.ReplaceAll(file, "\n", "\r\n")} {
		const want = "[{ns/web ./web 1.10 [{a.yaml map[]} { map[size:3]}] [data/db other/cache] false} {data/db repo/db  [] [] true}]"
		if got := fmt.Sprint(must(stack.ParseFile([]byte(text), "ns"))(t)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	for text, field := range map[string]string{
		"helmDefaults: {}\n" + file:                           "helmDefaults",
		"releases: [{name: a, chart: a, labels: {}}]":         "releases[0].labels",
		"releases: [{name: a, chart: a, version: 1.1}]":       "releases[0].version",
		file + "\n" + file:                                    "",
		"releases: [{name: a, chart: a, values: [a.gotmpl]}]": "releases[0].values",
		"releases: [{name: a}]":                               "releases[0]",
		"":                                                    "releases",
	} {
		_, err := stack.ParseFile([]byte(text), "ns")
		if got := as[*stack.FileError](t, err).Field; got != field {
			t.Errorf("%q: the fault is in %q, want %q", text, got, field)
		}
	}
}
