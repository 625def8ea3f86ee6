package action_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// countedSource counts its renders.
type countedSource struct {
	render.Source
	renders atomic.Int64
}

func (s *countedSource) Render(ctx context.Context, in render.Input) (*render.Result, error) {
	s.renders.Add(1)
	return s.Source.Render(ctx, in)
}

// unchanged deploys, expects no write, and returns the number of renders.
func (r *rig) unchanged(source render.Source, opts action.DeployOptions) int {
	r.Helper()
	counted := &countedSource{Source: source}
	r.writesNothing(func() { r.deploy(counted, opts) })
	return int(counted.renders.Load())
}

// settled expects deploys to write nothing and, after the first, not to render.
func (r *rig) settled(source render.Source, opts action.DeployOptions) {
	r.Helper()
	r.unchanged(source, opts)
	if renders := r.unchanged(source, opts); renders > 0 {
		r.Fatalf("an unchanged deploy rendered %d times", renders)
	}
}

// versionReply answers for the server's version, and passes all else on.
type versionReply struct {
	next    http.RoundTripper
	version string
}

func (v versionReply) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path != "/version" {
		return v.next.RoundTrip(request)
	}
	body := io.NopCloser(strings.NewReader(`{"gitVersion":"` + v.version + `"}`))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body, Request: request}, nil
}

func withVersion(config *rest.Config, version string) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return versionReply{next, version} })
	return config
}

// restart gives the rig a new client, to which the cluster has the given version.
func (r *rig) restart(version string) {
	r.client = must(action.New(withVersion(r.in.Config(r.cluster.Config()), version), action.Options{}))(r)
}

func (r *rig) password(secret, key string) string {
	r.Helper()
	return string(must(base64.StdEncoding.DecodeString(r.field("Secret/"+secret, "data."+key)))(r))
}

func (r *rig) rotate(secret, key, password string) {
	r.Helper()
	r.kubectl("", "patch", "secret", secret, "-p", fmt.Sprintf(`{"stringData":{%q:%q}}`, key, password))
}

func (r *rig) noDrift() {
	r.Helper()
	if drift := must(r.client.Drift(r.Context(), r.key, action.DriftOptions{}))(r); !drift.Empty() {
		r.Fatalf("drift: %+v", drift.Objects)
	}
	r.writesNothing(func() { must(r.client.Repair(r.Context(), r.key, action.RepairOptions{}))(r) })
}

const (
	lookUpSecret = `{{ $old := lookup "v1" "Secret" .Release.Namespace "db" }}` + "\n"
	dbSecret     = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n"
	keptPassword = lookUpSecret + dbSecret + `data: {password: {{ dig "data" "password" (randAlpha 12 | b64enc) $old }} }`
)

var drawn = configMap("drawn", "{{ randAlpha 12 }}{{ now.UnixNano }}")

func TestDeployAfterAChangeOfKubernetesVersion(t *testing.T) {
	r := newRig(t)
	source := r.source(drawn, configMap("new", `{{ semverCompare ">=1.35-0" .Capabilities.KubeVersion.Version }}`),
		hook(configMap("test", "{{ .Capabilities.KubeVersion }}"), "test"))
	r.restart("v1.34.1")
	r.deploy(source, plain)
	r.restart("v1.34.2")
	r.settled(source, plain)
	r.restart("v1.35.0")
	r.deploy(source, plain)
	r.equal(r.field("ConfigMap/new", "data.v")+" "+r.history(), "true 1:superseded 2:deployed")

	source = r.source(drawn, hook(configMap("h", "{{ .Capabilities.KubeVersion }}"), "pre-upgrade"))
	r.deploy(source, plain)
	r.restart("v1.35.1")
	r.settled(source, action.DeployOptions{Run: action.RunOptions{NoHooks: true}})
	r.deploy(source, plain)
	r.equal(r.field("ConfigMap/h", "data.v"), "v1.35.1")
}

func TestDeployKeepsARotatedPassword(t *testing.T) {
	for name, template := range map[string]string{
		"data":       keptPassword,
		"stringData": lookUpSecret + dbSecret + `stringData: {password: {{ if $old }}{{ b64dec $old.data.password }}{{ else }}{{ randAlpha 12 }}{{ end }} }`,
		"looked up only by an upgrade": dbSecret + `data: {password: {{ if .Release.IsInstall }}{{ randAlpha 12 | b64enc }}
			{{- else }}{{ (lookup "v1" "Secret" .Release.Namespace "db").data.password }}{{ end }} }`,
		"found in a list": `{{ $p := randAlpha 12 | b64enc }}{{ range (lookup "v1" "Secret" .Release.Namespace "").items }}
			{{- if eq .metadata.name "db" }}{{ $p = .data.password }}{{ end }}{{ end }}` + "\n" + dbSecret + `data: {password: {{ $p }} }`,
		"rendered only while missing": lookUpSecret + "{{ if not $old }}\n" + dbSecret + "stringData: {password: {{ randAlpha 12 }} }\n{{ end }}",
		"drawn only by an install":    dbSecret + "stringData:\n  user: app\n  {{ if .Release.IsInstall }}password: {{ randAlpha 12 }}{{ end }}",
	} {
		for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
			t.Run(name+"/"+string(method), func(t *testing.T) {
				r := newRig(t)
				source, opts := r.source(template, drawn), action.DeployOptions{Apply: action.ApplyOptions{Method: method}}
				r.deploy(source, opts)
				if renders := r.unchanged(source, opts); renders > 0 {
					t.Errorf("the second deploy rendered %d times", renders)
				}
				first := r.password("db", "password")
				r.kubectl("", "delete", "secret", "db")
				r.deploy(source, opts)
				r.equal(r.password("db", "password")+" "+r.history(), first+" 1:deployed")

				r.kubectl("", "label", "secret", "db", "unread=yes")
				r.settled(source, opts)
				for _, password := range []string{"rotated", "again"} {
					r.rotate("db", "password", password)
					r.writesNothing(func() { must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t) })
					r.deploy(source, opts)
					r.equal(r.password("db", "password"), password)
					r.settled(source, opts)
				}
				r.noDrift()
			})
		}
	}
}

func TestDeployPicksUpWhatTheServerAssignsOnce(t *testing.T) {
	const lookUpService = `{{ with lookup "v1" "Service" .Release.Namespace "s" }}`
	for name, c := range map[string]struct{ value, object, field string }{
		"cluster IP":          {lookUpService + `{{ .spec.clusterIP }}{{ end }}`, "Service/s", "spec.clusterIP"},
		"fails without it":    {lookUpService + `{{ index .spec.clusterIPs 0 }}{{ end }}`, "Service/s", "spec.clusterIP"},
		"with a random value": {lookUpService + `{{ .spec.clusterIP }}{{ end }} {{ randAlpha 9 }}`, "Service/s", "spec.clusterIP"},
		"UID":                 {`{{ dig "metadata" "uid" "" (lookup "v1" "ConfigMap" .Release.Namespace "drawn") }}`, "ConfigMap/drawn", "metadata.uid"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			source := r.source(service("s", 80, ""), drawn, configMap("a", c.value))
			r.deploy(source, plain)
			r.deploy(source, plain)
			r.contains(r.field("ConfigMap/a", "data.v"), r.field(c.object, c.field))
			r.settled(source, plain)
			r.equal(r.history(), "1:superseded 2:deployed")
		})
	}
}

func TestDeployDoesNotUpgradeWhenALookupFails(t *testing.T) {
	r := newRig(t)
	source, down := r.source(keptPassword, drawn), errors.New("down")
	r.deploy(source, plain)
	if err := r.refused(source, action.DeployOptions{Lookup: failingLookup{down}}); !errors.Is(err, down) {
		t.Fatal(err)
	}
}

type failingLookup struct{ err error }

func (l failingLookup) Lookup(context.Context, string, string, string, string) (map[string]any, error) {
	return nil, l.err
}

// webhook fails open until its controller is up, as Istio's does.
const webhook = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: GROUP
webhooks:
- name: validation.GROUP
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: controller, namespace: {{ .Release.Namespace }} } }
  rules: [{apiGroups: [GROUP], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]
  {{- if not .Release.IsUpgrade }}
  failurePolicy: Ignore
  {{- end }}`

func TestWhatOnlyAnInstallRendersIsNotEnforced(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) {
			r := newRig(t)
			opts := action.DeployOptions{Apply: action.ApplyOptions{Method: method, OnConflict: apply.ForceAll}}
			source := r.source(webhook, drawn, configMap("verb", "{{ .Release.IsInstall }}"),
				"{{ if .Release.IsInstall }}\n"+configMap("edited", "1")+"\n---\n"+configMap("deleted", "1")+"\n{{ end }}")
			patch := func(fields string) {
				r.kubectl("", "patch", "validatingwebhookconfiguration", r.group, "-p", `{"webhooks":[{"name":"validation.`+r.group+`",`+fields+`}]}`)
			}
			live := func() string {
				return r.kubectl("", "get", "validatingwebhookconfiguration", r.group, "-o", "jsonpath={.webhooks[0].failurePolicy} {.webhooks[0].sideEffects}")
			}
			r.deploy(source, opts)
			r.equal(live(), "Ignore None")
			patch(`"failurePolicy":"Fail"`)
			r.kubectl("", "patch", "configmap", "verb", "edited", "-p", `{"data":{"v":"theirs"}}`)
			r.kubectl("", "delete", "configmap", "deleted")
			if renders := r.unchanged(source, opts); renders > 0 {
				t.Errorf("rendered %d times", renders)
			}
			r.noDrift()
			if status := must(r.client.Status(t.Context(), r.key))(t); !status.Ready() {
				t.Errorf("status: %v", status.Objects)
			}

			patch(`"sideEffects":"NoneOnDryRun"`)
			r.kubectl("", "patch", "configmap", "drawn", "-p", `{"data":{"v":"theirs"}}`)
			if result := must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t); len(result.Changes) != 2 {
				t.Errorf("repaired: %v", result.Changes)
			}
			r.equal(live(), "Fail None")

			must(r.client.Upgrade(t.Context(), r.key, source, opts))(t)
			r.equal(live()+" "+r.field("ConfigMap/verb", "data.v")+" "+r.field("ConfigMap/edited", "data.v"), "Fail None false absent")
			r.uninstall()
		})
	}
}

func TestAChecksumOfALookedUpSecretIsEnforced(t *testing.T) {
	r := newRig(t)
	source := render.Chart(r.chart("templates/db.yaml", keptPassword,
		"templates/sum.yaml", configMap("sum", `{{ include "app/templates/db.yaml" . | sha256sum }}`)), render.ChartOptions{})
	r.deploy(source, plain)
	if renders := r.unchanged(source, plain); renders > 0 {
		t.Errorf("rendered %d times", renders)
	}
	sum := r.field("ConfigMap/sum", "data.v")
	r.kubectl("", "patch", "configmap", "sum", "-p", `{"data":{"v":"theirs"}}`)
	must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
	r.equal(r.field("ConfigMap/sum", "data.v"), sum)
}

func TestOnlyHooksThatWouldRunAreAChange(t *testing.T) {
	r := newRig(t)
	upgrades := func(source render.Source, run action.RunOptions) bool {
		return must(r.client.PlanUpgrade(t.Context(), r.key, source, action.DeployOptions{Run: run}))(t).NewRevision
	}
	for events, want := range map[string]bool{"pre-install": false, "test,pre-delete,pre-rollback": false, "post-upgrade": true} {
		source := r.source(configMap("a", "1"), hook(drawn, events))
		r.deploy(source, plain)
		if upgrades(source, action.RunOptions{}) != want || upgrades(source, action.RunOptions{NoHooks: true}) {
			t.Errorf("a hook of %s: want a change: %v, and none without hooks", events, want)
		}
	}
	withSubchart := func(value string) render.Source {
		return render.Chart(r.chart("charts/sub/Chart.yaml", "apiVersion: v2\nname: sub\nversion: 1.0.0",
			"charts/sub/templates/h.yaml", hook(configMap("h", value), "pre-delete")), render.ChartOptions{})
	}
	r.deploy(withSubchart("1"), plain)
	if !upgrades(withSubchart("2"), action.RunOptions{}) {
		t.Error("a subchart's new uninstall hook would not be recorded")
	}
}

func TestAListLookupSeesAllButTheReleasesOwn(t *testing.T) {
	r := newRig(t)
	source := r.source(drawn, hook(dbSecret, "pre-install"),
		configMap("names", `{{ range (lookup "v1" "Secret" .Release.Namespace "").items }}{{ .metadata.name }} {{ end }}`))
	r.deploy(source, plain)
	r.settled(source, plain)
	for _, name := range []string{"fairlead.example.com", "sh.helm.release.notes"} {
		r.kubectl("", "create", "secret", "generic", name)
		r.deploy(source, plain)
		r.contains(r.field("ConfigMap/names", "data.v"), name)
		r.settled(source, plain)
	}
	must(r.client.Deploy(t.Context(), release.Key{Namespace: r.key.Namespace, Name: "other"}, r.source(), plain))(t)
	r.deploy(source, plain)
	r.contains(r.field("ConfigMap/names", "data.v"), "sh.helm.release.v1.other.v1")
	r.settled(source, plain)
}

func TestReleasesThatListSecretsDoNotUpgradeEachOther(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("{{ .Release.Name }}", `{{ randAlpha 9 }}{{ range (lookup "v1" "Secret" .Release.Namespace "").items }}{{ .metadata.labels.team }}{{ end }}`))
	for _, r.key.Name = range []string{"a", "b"} {
		r.deploy(source, plain)
	}
	for _, r.key.Name = range []string{"a", "b"} {
		r.settled(source, plain)
	}
}

func TestDeployContinuesARecordThatHoldsOnlyADigest(t *testing.T) {
	r := newRig(t)
	source := r.source(keptPassword, drawn, configMap("a", "1")+"\n  {{ if .Release.IsInstall }}first: ours{{ end }}")
	r.restart("v1.33.7")
	record := r.deploy(source, plain).Release
	record.Inputs = release.Inputs{Source: record.Inputs.Source, Digest: record.Inputs.Digest}
	if err := r.client.Store().Update(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	r.kubectl("", "patch", "configmap", "a", "-p", `{"data":{"first":"theirs"}}`)
	for _, version := range []string{"v1.33.7", "v1.33.8", "v1.34.0"} {
		r.restart(version)
		r.settled(source, plain)
	}

	var saved bytes.Buffer
	if err := must(r.client.PlanDeploy(t.Context(), r.key, source, plain))(t).Save(&saved); err != nil {
		t.Fatal(err)
	}
	r.writesNothing(func() {
		must(r.client.Execute(t.Context(), must(action.ReadPlan(&saved))(t), action.ExecuteOptions{}))(t)
	})

	r.rotate("db", "password", "rotated")
	r.deploy(source, plain)
	r.equal(r.password("db", "password"), "rotated")
}

// fixedLookup finds two ConfigMaps, whatever it is asked.
type fixedLookup struct{}

func (fixedLookup) Lookup(_ context.Context, _, _, _, name string) (map[string]any, error) {
	object := func(name string) map[string]any {
		return map[string]any{"metadata": map[string]any{"name": name, "resourceVersion": "1"}, "data": map[string]any{"a": "b"}}
	}
	if name != "" {
		return object(name), nil
	}
	return map[string]any{"items": []any{object("fairlead.example.com"), object("other")}}, nil
}

const readsEverything = `{{ .Values.n }}{{ .Capabilities.APIVersions.Has "apps/v1" }}` +
	`{{ len (lookup "v1" "ConfigMap" "far" "").items }}{{ (lookup "v1" "ConfigMap" "far" "one").data.a }}`

func TestDeployAcceptsTheDigestOfTheFirstRelease(t *testing.T) {
	r := newRig(t)
	r.restart("v1.34.0")
	source, opts := r.source(configMap("a", readsEverything)+"\n  w: {{ randAlpha 9 }}"), action.DeployOptions{Values: r.values("n=1"), Lookup: fixedLookup{}}
	record := r.deploy(source, opts).Release
	record.Inputs = release.Inputs{ // as that version recorded them
		Source: "sha256:da9808118185c2fe6eb8a0dc779460feca61ee435d4cb899e22f288b1a548c29",
		Digest: "sha256:c7b3f79926961095c175aa41c921d5ae796599690c8953120c3c75fd9c1e875b",
		APIs:   []string{"apps/v1"},
		Lookups: []release.Lookup{
			{APIVersion: "v1", Kind: "ConfigMap", Namespace: "far", Name: "one"},
			{APIVersion: "v1", Kind: "ConfigMap", Namespace: "far"},
		},
	}
	if err := r.client.Store().Update(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	r.settled(source, opts)
}
