// Package versiontest takes one release through its whole life, using only what
// every supported Kubernetes version has. CI runs it on the oldest and the newest.
package versiontest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testkubelet"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

const definition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%s.example.com}
spec:
  group: %[1]s.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
`

const templates = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, ports: [{containerPort: 80, protocol: TCP}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, protocol: TCP}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  {{- if .Values.extra }}
  extra: x
  {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: web}]}}}
{{- if .Values.extra }}
---
apiVersion: {{ .Release.Namespace }}.example.com/v1
kind: Widget
metadata: {name: extra}
size: 1
{{- end }}
`

type story struct {
	*testing.T
	cluster *testcluster.Cluster
	client  *action.Client
	key     release.Key
	source  render.Source
	method  apply.Method
}

func (s story) check(_ any, err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func newStory(t *testing.T, method apply.Method) story {
	cluster := testcluster.Shared(t)
	s := story{T: t, cluster: cluster, key: release.Key{Namespace: cluster.Namespace(t), Name: "web"}, method: method}
	testkubelet.Run(t, cluster.Config(), testkubelet.Options{Namespace: s.key.Namespace})
	web, err := chart.Load(fstest.MapFS{
		"Chart.yaml":         {Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
		"crds/widget.yaml":   {Data: fmt.Appendf(nil, definition, s.key.Namespace)},
		"templates/web.yaml": {Data: []byte(templates)},
	}, chart.LoadOptions{})
	s.check(web, err)
	s.source = render.Chart(web, render.ChartOptions{})
	s.client, err = action.New(cluster.Config(), action.Options{})
	s.check(s.client, err)
	return s
}

var waiting = action.RunOptions{Wait: action.WaitReady}

func (s story) deploy(replicas int, extra bool) (*action.Result, error) {
	vals, err := values.From(map[string]any{"replicas": replicas, "extra": extra})
	s.check(vals, err)
	return s.client.Deploy(s.Context(), s.key, s.source, action.DeployOptions{Values: vals, Run: waiting, Apply: action.ApplyOptions{Method: s.method}})
}

func (s story) kubectl(args string) (string, error) {
	return s.cluster.Kubectl(s.T, "", strings.Fields("-n "+s.key.Namespace+" "+args)...)
}

func (s story) expect(want string) {
	s.Helper()
	got, err := s.kubectl("get deployments,configmaps,widgets." + s.key.Namespace + ".example.com -o jsonpath={.items[*].spec.replicas}/{.items[*].data.extra}/{.items[*].size}")
	if err != nil || got != want {
		s.Fatalf("replicas/extra/widget: got %q, error %v; want %q", got, err, want)
	}
}

func TestLifecycle(t *testing.T) {
	for _, method := range []apply.Method{apply.ServerSide, apply.ClientSide} {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			s := newStory(t, method)
			result, err := s.deploy(1, true)
			s.check(result, err)
			s.expect("1/x/1")
			if !strings.Contains(result.Release.Manifest, "kubernetes: v"+testtools.Kubernetes()) {
				t.Errorf("the chart did not see Kubernetes %s:\n%s", testtools.Kubernetes(), result.Release.Manifest)
			}
			if result, err = s.deploy(1, true); err != nil || result.NewRevision || len(result.Changes) > 0 {
				t.Fatalf("the same input gave %+v, error %v", result, err)
			}

			var refused *apply.RefusedError
			if _, err := s.deploy(-1, false); !errors.As(err, &refused) {
				t.Fatalf("negative replicas gave %v, want a refusal", err)
			}
			s.expect("1/x/1")
			s.check(s.deploy(2, false))
			s.expect("2//")
			s.check(s.client.Rollback(t.Context(), s.key, action.RollbackOptions{Run: waiting}))
			s.expect("1/x/1")

			s.check(s.kubectl(`patch configmap web -p {"data":{"extra":"edited"}}`))
			s.check(s.client.Repair(t.Context(), s.key, action.RepairOptions{}))
			s.expect("1/x/1")
			if out, err := s.cluster.Helm3(t, "list", "-n", s.key.Namespace, "-o", "json"); !strings.Contains(out, `"revision":"3"`) {
				t.Errorf("Helm lists %s, error %v; want revision 3", out, err)
			}
			s.check(s.client.Uninstall(t.Context(), s.key, action.UninstallOptions{Run: waiting}))
			s.expect("//")
		})
	}
}
