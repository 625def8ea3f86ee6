package memcluster_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/apply/memcluster"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

type tree = map[string]any

// session is a client of one namespace on either server. In paths and bodies, NS stands for the namespace.
type session struct {
	t         *testing.T
	cfg       *rest.Config
	client    *http.Client
	namespace string
	accept    string
	notes     []string // what must be the same on both servers
}

func newSession(t *testing.T, cfg *rest.Config, namespace string) *session {
	client, err := rest.HTTPClientFor(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return &session{t: t, cfg: cfg, client: client, namespace: namespace}
}

func inMemory(t *testing.T, cluster *memcluster.Cluster) *session {
	s := newSession(t, cluster.Config(), "in-memory")
	s.want(201, "POST", "/api/v1/namespaces", `metadata: {name: NS}`)
	return s
}

// contract runs a story in memory and on a real server, and compares what it noted on each.
func contract(t *testing.T, story func(s *session)) {
	t.Parallel()
	memory := inMemory(t, memcluster.New(memcluster.Options{}))
	story(memory)
	t.Run("real", func(t *testing.T) {
		cluster := testcluster.Shared(t)
		server := newSession(t, cluster.Config(), cluster.Namespace(t))
		story(server)
		for i, want := range server.notes {
			if got := memory.notes[i]; got != want {
				t.Errorf("note %d differs\nin memory: %s\nreal:      %s", i, got, want)
			}
		}
	})
}

var methods = map[string][2]string{
	"APPLY":     {"PATCH", "application/apply-patch+yaml"},
	"MERGE":     {"PATCH", "application/merge-patch+json"},
	"STRATEGIC": {"PATCH", "application/strategic-merge-patch+json"},
	"JSONPATCH": {"PATCH", "application/json-patch+json"},
}

func (s *session) open(method, path, body string) *http.Response {
	s.t.Helper()
	contentType := "application/json"
	if patch, ok := methods[method]; ok {
		method, contentType = patch[0], patch[1]
	}
	var data []byte
	if body != "" {
		var err error
		if data, err = yaml.YAMLToJSON([]byte(strings.ReplaceAll(body, "NS", s.namespace))); err != nil {
			s.t.Fatal(err)
		}
	}
	return s.send(method, contentType, path, string(data))
}

func (s *session) send(method, contentType, path, body string) *http.Response {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.cfg.Host+strings.ReplaceAll(path, "NS", s.namespace), strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	req.Header = http.Header{"Content-Type": {contentType}, "User-Agent": {"story/1"}, "Accept": {s.accept}}
	resp, err := s.client.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	return resp
}

// do returns the reply, with its warnings under "warnings".
func (s *session) do(method, path, body string) (int, tree) {
	s.t.Helper()
	resp := s.open(method, path, body)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	reply := tree{}
	if json.Unmarshal(data, &reply) != nil {
		reply["text"] = string(data)
	}
	if warnings := resp.Header.Values("Warning"); warnings != nil {
		reply["warnings"] = warnings
	}
	return resp.StatusCode, reply
}

func (s *session) want(code int, method, path, body string) tree {
	s.t.Helper()
	got, reply := s.do(method, path, body)
	if got != code {
		s.t.Fatalf("%s %s: status %d, want %d: %v", method, path, got, code, reply)
	}
	return reply
}

// same notes the whole reply, less what is particular to one server.
func (s *session) same(code int, method, path, body string) tree {
	s.t.Helper()
	reply := s.want(code, method, path, body)
	s.note(method+" "+path, reply)
	return reply
}

// refused notes the reason and the fields at fault, and checks the message only for a phrase.
func (s *session) refused(code int, phrase, method, path, body string) {
	s.t.Helper()
	reply := s.want(code, method, path, body)
	if !strings.Contains(text(reply, "message"), phrase) {
		s.t.Errorf("%s %s: message %q lacks %q", method, path, reply["message"], phrase)
	}
	s.note(method+" "+path, []any{reply["reason"], slices.Compact(column(at(reply, "details", "causes"), "field"))})
}

var particular = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:]{8}Z|127\.96\.\d+\.\d+|"(resourceVersion|nodePort)":"?\d+"?`)

func (s *session) note(label string, value any) {
	data, err := json.Marshal(value)
	if err != nil {
		s.t.Fatal(err)
	}
	// Managers are listed by time, in whole seconds.
	var copied any
	if err := json.Unmarshal(data, &copied); err != nil {
		s.t.Fatal(err)
	}
	managers, _ := at(copied, "metadata", "managedFields").([]any)
	slices.SortFunc(managers, func(a, b any) int {
		return strings.Compare(text(a, "manager")+text(a, "operation")+text(a, "subresource"), text(b, "manager")+text(b, "operation")+text(b, "subresource"))
	})
	if data, err = json.Marshal(copied); err != nil {
		s.t.Fatal(err)
	}
	s.notes = append(s.notes, label+" "+particular.ReplaceAllString(strings.ReplaceAll(string(data), s.namespace, "NS"), "_"))
}

func (s *session) equal(got, want any) {
	s.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Errorf("got %v, want %v", got, want)
	}
}

// await gives a real server's controllers time to act.
func (s *session) await(path string, done func(code int, reply tree) bool) tree {
	s.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		code, reply := s.do("GET", path, "")
		if done(code, reply) {
			return reply
		}
		if time.Now().After(deadline) || s.cfg.Transport != nil {
			s.t.Fatalf("GET %s: still %d %v", path, code, reply)
		}
	}
}

func gone(code int, _ tree) bool   { return code == http.StatusNotFound }
func exists(code int, _ tree) bool { return code == http.StatusOK }

func count(n int) func(int, tree) bool {
	return func(_ int, list tree) bool { return len(column(list["items"])) == n }
}

func at(node any, path ...string) any {
	for _, name := range path {
		t, _ := node.(tree)
		node = t[name]
	}
	return node
}

func text(node any, path ...string) string {
	s, _ := at(node, path...).(string)
	return s
}

// column returns the value at path of each item in a list.
func column(list any, path ...string) (values []any) {
	items, _ := list.([]any)
	for _, item := range items {
		values = append(values, at(item, path...))
	}
	return values
}

func encode(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
