//go:build bench

package bench

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

type tree = map[string]any

// sample is a chart with values that it accepts.
type sample struct {
	name    string
	archive []byte
	values  values.Values
	files   []string // where values come from
}

const helpers = `{{- define "shop.labels" -}}
app.kubernetes.io/name: {{ .part }}
app.kubernetes.io/instance: {{ .root.Release.Name }}
{{- end }}
{{- define "shop.metadata" -}}
name: {{ printf "%s-%s" .root.Release.Name .part | trunc 63 }}
labels:
  {{- include "shop.labels" . | nindent 2 }}
  build: {{ .root.Values.build | quote }}
{{- end }}
`

const partTemplate = `{{- $part := dict "root" $ "part" "PART" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "shop.metadata" $part | nindent 2 }}
data:
  greeting: {{ .Values.PART.greeting | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "shop.metadata" $part | nindent 2 }}
spec:
  selector:
    {{- include "shop.labels" $part | nindent 4 }}
  ports:
    - name: web
      port: {{ .Values.PART.port }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shop.metadata" $part | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "shop.labels" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "shop.labels" $part | nindent 8 }}
    spec:
      containers:
        - name: server
          image: example.invalid/PART:{{ .Values.build }}
          ports:
            - containerPort: {{ .Values.PART.port }}
          envFrom:
            - configMapRef:
                name: {{ .Release.Name }}-PART
          resources:
            {{- toYaml .Values.PART.resources | nindent 12 }}
`

const partValues = `PART:
  greeting: hello
  port: 8080
  resources:
    limits:
      memory: 256Mi
`

// generated returns a chart with so many objects, a multiple of three. Each part
// has its own template and values, so the chart grows with its output.
func generated(t testing.TB, objects int) sample {
	files := []chart.File{
		{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: shop\nversion: 1.0.0\n")},
		{Name: "templates/_helpers.tpl", Data: []byte(helpers)},
	}
	defaults := []byte("build: first\n")
	for i := range objects / 3 {
		part := fmt.Sprint("part", i)
		files = append(files, chart.File{Name: "templates/" + part + ".yaml", Data: []byte(strings.ReplaceAll(partTemplate, "PART", part))})
		defaults = append(defaults, strings.ReplaceAll(partValues, "PART", part)...)
	}
	var archive bytes.Buffer
	check(t, must(chart.New(append(files, chart.File{Name: "values.yaml", Data: defaults}), chart.LoadOptions{}))(t).WriteArchive(&archive))
	return sample{name: fmt.Sprintf("a generated chart of %d objects", objects), archive: archive.Bytes()}
}

// state is what the generated chart's values vary: build is in every object,
// and greeting in one.
type state struct{ build, greeting string }

func (s state) of(t testing.TB, c sample) sample {
	c.values = must(values.From(tree{"build": s.build, "part0": tree{"greeting": s.greeting}}))(t)
	return c
}

// corpus returns the charts in FAIRLEAD_CORPUS, the largest archive first, each
// with its first case that renders. Without the variable, it returns a generated
// chart. A stable case generates no key, password or time.
func corpus(t testing.TB, onlyStable bool) []sample {
	dir := os.Getenv("FAIRLEAD_CORPUS")
	if dir == "" {
		return []sample{generated(t, 90)}
	}
	reader := csv.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(dir, "cases.tsv")))(t)))
	reader.Comma = '\t'
	var samples []sample
	for _, line := range must(reader.ReadAll())(t)[1:] {
		s := sample{name: line[0]}
		if line[2] != "ok" || onlyStable && line[3] != "yes" || slices.ContainsFunc(samples, func(other sample) bool { return other.name == s.name }) {
			continue
		}
		for file := range strings.SplitSeq(line[1], ",") {
			if file != "-" {
				s.files = append(s.files, filepath.Join(dir, file))
			}
		}
		s.archive = must(os.ReadFile(filepath.Join(dir, "charts", s.name+".tgz")))(t)
		s.values = must(values.Flags{Files: s.files}.Values())(t)
		samples = append(samples, s)
	}
	if len(samples) == 0 {
		t.Fatalf("%s lists no case that renders", filepath.Join(dir, "cases.tsv"))
	}
	slices.SortStableFunc(samples, func(a, b sample) int { return len(b.archive) - len(a.archive) })
	return samples
}

func (s sample) write(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "chart.tgz")
	check(t, os.WriteFile(path, s.archive, 0o600))
	return path
}
