package fairlead_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/migrate"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/action/settings"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/repo"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/merge"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/render/kustomize"
	"github.com/fairlead-sdk/fairlead/render/lint"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
	"github.com/fairlead-sdk/fairlead/storage/kube"
	"github.com/fairlead-sdk/fairlead/storage/postgres"
)

// publicFuncs leaves out postgres.Open, for which an empty string means libpq's default server.
var publicFuncs = []any{
	action.New, action.ReadPlan, action.StoredChart, migrate.CopyConfig, migrate.New, settings.FromEnv,
	report.MaskRecord, report.Changes, report.Drift, report.Plan, apply.ParseSelector, apply.Chosen, apply.New, apply.RefOf, memcluster.New,
	chart.Load, chart.LoadArchive, chart.LoadPath, chart.New, chart.Starter, values.From, values.Merge, values.Parse,
	deps.Resolve, deps.Build, deps.Update, deps.List, fetch.New, fetch.HelmPaths, provenance.LoadKeyring, provenance.ParseKeyring,
	oci.Login, oci.Logout, oci.Push, oci.ParseReference, oci.Open,
	repo.EditConfig, repo.New, repo.LoadConfig, repo.SearchHub, repo.IndexFS, repo.ReadIndex, repo.ReadIndexFile, repo.Search,
	merge.ServerSide, merge.ThreeWay, merge.TwoWay, merge.Unchanged, merge.Additions, merge.Diff, merge.Drift, merge.Conflicts,
	merge.ReadOwnership, merge.FieldPath, merge.ParsePath, merge.SchemaFromCRD, merge.SchemaFromOpenAPI,
	release.Decode, release.ChartOf, release.NewChart,
	render.ParseManifest, render.Assemble, render.Chart, render.Documents, render.Manifests, render.ManifestsPath,
	render.Labels, render.Annotations, render.OwnedBy, render.MoveImages, render.PinImages, oci.NewImageResolver,
	render.Objects, render.PostRender, render.ReadManifests, kustomize.Load, kustomize.LoadPath, kustomize.Patches,
	lint.Chart, lint.Path, lint.Source, storage.Validate, storage.ValidateLabels, storage.ValidateMetadata, helm2.New, kube.New,
}

// publicTypes have methods. Each is tried as its zero value and as a nil pointer.
var publicTypes = []any{
	action.Client{}, action.Drift{}, action.Plan{}, action.Status{}, migrate.Migrator{}, report.Report{}, settings.Settings{},
	apply.Change{}, apply.Client{}, apply.Conflict{}, apply.Status{}, memcluster.Cluster{},
	chart.Chart{}, chart.Metadata{}, chart.Resolved{}, chart.Violation{}, values.Flags{}, values.Limits{}, values.Values{},
	fetch.Client{}, fetch.Paths{}, oci.ImageResolver{}, oci.Repository{}, provenance.Keyring{}, provenance.Signer{},
	repo.Client{}, repo.Config{}, repo.Index{}, repo.Repository{}, merge.Ownership{}, merge.Path{},
	release.Chart{}, release.Codec{}, release.Hook{}, release.Release{}, render.Explanation{}, render.Result{}, lint.Report{},
	storage.Query{}, storage.Memory{}, helm2.Store{}, kube.Store{}, postgres.Store{},
}

// samples holds a good argument of each type that has one. Strings stay empty,
// so that no call names a file or a host.
type samples map[reflect.Type]reflect.Value

func addSample[T any](s samples, value T) T {
	s[reflect.TypeFor[T]()] = reflect.ValueOf(value)
	return value
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNilAndZeroArguments(t *testing.T) {
	t.Chdir(t.TempDir())

	s := samples{}
	config := addSample(s, memcluster.New(memcluster.Options{}).Config())
	key := addSample(s, release.Key{Namespace: "default", Name: "web"})
	web := addSample(s, must(chart.Starter("web")))
	source := addSample(s, render.Chart(web, render.ChartOptions{}))
	rendered := must(source.Render(t.Context(), render.Input{Name: key.Name}))
	object := addSample(s, rendered.Objects[0].DeepCopy())
	object.SetNamespace(key.Namespace)
	addSample(s, []*unstructured.Unstructured{object})
	addSample(s, object.Object)
	addSample(s, io.Discard)
	addSample[io.Reader](s, strings.NewReader(""))
	addSample[fs.FS](s, fstest.MapFS{})
	client := must(action.New(config, action.Options{}))
	plan := addSample(s, must(client.PlanDeploy(t.Context(), key, source, action.DeployOptions{})))
	record := addSample(s, must(client.Execute(t.Context(), plan, action.ExecuteOptions{})).Release)

	for _, f := range publicFuncs {
		fn := reflect.ValueOf(f)
		s.try(t, strings.TrimPrefix(runtime.FuncForPC(fn.Pointer()).Name(), module), fn, false)
	}
	for _, zero := range publicTypes {
		of := reflect.TypeOf(zero)
		for method, fn := range reflect.New(of).Methods() {
			s.try(t, fmt.Sprintf("zero %s.%s", of, method.Name), fn, false)
			if _, byValue := of.MethodByName(method.Name); !byValue {
				s.try(t, fmt.Sprintf("nil %s.%s", of, method.Name), reflect.Zero(reflect.PointerTo(of)).Method(method.Index), true)
			}
		}
	}
	for i, bad := range []render.Source{
		render.Chart(nil, render.ChartOptions{}), render.Chart(&chart.Chart{}, render.ChartOptions{}),
		render.PostRender(nil, kustomize.Patches()), render.PostRender(source, render.PostRenderer{}),
	} {
		for method, fn := range reflect.ValueOf(bad).Methods() {
			s.try(t, fmt.Sprintf("%s of bad source %d", method.Name, i), fn, true)
		}
	}
	for _, good := range []any{
		web, rendered, rendered.Chart, source, plan, record, report.Plan(plan), must(merge.ReadOwnership(object.Object)),
		settings.FromEnv(func(string) string { return "" }), fetch.New(fetch.Options{}), storage.NewMemory(), must(kube.New(config, kube.Options{})),
		must(helm2.New(config, helm2.Options{})), must(migrate.New(config, migrate.Options{})), must(apply.New(config, apply.Options{})), client,
	} {
		for method, fn := range reflect.ValueOf(good).Methods() {
			s.try(t, fmt.Sprintf("%T.%s", good, method.Name), fn, false)
		}
	}
}

// required are the types that mean nothing when nil.
var required = []reflect.Type{
	reflect.TypeFor[io.Reader](), reflect.TypeFor[io.Writer](), reflect.TypeFor[fs.FS](), reflect.TypeFor[*rest.Config](),
	reflect.TypeFor[*chart.Chart](), reflect.TypeFor[render.Source](), reflect.TypeFor[*action.Plan](), reflect.TypeFor[*release.Release](),
}

// try calls fn with good arguments, and with each one in turn zero. A list is
// also tried with one zero item. As everywhere in Go, a context is never nil.
func (s samples) try(t *testing.T, name string, fn reflect.Value, mustFail bool) {
	call := func(how string, mustFail bool, bad int, value reflect.Value) {
		ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond) // ends a wait
		defer cancel()
		defer func() {
			if p := recover(); p != nil {
				t.Errorf("%s%s panics: %v", name, how, p)
			}
		}()
		var args []reflect.Value
		for in := range fn.Type().Ins() {
			switch good, known := s[in]; {
			case in == reflect.TypeFor[context.Context]():
				args = append(args, reflect.ValueOf(ctx))
			case len(args) == bad:
				args = append(args, value)
			case known:
				args = append(args, good)
			default:
				args = append(args, reflect.Zero(in))
			}
		}
		invoke := fn.Call
		if fn.Type().IsVariadic() {
			invoke = fn.CallSlice
		}
		for _, result := range invoke(args) {
			if mustFail && result.Type() == reflect.TypeFor[error]() && result.IsNil() {
				t.Errorf("%s%s gives no error", name, how)
			}
		}
	}
	call("", mustFail, -1, reflect.Value{})
	for i, in := range slices.Collect(fn.Type().Ins()) {
		if _, known := s[in]; known {
			call(fmt.Sprintf(" with a zero %s", in), mustFail || slices.Contains(required, in), i, reflect.Zero(in))
		}
		switch in.Kind() {
		case reflect.Pointer:
			call(fmt.Sprintf(" with an empty %s", in), mustFail, i, reflect.New(in.Elem()))
		case reflect.Slice:
			call(fmt.Sprintf(" with a zero item in %s", in), mustFail, i, reflect.MakeSlice(in, 1, 1))
		}
	}
}
