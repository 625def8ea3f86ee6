package merge

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

const us = "fairlead"

// server is the judge of the package's predictions. It runs no controllers, so
// objects change only when a test changes them.
type server struct {
	*testcluster.Cluster
	client    dynamic.Interface
	discovery discovery.DiscoveryInterface
	mapper    *restmapper.DeferredDiscoveryRESTMapper
	namespace string
}

func startServer(t *testing.T) server {
	cluster := testcluster.Start(t, testcluster.Options{NoControllers: true})
	config := cluster.Config()
	config.WarningHandler = rest.NoWarnings{}
	d := discovery.NewDiscoveryClientForConfigOrDie(config)
	return server{
		Cluster: cluster, client: dynamic.NewForConfigOrDie(config), discovery: d,
		mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(d)),
	}
}

func (s server) in(t *testing.T) server {
	s.namespace = s.Namespace(t)
	return s
}

// send makes one request about an object, in the test's namespace.
func (s server) send(o object, do func(dynamic.ResourceInterface, *unstructured.Unstructured) (*unstructured.Unstructured, error)) (object, error) {
	u := &unstructured.Unstructured{Object: o}
	gvk := u.GroupVersionKind()
	mapping, err := s.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, err
	}
	var resource dynamic.ResourceInterface = s.client.Resource(mapping.Resource)
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		resource = s.client.Resource(mapping.Resource).Namespace(s.namespace)
	}
	if u, err = do(resource, u); err != nil {
		return nil, err
	}
	return u.Object, nil
}

func (s server) apply(o object, manager string, force bool, dryRun ...string) (object, error) {
	return s.send(o, func(r dynamic.ResourceInterface, u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.Apply(context.Background(), u.GetName(), u, metav1.ApplyOptions{FieldManager: manager, Force: force, DryRun: dryRun})
	})
}

func (s server) update(o object, manager string, dryRun ...string) (object, error) {
	return s.send(o, func(r dynamic.ResourceInterface, u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.Update(context.Background(), u, metav1.UpdateOptions{FieldManager: manager, DryRun: dryRun})
	})
}

func (s server) create(o object, manager string) (object, error) {
	return s.send(o, func(r dynamic.ResourceInterface, u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.Create(context.Background(), u, metav1.CreateOptions{FieldManager: manager})
	})
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	}) != nil {
		t.Fatal(last)
	}
}

// effort scales the random tests by FAIRLEAD_EFFORT, for a longer search.
func effort(rounds int) int {
	factor, _ := strconv.Atoi(os.Getenv("FAIRLEAD_EFFORT"))
	return rounds * max(factor, 1)
}

func TestAgainstServer(t *testing.T) {
	s := startServer(t)
	crd := load(t, "widgets.yaml")[0]
	liveCRD, err := s.apply(crd, us, false)
	check(t, err)
	wantSettled(t, liveCRD, crd, Options{})
	eventually(t, func() error {
		s.mapper.Reset()
		_, err := s.in(t).apply(parse(t, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: probe}}`), us, false)
		return err
	})
	for name, test := range map[string]func(*testing.T, server){
		"Unchanged":  testUnchangedIsNeverWrong,
		"Conflicts":  testPredictionsOverHistories,
		"ClientSide": testClientSideUpgrades,
		"Transfer":   testTransfer,
		"OpenAPI":    testSchemaFromOpenAPI,
		"APIService": testAPIService,
		"NodePort":   testSharedNodePort,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s.in(t))
		})
	}
}

// wantSettled checks that an object that was just applied needs no more work.
func wantSettled(t *testing.T, live, desired object, opts Options) {
	t.Helper()
	drift, err := Drift(live, desired, opts)
	check(t, err)
	wantLines(t, changeLines(drift))
	if !Unchanged(live, desired, us, opts) {
		t.Errorf("%s is not proved unchanged right after an apply", kindAndName(desired))
	}
}

// verifyProof asks the server whenever Unchanged claims that there is no need.
func (s server) verifyProof(t *testing.T, live, desired object, opts Options) (proved bool) {
	t.Helper()
	if !Unchanged(live, desired, us, opts) {
		return false
	}
	result, err := s.apply(desired, us, true, metav1.DryRunAll)
	if err != nil {
		t.Errorf("%s was proved unchanged, but the server says: %v\n%s", kindAndName(desired), err, show(desired))
	} else if changes := Diff(live, result, opts); len(changes) > 0 {
		t.Errorf("%s was proved unchanged, but the server makes %q\n%s", kindAndName(desired), changeLines(changes), show(desired))
	}
	return true
}

// disturb checks the proof against edits by others, earlier applies of ours
// that differed, and edits to the manifest.
func (s server) disturb(t *testing.T, r *rand.Rand, live, desired object, opts Options, rounds int) (edits, proofs int) {
	for range rounds {
		var edited object
		var err error
		if r.IntN(2) == 0 {
			edited, err = s.update(mutate(r, live), "editor")
		} else {
			edited, err = s.apply(mutate(r, desired), pick(r, us, us, "rival"), true)
		}
		if err != nil {
			continue
		}
		live = edited
		for _, candidate := range []object{desired, mutate(r, desired), mutate(r, desired), mutate(r, desired)} {
			edits++
			if s.verifyProof(t, live, candidate, opts) {
				proofs++
			}
		}
		if restored, err := s.apply(desired, us, true); err == nil {
			live = restored
		}
	}
	return edits, proofs
}

func testUnchangedIsNeverWrong(t *testing.T, s server) {
	var edits, proofs int
	for i, desired := range load(t, "objects.yaml") {
		var opts Options
		if kindAndName(desired) == "Widget described" {
			opts.Schema = widgetSchema(t)
		}
		r := rand.New(rand.NewPCG(1, uint64(i)))
		for generation := range effort(1) {
			desired = clone(desired)
			asMap(desired["metadata"])["name"] = fmt.Sprint("object-", i, "-", generation)
			here := s
			if desired["kind"] == "Service" || desired["kind"] == "LimitRange" {
				here = s.in(t)
			}
			live, err := here.apply(desired, us, false)
			check(t, err)
			wantSettled(t, live, desired, opts)
			e, p := here.disturb(t, r, live, desired, opts, min(len(places(desired, nil)), 60))
			edits, proofs = edits+e, proofs+p
		}
	}
	t.Logf("%d of %d edited cases were proved unchanged, and checked", proofs, edits)
	if proofs < edits/20 || proofs == edits {
		t.Errorf("the edits test little: %d of %d were proved", proofs, edits)
	}
}

func testPredictionsOverHistories(t *testing.T, s server) {
	var applies, conflicts int
	for seed := range effort(12) {
		r := rand.New(rand.NewPCG(2, uint64(seed)))
		generate, opts := randomDeployment, Options{}
		if seed%3 == 1 {
			generate, opts = randomWidget, Options{Schema: widgetSchema(t)}
		}
		next := func() object {
			o := generate(r)
			asMap(o["metadata"])["name"] = fmt.Sprint("history-", seed)
			return o
		}
		live, err := s.create(next(), "creator")
		check(t, err)
		if seed%4 == 0 {
			asMap(live["metadata"])["managedFields"] = (&Ownership{}).ManagedFields()
			live, err = s.update(live, "creator")
			check(t, err)
		}
		for range 20 {
			manager, desired := pick(r, "a", "b", "c"), next()
			if r.IntN(4) == 0 {
				merged, err := ThreeWay(next(), live, desired, opts)
				check(t, err)
				live, err = s.update(merged, manager)
				check(t, err)
				continue
			}
			applies++
			conflicts += s.verifyConflicts(t, live, desired, manager, opts)
			predicted, err := ServerSide(live, desired, manager, opts)
			check(t, err)
			actual, err := s.apply(desired, manager, true)
			if apierrors.IsInvalid(err) {
				continue // it would take the image from a container that others keep
			}
			check(t, err)
			verifyPrediction(t, predicted, actual, opts)
			live = actual
		}
	}
	t.Logf("%d applies met %d conflicts", applies, conflicts)
	if conflicts < applies {
		t.Errorf("the histories test little: %d conflicts in %d applies", conflicts, applies)
	}
}

func (s server) verifyConflicts(t *testing.T, live, desired object, manager string, opts Options) int {
	t.Helper()
	predicted, err := Conflicts(live, desired, manager, opts)
	check(t, err)
	var got, want []string
	for _, c := range predicted {
		got = append(got, c.Path.String()+" "+c.Owner.Manager)
		have, _ := c.Path.Get(live)
		wish, _ := c.Path.Get(desired)
		if opts.Schema == nil && !equal([]any{c.Live, c.Desired}, []any{have, wish}) {
			t.Errorf("the conflict at %s has the values %v and %v", c.Path, c.Live, c.Desired)
		}
	}
	_, err = s.apply(desired, manager, false, metav1.DryRunAll)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsConflict(err) {
		for _, cause := range refusal.ErrStatus.Details.Causes {
			want = append(want, mustPath(t, cause.Field).Resolve(live, desired).String()+" "+strings.Split(cause.Message, `"`)[1])
		}
	} else if !apierrors.IsInvalid(err) {
		check(t, err)
	}
	slices.Sort(got)
	slices.Sort(want)
	wantLines(t, got, want...)
	return len(want)
}

// verifyPrediction allows the server to add what nobody owns: its defaults.
func verifyPrediction(t *testing.T, predicted, actual object, opts Options) {
	t.Helper()
	got, err := ReadOwnership(predicted)
	check(t, err)
	want, err := ReadOwnership(actual)
	check(t, err)
	for _, c := range Diff(predicted, actual, opts) {
		if c.Kind != Added || len(want.Owners(c.Path)) > 0 && !isZero(&node{shape: mapShape}, c.After) && !strings.Contains(c.Path.String(), ".routes[") {
			t.Errorf("the server's result differs from the prediction: %s", changeLines([]Change{c}))
		}
	}
	for _, manager := range []string{"a", "b", "c"} {
		if g, w := fmt.Sprint(got.Fields(managedBy(manager))), fmt.Sprint(want.Fields(managedBy(manager))); g != w {
			t.Errorf("%s owns\n%s\nbut was predicted to own\n%s", manager, w, g)
		}
	}
}

// testClientSideUpgrades checks that the server takes merged objects that a
// plain removal of dropped fields would leave invalid, or unchanged.
func testClientSideUpgrades(t *testing.T, s server) {
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, %s
		template: {metadata: {labels: {app: web}}, spec: {%s containers: [{name: web, image: "web:1", %s}]}}}}`
	const service = `{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {%s}}`
	for _, c := range []struct{ old, desired, gone string }{
		{
			fmt.Sprintf(deployment, "", "serviceAccountName: web, volumes: [{name: v, secret: {secretName: s}}],", "livenessProbe: {httpGet: {port: 80}}, readinessProbe: {httpGet: {port: 80}},"),
			fmt.Sprintf(deployment, "strategy: {type: Recreate},", "volumes: [{name: v, emptyDir: {}}],", "readinessProbe: {tcpSocket: {port: 80}}"),
			"rollingUpdate serviceAccount secret livenessProbe httpGet",
		},
		{
			fmt.Sprintf(service, "type: NodePort, ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]"),
			fmt.Sprintf(service, `clusterIP: "", ports: [{name: a, port: 53}]`),
			"UDP nodePort",
		},
		{
			`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 1, tls: {secret: s}}}`,
			`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 2}}`,
			"tls",
		},
	} {
		old, desired := parse(t, strings.ReplaceAll(c.old, "\t", " ")), parse(t, strings.ReplaceAll(c.desired, "\t", " "))
		live, err := s.create(old, us)
		check(t, err)
		merged, err := ThreeWay(old, live, desired, Options{Manager: us})
		check(t, err)
		live, err = s.update(merged, us)
		check(t, err)
		for word := range strings.FieldsSeq(c.gone) {
			if text := show(withoutMetadata(live, kinds.ServerMetadata)); strings.Contains(text, word) {
				t.Errorf("%s is still in %s", word, text)
			}
		}
		drift, err := Drift(live, desired, Options{})
		check(t, err)
		wantLines(t, changeLines(drift))
	}
}

func testTransfer(t *testing.T, s server) {
	live, err := s.create(wrap(t, inConfigMap, `metadata: {name: c}, data: {kept: a, dropped: b, left.txt: c}`), "former")
	check(t, err)
	ownership, err := ReadOwnership(live)
	check(t, err)
	ownership.Transfer(func(o Owner) bool { return o.Manager == "former" }, us, mustPath(t, "data.kept"), mustPath(t, ".data.dropped"))
	asMap(live["metadata"])["managedFields"] = ownership.ManagedFields()
	_, err = s.update(live, us)
	check(t, err)
	live, err = s.apply(wrap(t, inConfigMap, `metadata: {name: c}, data: {kept: z}`), us, false)
	check(t, err)
	wantLines(t, []string{show(live["data"])}, `{"kept":"z","left.txt":"c"}`)
}

func testSchemaFromOpenAPI(t *testing.T, s server) {
	var schema *Schema
	eventually(t, func() error {
		data, err := s.discovery.RESTClient().Get().AbsPath("/openapi/v3/apis/example.com/v1").DoRaw(t.Context())
		if err == nil {
			schema, err = SchemaFromOpenAPI(parse(t, string(data)), "example.com/v1", "Widget")
		}
		return err
	})
	objects := load(t, "objects.yaml")
	desired := objects[slices.IndexFunc(objects, func(o object) bool { return kindAndName(o) == "Widget described" })]
	live, err := s.apply(desired, us, false)
	check(t, err)
	wantSettled(t, live, desired, Options{Schema: schema})
	if Unchanged(live, desired, us, Options{}) {
		t.Error("the proof did not need the schema")
	}
}

func testSharedNodePort(t *testing.T, s server) {
	desired := wrap(t, `{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {%s}}`,
		`type: NodePort, ports: [{name: a, port: 53, nodePort: null}, {name: b, port: 53, protocol: UDP}]`)
	live, err := s.apply(desired, us, false)
	check(t, err)
	s.verifyProof(t, live, desired, Options{})
}

func testAPIService(t *testing.T, s server) {
	desired := parse(t, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.m.example.com}, spec: {
    group: m.example.com, version: v1, insecureSkipTLSVerify: false, caBundle: "", groupPriorityMinimum: 1, versionPriority: 1,
    service: {namespace: default, name: m, port: null}}}`)
	live, err := s.apply(desired, us, false, metav1.DryRunAll)
	check(t, err)
	wantSettled(t, live, desired, Options{})
}

// TestCorpus applies what Helm renders from public charts. Nearly all of it must
// be proved unchanged, none of it wrongly, and none may show drift.
func TestCorpus(t *testing.T) {
	charts := testcorpus.Archives(t)
	s := startServer(t)
	schemas := map[string]*Schema{}
	var applied, proved, edits int
	for i, chart := range charts {
		name := strings.TrimSuffix(filepath.Base(chart), ".tgz")
		args := []string{"template", fmt.Sprint("r", i), chart, "--include-crds", "--no-hooks"}
		if required := filepath.Join(testcorpus.Dir(t), "values", name, "required.yaml"); fileExists(required) {
			args = append(args, "-f", required)
		}
		manifest, err := s.Helm4(t, args...)
		if err != nil {
			continue
		}
		s, r := s.in(t), rand.New(rand.NewPCG(3, uint64(i)))
		s.mapper.Reset()
		for _, desired := range parseAll(t, manifest) {
			delete(asMap(desired["metadata"]), "namespace")
			// These would send the server's requests to pods that do not run.
			var dryRun []string
			if group := asString(desired["apiVersion"]); strings.HasPrefix(group, "admissionregistration.") || strings.HasPrefix(group, "apiregistration.") {
				dryRun = []string{metav1.DryRunAll}
			}
			live, err := s.apply(desired, us, true, dryRun...)
			if err != nil {
				continue
			}
			opts := Options{Schema: schemas[fmt.Sprint(desired["apiVersion"], desired["kind"])]}
			if drift, err := Drift(live, desired, opts); err != nil || len(drift) > 0 {
				t.Errorf("%s: %s: false drift: %v %q", name, kindAndName(desired), err, changeLines(drift))
			}
			if applied++; Unchanged(live, desired, us, opts) {
				proved++
			} else {
				t.Logf("%s: %s is not proved", name, kindAndName(desired))
			}
			if desired["kind"] == "CustomResourceDefinition" {
				addSchemas(t, schemas, desired)
			} else if dryRun == nil {
				s.verifyProof(t, live, desired, opts)
				e, _ := s.disturb(t, r, live, desired, opts, effort(2))
				edits += e
			}
		}
	}
	t.Logf("%d of %d objects proved; %d edited cases", proved, applied, edits)
	if applied == 0 || proved*100 < applied*99 {
		t.Errorf("only %d of %d objects were proved unchanged", proved, applied)
	}
}

func fileExists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func addSchemas(t *testing.T, schemas map[string]*Schema, crd object) {
	spec := asMap(crd["spec"])
	for _, item := range asList(spec["versions"]) {
		version := asString(asMap(item)["name"])
		schema, err := SchemaFromCRD(crd, version)
		check(t, err)
		schemas[fmt.Sprint(spec["group"], "/", version, asMap(spec["names"])["kind"])] = schema
	}
}
