package peer

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/golang/protobuf/proto" //nolint:staticcheck // what Helm 2's types were generated for
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	hapi "k8s.io/helm/pkg/proto/hapi/release"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/helm2record"
	"github.com/fairlead-sdk/fairlead/release"
)

func tillerTime(n int) time.Time { return time.Date(2019, 12, 1, n, 0, 0, n, time.UTC) }

// tillerRelease sets every field of Helm 2's messages, each to a value of its own.
func tillerRelease() *hapi.Release {
	at := func(n int) *timestamppb.Timestamp { return timestamppb.New(tillerTime(n)) }
	return &hapi.Release{
		Name: "shop", Namespace: "apps", Version: 300, Manifest: "\n---\nkind: ConfigMap # é\n",
		Config: &hapichart.Config{Raw: "id: 9007199254740993\nsize: 3\nlist: [a]\n"},
		Info: &hapi.Info{FirstDeployed: at(1), LastDeployed: at(2), Deleted: at(3), Description: "Upgrade complete",
			Status: &hapi.Status{Code: hapi.Status_DEPLOYED, Resources: "==> v1/ConfigMap", Notes: "Enjoy.",
				LastTestSuiteRun: &hapi.TestSuite{StartedAt: at(4), CompletedAt: at(5), Results: []*hapi.TestRun{
					{Name: "smoke", Status: hapi.TestRun_FAILURE, Info: "exit 1", StartedAt: at(6), CompletedAt: at(7)}}}}},
		Chart: &hapichart.Chart{
			Metadata: &hapichart.Metadata{Name: "store", Home: "home", Sources: []string{"s1", "s2"}, Version: "1.2.3", Description: "about",
				Keywords: []string{"k"}, Maintainers: []*hapichart.Maintainer{{Name: "team", Email: "email", Url: "url"}}, Engine: "gotpl",
				Icon: "icon", ApiVersion: "v1", Condition: "condition", Tags: "tags", AppVersion: "4", Deprecated: true,
				TillerVersion: ">=2", Annotations: map[string]string{"a": "b"}, KubeVersion: ">=1.10"},
			Templates:    []*hapichart.Template{{Name: "templates/a.yaml", Data: []byte("{{ .Values.size }}")}},
			Dependencies: []*hapichart.Chart{{Metadata: &hapichart.Metadata{Name: "child"}}},
			Values:       &hapichart.Config{Raw: "# defaults\r\nsize: 1", Values: map[string]*hapichart.Value{"x": {Value: "y"}}},
			Files:        []*anypb.Any{{TypeUrl: "logo.bin", Value: []byte{0, 0xff}}},
		},
		Hooks: []*hapi.Hook{
			{Name: "prepare", Kind: "Job", Path: "store/templates/job.yaml", Manifest: "kind: Job", Weight: -5, LastRun: at(8), DeleteTimeout: 60,
				Events:         []hapi.Hook_Event{hapi.Hook_PRE_INSTALL, hapi.Hook_POST_ROLLBACK},
				DeletePolicies: []hapi.Hook_DeletePolicy{hapi.Hook_SUCCEEDED, hapi.Hook_FAILED, hapi.Hook_BEFORE_HOOK_CREATION}},
			{Name: "smoke", Kind: "Pod", Events: []hapi.Hook_Event{hapi.Hook_RELEASE_TEST_SUCCESS, hapi.Hook_RELEASE_TEST_FAILURE}},
		},
	}
}

func tillerPayload(t *testing.T, r *hapi.Release) []byte {
	message, err := proto.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(message); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes())
}

func decodeTiller(t *testing.T, payload []byte) *release.Release {
	r, err := helm2record.Decode(payload)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestHelm2Decoder(t *testing.T) {
	want := release.Release{
		Key: release.Key{Namespace: "apps", Name: "shop"}, Revision: 300, Status: release.Deployed, Description: "Upgrade complete", Notes: "Enjoy.",
		FirstDeployed: tillerTime(1), LastDeployed: tillerTime(2), Deleted: tillerTime(3), Manifest: "\n---\nkind: ConfigMap # é\n",
		Values: map[string]any{"id": int64(1<<53 + 1), "size": 3.0, "list": []any{"a"}},
		Chart: release.NewChart(chart.Metadata{Name: "store", Home: "home", Sources: []string{"s1", "s2"}, Version: "1.2.3", Description: "about",
			Keywords: []string{"k"}, Maintainers: []chart.Maintainer{{Name: "team", Email: "email", URL: "url"}}, Icon: "icon", APIVersion: "v1",
			Condition: "condition", Tags: "tags", AppVersion: "4", Deprecated: true, Annotations: map[string]string{"a": "b"},
			KubeVersion: ">=1.10", Type: "application",
		}, release.Content{
			Templates: []chart.File{{Name: "templates/a.yaml", Data: []byte("{{ .Values.size }}")}},
			Files:     []chart.File{{Name: "logo.bin", Data: []byte{0, 0xff}}}, Values: map[string]any{"size": 1},
		}),
		Hooks: []release.Hook{
			{Name: "prepare", Kind: "Job", Path: "store/templates/job.yaml", Manifest: "kind: Job", Weight: -5, Events: []string{"pre-install", "post-rollback"},
				DeletePolicies: []string{"hook-succeeded", "hook-failed", "before-hook-creation"}},
			{Name: "smoke", Kind: "Pod", Events: []string{"test"}, LastRun: release.HookRun{StartedAt: tillerTime(6), CompletedAt: tillerTime(7), Phase: "Failed"}},
		},
	}
	golden, err := os.ReadFile("../../../internal/helm2record/testdata/payload")
	if err != nil {
		t.Fatal(err)
	}
	for _, payload := range [][]byte{tillerPayload(t, tillerRelease()), golden} {
		got, err1 := json.Marshal(decodeTiller(t, payload))
		expected, err2 := json.Marshal(want)
		if err1 != nil || err2 != nil || !bytes.Equal(got, expected) {
			t.Errorf("got  %s\nwant %s\n%v %v", got, expected, err1, err2)
		}
	}
}

// TestHelm2Enums goes through every value that Helm 2 defines.
func TestHelm2Enums(t *testing.T) {
	renamed := map[string]string{"DELETED": "uninstalled", "DELETING": "uninstalling", "RELEASE_TEST_SUCCESS": "test", "RELEASE_TEST_FAILURE": "test"}
	word := func(name string) string {
		if word, ok := renamed[name]; ok {
			return word
		}
		return strings.ReplaceAll(strings.ToLower(name), "_", "-")
	}
	r := tillerRelease()
	for code, name := range hapi.Status_Code_name {
		r.Info.Status.Code = hapi.Status_Code(code)
		if got := decodeTiller(t, tillerPayload(t, r)).Status; string(got) != word(name) {
			t.Errorf("status %s became %s", name, got)
		}
	}
	for code, name := range hapi.Hook_Event_name {
		r.Hooks[0].Events = []hapi.Hook_Event{hapi.Hook_Event(code)}
		if got := decodeTiller(t, tillerPayload(t, r)).Hooks[0].Events; !reflect.DeepEqual(got, []string{word(name)}) {
			t.Errorf("event %s became %s", name, got)
		}
	}
}
