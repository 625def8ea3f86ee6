package migrate_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/migrate"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/render"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
)

// The upgrade removes all that says "dropped", and changes "before" to "after".
const (
	before = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app.kubernetes.io/managed-by: Tiller, dropped: "yes"}}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: example.invalid/app:before
          env: [{name: kept, value: a}, {name: dropped, value: b}]
          livenessProbe: {httpGet: {path: /dropped, port: 80}}
        - {name: dropped, image: example.invalid/sidecar}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {kept: before, dropped: b}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAMESPACE, annotations: {dropped: "yes"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: dropped}
`
	after = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app.kubernetes.io/managed-by: Helm}}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "example.invalid/app:after", env: [{name: kept, value: a}]}]
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {kept: after}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }} }
`
)

func TestUpgradeAfterConversion(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ origin, upgrader string }{
		{"tiller", "ssa"}, {"tiller", "csa"}, {"tiller", "helm4"}, {"restored", "ssa"},
		{"untracked", "ssa"}, {"untracked", "helm4"}, {"old-api", "ssa"}, {"2to3", "ssa"}, {"2to3", "csa"},
	} {
		t.Run(c.origin+"-"+c.upgrader, func(t *testing.T) {
			f := setUp(t)
			f.installWithTiller(c.origin)
			spec := f.live("apps/v1", "Deployment", "web").Object["spec"]
			if c.origin == "2to3" {
				f.convertRecordsOnly()
			} else {
				f.mentions(f.steps(f.m.Convert(t.Context(), "shop", migrate.ConvertOptions{})), "mark Deployment", "mark ClusterRole")
			}
			if now := f.live("apps/v1", "Deployment", "web").Object["spec"]; !reflect.DeepEqual(now, spec) {
				t.Errorf("the conversion changed the spec to %v", now)
			}

			f.upgrade(c.upgrader)
			var all []byte
			for _, o := range [][3]string{{"apps/v1", "Deployment", "web"}, {"v1", "Secret", "login"}, {"rbac.authorization.k8s.io/v1", "ClusterRole", f.key.Namespace}} {
				live := f.live(o[0], o[1], o[2])
				live.SetManagedFields(nil)
				text, err := json.Marshal(live)
				f.must(err)
				all = append(all, text...)
			}
			f.mentions(string(all), "app:after", `"foreign":"kept"`)
			if strings.Contains(string(all), "dropped") || strings.Contains(string(all), "livenessProbe") || f.live("v1", "ConfigMap", "dropped") != nil {
				t.Errorf("something that was dropped stays:\n%s", all)
			}
		})
	}
}

func (f *fixture) installWithTiller(origin string) {
	manifest, manager := strings.ReplaceAll(before, "NAMESPACE", f.key.Namespace), "tiller"
	if origin == "restored" {
		manager = "backup-tool"
	}
	f.kubectl(manifest, "create", "--field-manager", manager, "-f", "-")
	if origin == "untracked" {
		f.kubectl(manifest, "patch", "-f", "-", "--type=merge", "-p", `{"metadata":{"managedFields":[{}]}}`)
	}
	f.kubectl("", "label", "deployment", "web", "foreign=kept")
	if origin == "old-api" {
		manifest = strings.NewReplacer("apps/v1", "extensions/v1beta1", "k8s.io/v1", "k8s.io/v1beta1").Replace(manifest)
	}
	f.store(revision{Number: 1, Manifest: manifest})
}

// convertRecordsOnly does what the helm-2to3 plugin does.
func (f *fixture) convertRecordsOnly() {
	old, err := helm2.New(f.cluster.Config(), helm2.Options{Namespace: f.tiller})
	f.must(err)
	records, err := old.List(f.Context())
	f.must(err)
	r, err := old.Get(f.Context(), records[0])
	f.must(err)
	f.must(f.client.Store().Create(f.Context(), r))
}

func (f *fixture) upgrade(with string) {
	c, err := chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		{Name: "templates/all.yaml", Data: []byte(after)},
	}, chart.LoadOptions{})
	f.must(err)
	if with == "helm4" {
		dir := fmt.Sprint(f.TempDir(), "/shop")
		f.must(c.WriteDir(dir))
		_, err = f.cluster.Helm4(f.T, "upgrade", "shop", dir, "--namespace", f.key.Namespace, "--server-side=true")
	} else {
		_, err = f.client.Upgrade(f.Context(), f.key, render.Chart(c, render.ChartOptions{}),
			action.DeployOptions{Apply: action.ApplyOptions{Method: apply.Method(with)}})
	}
	f.must(err)
}
