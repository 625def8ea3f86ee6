//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

const crdCount = 100

const crdTemplate = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: things.gNUMBER.example.test
spec:
  group: gNUMBER.example.test
  scope: Namespaced
  names: {plural: things, singular: thing, kind: Thing}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: {{ .Values.build }}
        type: object
        properties:
`

// largeCRDs returns a chart whose templates are CRDs of 440 fields and 80 kB each.
func largeCRDs(t testing.TB) sample {
	var fields strings.Builder
	for i := range 40 {
		fmt.Fprintf(&fields, "          section%d:\n            type: object\n            properties:\n", i)
		for j := range 10 {
			fmt.Fprintf(&fields, "              field%d:\n                type: string\n                description: %s\n", j, strings.Repeat("What the field is for. ", 5))
		}
	}
	files := []chart.File{{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: crds\nversion: 1.0.0\n")}}
	for i := range crdCount {
		text := strings.ReplaceAll(crdTemplate, "NUMBER", fmt.Sprint(i)) + fields.String()
		files = append(files, chart.File{Name: fmt.Sprintf("templates/crd%d.yaml", i), Data: []byte(text)})
	}
	var archive bytes.Buffer
	check(t, must(chart.New(files, chart.LoadOptions{}))(t).WriteArchive(&archive))
	return sample{archive: archive.Bytes()}
}

// compareCRDs gives each side a cluster of its own, since CRDs have no namespace.
func compareCRDs(t *testing.T, out *table) {
	c := largeCRDs(t)
	withBuild := func(s state) sample {
		return sample{archive: c.archive, values: must(values.From(tree{"build": s.build}))(t)}
	}
	peakHeap := func(name string, ours bool) (peak float64) {
		t.Run(name, func(t *testing.T) {
			cluster := startCluster(t)
			s := newSide(t, cluster, cluster.Namespace(t), ours)
			check(t, s.act(loaded.install, withBuild(installed)))
			s, after := newSide(t, cluster, s.namespace, ours), withBuild(allChanged)
			defer debug.SetGCPercent(debug.SetGCPercent(10))
			peak = s.measure("crds", func() error { return s.act(loaded.upgrade, after) }).peak
			s.expectCRDs(allChanged)
		})
		return peak
	}
	out.add(smaller(fmt.Sprintf("Peak heap to upgrade %d large CRDs", crdCount), peakHeap("helm", false), peakHeap("fairlead", true), 1))
}

func (s *side) expectCRDs(want state) {
	s.t.Helper()
	crds := s.observer.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	var current int
	for _, crd := range must(crds.List(s.t.Context(), metav1.ListOptions{}))(s.t).Items {
		versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
		description, _, _ := unstructured.NestedString(versions[0].(tree), "schema", "openAPIV3Schema", "description")
		current += count(description == want.build)
	}
	if current != crdCount {
		s.t.Fatalf("%d CRDs have the build of %v, want %d", current, want, crdCount)
	}
}
