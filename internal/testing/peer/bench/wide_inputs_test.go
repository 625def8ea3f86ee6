//go:build bench && unix

package bench

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// queueTemplate has other kinds than the chart of the other groups, and a file of
// its own. The value only limits the objects to those of the first queue.
const queueTemplate = `{{- if or (not .Values.only) (eq "QUEUE" "queue0") }}
{{- $q := dict "root" $ "name" "QUEUE" }}
apiVersion: v1
kind: Secret
{{ include "metadata" $q }}
stringData: {token: {{ .Values.QUEUE.token | sha256sum | quote }}}
---
apiVersion: v1
kind: ConfigMap
{{ include "metadata" $q }}
data:
  rules: |{{ .Files.Get "files/QUEUE.txt" | trunc 2000 | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metadata" $q }}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [QUEUE], verbs: [get, watch]}]
---
apiVersion: batch/v1
kind: CronJob
{{ include "metadata" $q }}
spec:
  schedule: {{ .Values.QUEUE.schedule | quote }}
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: sweep, image: "example.invalid/sweep:{{ .Values.build }}"}]}}}}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "metadata" $q }}
spec:
  replicas: {{ required "QUEUE has no replicas" .Values.QUEUE.replicas }}
  selector: {matchLabels: {queue: QUEUE}}
  template:
    metadata: {labels: {queue: QUEUE}}
    spec:
      containers:
        - name: broker
          image: example.invalid/broker:{{ .Values.build }}
          env: {{- range until 12 }}
            - {name: SHARD_{{ . }}, value: "{{ . }}"}
          {{- end }}
{{- end }}
{{- if .Values.hooks }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "metadata" (dict "root" $ "name" "QUEUE-hook") }}
  annotations: {helm.sh/hook: "pre-upgrade"}
{{- end }}
`

const queueHelpers = `{{ define "metadata" -}}
metadata:
  name: {{ .name }}
  labels: {build: {{ .root.Values.build | quote }}}
{{- end }}`

// queueChart returns a chart of so many queues, each of five objects and 20 kB of text.
func queueChart(t testing.TB, name string, queues int) *chart.Chart {
	random, defaults, schema := rand.New(rand.NewPCG(1, 2)), "build: a\n", `"build": {"type": "string"}`
	files := []chart.File{
		{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n")},
		{Name: "templates/_helpers.tpl", Data: []byte(queueHelpers)},
	}
	for i := range queues {
		queue := fmt.Sprint("queue", i)
		var rules []byte
		for len(rules) < 20_000 {
			rules = fmt.Appendf(rules, "route topic-%d to shard %d after %d ms\n", random.IntN(1e6), random.IntN(12), random.IntN(1000))
		}
		files = append(files, chart.File{Name: "files/" + queue + ".txt", Data: rules},
			chart.File{Name: "templates/" + queue + ".yaml", Data: []byte(strings.ReplaceAll(queueTemplate, "QUEUE", queue))})
		defaults += queue + ": {token: open-sesame, schedule: '@daily', replicas: 1}\n"
		schema += fmt.Sprintf(`, %q: {"properties": {"token": {"type": "string"}, "replicas": {"type": "integer"}}}`, queue)
	}
	return must(chart.New(append(files, chart.File{Name: "values.yaml", Data: []byte(defaults)},
		chart.File{Name: "values.schema.json", Data: []byte(`{"properties": {` + schema + `}}`)}), chart.LoadOptions{}))(t)
}

func archiveOf(t testing.TB, c *chart.Chart) []byte {
	var archive bytes.Buffer
	check(t, c.WriteArchive(&archive))
	return archive.Bytes()
}

// queueInputs is the chart of one size, in every form that a call takes.
type queueInputs struct {
	queues       int
	dir, archive string
	// repository serves the chart and one small chart for each queue, with 20
	// versions of each in its index. umbrella is a Chart.yaml that needs those.
	repository, umbrella string
}

func newQueueInputs(t *testing.T, queues int) *queueInputs {
	served, c := t.TempDir(), queueChart(t, "queues", queues)
	server := httptest.NewServer(http.FileServer(http.Dir(served)))
	t.Cleanup(server.Close)
	in := &queueInputs{queues, filepath.Join(t.TempDir(), "queues"), filepath.Join(served, "queues-1.0.0.tgz"), server.URL,
		"apiVersion: v2\nname: umbrella\nversion: 1.0.0\ndependencies:\n"}
	check(t, c.WriteDir(in.dir))
	index := "apiVersion: v1\nentries:\n"
	publish := func(c *chart.Chart) {
		name, archive := c.Metadata().Name, archiveOf(t, c)
		check(t, os.WriteFile(filepath.Join(served, name+"-1.0.0.tgz"), archive, 0o600))
		index += "  " + name + ":\n"
		for i := range 20 {
			version := map[bool]string{true: "1.0.0", false: fmt.Sprintf("0.%d.0", 20-i)}[i == 0]
			index += fmt.Sprintf("  - apiVersion: v2\n    digest: %x\n    name: %s\n    urls:\n    - %[2]s-%s.tgz\n    version: %[3]s\n", sha256.Sum256(archive), name, version)
		}
	}
	publish(c)
	for i := range queues {
		publish(queueChart(t, fmt.Sprint("queue", i), 2))
		in.umbrella += fmt.Sprintf("- {name: queue%d, version: ^1.0.0, repository: %q}\n", i, server.URL)
	}
	check(t, os.WriteFile(filepath.Join(served, "index.yaml"), []byte(index), 0o600))
	return in
}

// startRegistry returns the address of an OCI registry without TLS.
func startRegistry(t *testing.T) string {
	free := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	address, config := free.Addr().String(), filepath.Join(t.TempDir(), "config.yml")
	check(t, free.Close())
	check(t, os.WriteFile(config, fmt.Appendf(nil, "{version: 0.1, log: {level: error}, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}}", address, t.TempDir()), 0o600))
	t.Cleanup(must(testtools.Start(testtools.Command(t, "docker-registry", "serve", config)))(t).Stop)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil || time.Now().After(deadline) {
			check(t, must(conn, err)(t).Close())
			return address
		}
	}
}
