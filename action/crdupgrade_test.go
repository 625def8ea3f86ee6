package action_test

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// versioned is a chart of one version, with pairs of file name and content.
func (r *rig) versioned(version string, pairs ...string) render.Source {
	c := r.chart(pairs...)
	metadata := c.Metadata()
	metadata.Version = version
	return render.Chart(must(c.WithMetadata(metadata))(r), render.ChartOptions{})
}

func (r *rig) gadgetSchema() string {
	return r.field("CustomResourceDefinition/gadgets."+r.group, "spec.versions")
}

func (r *rig) strangersGadget(spec string) {
	r.kubectl(strings.NewReplacer("GROUP", r.group, "name: g", "name: theirs").Replace(gadget(spec)), "apply", "-f-")
}

func TestOnlyANewerChartChangesASharedCRD(t *testing.T) {
	r := newRig(t)
	deploy := func(name, version, defaulted string) string {
		source := r.versioned(version, "crds/a.yaml", crd("mode: {type: string, default: "+defaulted+"}"))
		return fmt.Sprint(must(r.client.Deploy(t.Context(), release.Key{Namespace: r.key.Namespace, Name: name}, source, plain))(t).Warnings)
	}
	deploy("one", "1.0.0", "first")
	r.equal(deploy("two", "2.0.0", "second"), "[]")
	r.contains(deploy("one", "1.1.0", "first"), "older")
	r.contains(deploy("three", "1.0.0", "first"), "older")
	r.contains(r.gadgetSchema(), "second")
	r.equal(deploy("two", "2.0.0", "edited"), "[]")
	r.contains(r.gadgetSchema(), "edited")

	r.kubectl(strings.ReplaceAll(crd("mode: {type: string, default: theirs}"), "GROUP", r.group), "apply", "--server-side", "--force-conflicts", "-f-")
	r.contains(deploy("two", "2.1.0", "edited"), "not known which is newer")
	r.contains(r.gadgetSchema(), "theirs")
}

func TestAPropertyInUseIsNeverDropped(t *testing.T) {
	for _, place := range []string{"crds", "templates"} {
		t.Run(place, func(t *testing.T) {
			r := newRig(t)
			source := func(version, properties, spec string) render.Source {
				return r.versioned(version, place+"/a.yaml", crd(properties), "templates/g.yaml", gadget(spec))
			}
			const renamed = sized + ", color: {type: string}"
			r.deploy(source("1.0.0", coloured+", note: {type: string}, unused: {type: string}", "size: 1, note: own"), plain)
			r.strangersGadget("colour: red")

			r.contains(r.refused(source("2.0.0", renamed, "color: blue"), plain).Error(), "is not upgraded", "spec.colour", "theirs", "force")
			r.contains(fmt.Sprint(r.deploy(source("2.0.0", renamed, "size: 2, note: own"), plain).Warnings), "is not changed")
			r.writesNothing(func() { r.deploy(source("2.0.0", renamed, "size: 2, note: own"), plain) })
			r.equal(r.field("Gadget/theirs", "spec.colour"), "red")

			r.equal(fmt.Sprint(r.deploy(source("3.0.0", coloured+", a: {type: string}, b: {type: string}", "size: 3"), plain).Warnings), "[]")
			r.deploy(source("4.0.0", renamed, "color: blue"), action.DeployOptions{CRDs: action.ForceCRDs})
			r.equal(r.field("Gadget/g", "spec.color"), "blue")
		})
	}
}

func TestAClientSideReleaseGetsTheNewFieldsOfItsCRD(t *testing.T) {
	r := newRig(t)
	clientSide := action.DeployOptions{Apply: action.ApplyOptions{Method: apply.ClientSide}}
	r.deploy(r.withCRD(sized, "size: 1"), clientSide)
	result := r.deploy(r.withCRD(coloured, "size: 1, colour: red, stray: 1"), clientSide)
	r.equal(r.field("Gadget/g", "spec.colour"), "red")
	r.contains(fmt.Sprint(result.Warnings), "spec.stray")
}

func TestADeletedCRDIsDrift(t *testing.T) {
	r := newRig(t)
	subchartCRD := strings.NewReplacer("gadget", "gizmo", "Gadget", "Gizmo").Replace(crd(sized))
	source := r.versioned("1.0.0", "crds/a.yaml", crd(sized), "templates/g.yaml", gadget("size: 1"),
		"charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}", "charts/sub/crds/a.yaml", subchartCRD)
	missing := func() (names []string) {
		for _, o := range must(r.client.Drift(t.Context(), r.key, action.DriftOptions{}))(t).Objects {
			names = append(names, strings.TrimSuffix(o.Object.Name, "."+r.group))
		}
		return names
	}
	r.deploy(source, plain)
	r.equal(fmt.Sprint(missing()), "[]")
	r.kubectl("", "delete", "crd/gadgets."+r.group)
	r.equal(fmt.Sprint(missing()), "[gadgets g]")
	must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
	r.equal(r.field("Gadget/g", "spec.size"), "1")

	r.kubectl("", "delete", "crd/gizmos."+r.group)
	r.equal(fmt.Sprint(missing()), "[gizmos]")
	must(r.client.Repair(t.Context(), r.key, action.RepairOptions{}))(t)
	r.equal(fmt.Sprint(missing()), "[]")

	record := must(r.client.Get(t.Context(), r.key, 0))(t)
	record.Chart = release.NewChart(record.Chart.Metadata, must(record.Chart.Content())(t)) // without the subcharts
	if err := r.client.Store().Update(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	r.kubectl("", "delete", "crd/gizmos."+r.group)
	r.equal(fmt.Sprint(missing()), "[Gizmo]")
	_, err := r.client.Repair(t.Context(), r.key, action.RepairOptions{})
	r.contains(fmt.Sprint(err), "deploy its chart again")
	r.client = must(action.New(r.cluster.Config(), action.Options{}))(t) // a client keeps discovery for two seconds
	r.deploy(source, plain)
	r.equal(fmt.Sprint(missing()), "[]")
}

// TestPrometheusCRDs moves between two releases of the Prometheus operator's
// CRDs, with objects in place. Without their annotations, only content tells
// which is newer.
func TestPrometheusCRDs(t *testing.T) {
	corpus := testcorpus.Dir(t)
	for _, variant := range []string{"crds", "crds without annotations", "templates"} {
		t.Run(variant, func(t *testing.T) {
			cluster := testcluster.Start(t, testcluster.Options{NoControllers: true})
			client := must(action.New(cluster.Config(), action.Options{}))(t)
			kubectl := func(stdin string, args ...string) string { return must(cluster.Kubectl(t, stdin, args...))(t) }
			deploy := func(archive string, policy action.CRDPolicy) (changed, held int) {
				files := []chart.File{{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, version: 1.0.0, name: " + archive + "}")}}
				for _, file := range must(chart.LoadPath(filepath.Join(corpus, "charts", archive+".tgz"), chart.LoadOptions{}))(t).AllFiles() {
					if !strings.Contains(file.Name, "crds/crd-") {
						continue
					}
					name, text := "crds/"+path.Base(file.Name), string(file.Data)
					if variant == "templates" {
						files = append(files, chart.File{Name: "templates/" + path.Base(name), Data: fmt.Appendf(nil, `{{ .Files.Get "files/%s" }}`, path.Base(name))})
						name = "files/" + path.Base(name)
					} else if variant != "crds" {
						text = regexp.MustCompile(`(?m)^ {4}\S+/version: .*\n`).ReplaceAllString(text, "")
					}
					files = append(files, chart.File{Name: name, Data: []byte(text)})
				}
				source := render.Chart(must(chart.New(files, chart.LoadOptions{}))(t), render.ChartOptions{})
				result := must(client.Deploy(t.Context(), release.Key{Namespace: "default", Name: "r"}, source, action.DeployOptions{CRDs: policy}))(t)
				return len(result.Changes), strings.Count(fmt.Sprint(result.Warnings), "is not changed")
			}
			expect := func(step, archive string, policy action.CRDPolicy, want string) {
				if changed, held := deploy(archive, policy); fmt.Sprintf("%d changed, %d held", changed, held) != want {
					t.Errorf("%s: %d changed, %d held; want %s", step, changed, held, want)
				}
			}
			const older, newer = "bitnami-kube-prometheus", "kube-prometheus-stack"
			expect("install", older, action.UpgradeCRDs, "10 changed, 0 held")
			kubectl(`---
{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: p}, spec: {replicas: 2}}
---
{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: m}, spec: {selector: {}, endpoints: [{port: web}]}}`, "apply", "-f-")
			expect("up", newer, action.UpgradeCRDs, "10 changed, 0 held")
			expect("again", newer, action.UpgradeCRDs, "0 changed, 0 held")
			kubectl("", "patch", "servicemonitor/m", "--type=merge", "-p", `{"spec":{"serviceDiscoveryRole":"EndpointSlice"}}`)
			if variant == "templates" {
				expect("down", older, action.UpgradeCRDs, "8 changed, 2 held")
			} else {
				expect("down", older, action.UpgradeCRDs, "0 changed, 10 held")
			}
			if got := kubectl("", "get", "servicemonitor/m", "-ojsonpath={.spec.serviceDiscoveryRole}"); got != "EndpointSlice" {
				t.Errorf("the newer field reads %q", got)
			}
			if changed, held := deploy(older, action.ForceCRDs); changed == 0 || held > 0 {
				t.Errorf("forced: %d changed, %d held", changed, held)
			}
		})
	}
}
