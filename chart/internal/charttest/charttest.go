// Package charttest makes charts, repositories, registries and keys for tests.
// Every server listens on loopback.
package charttest

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// Quick retries without a noticeable wait.
func Quick() remote.Options { return remote.Options{RetryDelay: time.Millisecond} }

// Must panics on an error, which fails the test with the caller's line.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check is [Must] for a call without a result.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Files returns a chart's files; extra lines go into its Chart.yaml.
func Files(name, version string, extra ...string) []chart.File {
	return []chart.File{
		{Name: "Chart.yaml", Data: fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %q\n%s\n", name, version, strings.Join(extra, "\n"))},
		{Name: "templates/map.yaml", Data: []byte("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\n")},
	}
}

// Archive packs [Files].
func Archive(name, version string, extra ...string) []byte {
	var archive bytes.Buffer
	Check(Must(chart.New(Files(name, version, extra...), chart.LoadOptions{})).WriteArchive(&archive))
	return archive.Bytes()
}

// Write puts data in a file, making its directory, and returns the path.
func Write(dir, name string, data []byte) string {
	path := filepath.Join(dir, name)
	Check(os.MkdirAll(filepath.Dir(path), 0o755))
	Check(os.WriteFile(path, data, 0o644))
	return path
}

// Serve runs handler until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// TLSServer is a running server with its PEM certificate and key. All share one
// certificate, which is its own CA and can serve as a client's too.
type TLSServer struct {
	URL       string
	Cert, Key []byte
}

// ServeTLS is [Serve] over HTTPS.
func ServeTLS(t testing.TB, handler http.HandlerFunc, clients tls.ClientAuthType) TLSServer {
	s := httptest.NewUnstartedServer(handler)
	s.TLS, s.Config.ErrorLog = &tls.Config{ClientAuth: clients}, log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return TLSServer{
		URL:  s.URL,
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey))}),
	}
}

// NewRegistry returns the handler of an empty in-process OCI registry.
func NewRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// Registry serves handler, and returns its address as oci://HOST.
func Registry(t testing.TB, handler http.HandlerFunc) string {
	return "oci" + strings.TrimPrefix(Serve(t, handler), "http")
}

// Repository is a chart repository in memory.
type Repository struct {
	URL string

	mu       sync.Mutex
	files    map[string][]byte
	entries  map[string]string
	requests map[string]int
	password string
}

// NewRepository serves an empty repository. With a password, it wants the user "me".
func NewRepository(t testing.TB, password string) *Repository {
	r := &Repository{files: map[string][]byte{}, entries: map[string]string{}, requests: map[string]int{}, password: password}
	r.URL = Serve(t, r.ServeHTTP)
	return r
}

func (r *Repository) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	name := strings.TrimPrefix(req.URL.Path, "/")
	r.mu.Lock()
	r.requests[name]++
	data, found := r.files[name]
	r.mu.Unlock()
	if user, password, _ := req.BasicAuth(); r.password != "" && (user != "me" || password != r.password) {
		http.Error(w, "refused "+password, http.StatusUnauthorized)
	} else if !found {
		http.NotFound(w, req)
	} else {
		http.ServeContent(w, req, name, time.Time{}, bytes.NewReader(data))
	}
}

// Publish adds a chart, and returns its archive.
func (r *Repository) Publish(name, version string, extra ...string) []byte {
	archive, file := Archive(name, version, extra...), name+"-"+version+".tgz"
	r.Put(file, archive)
	r.List(name, version, file, archive)
	return archive
}

// List adds an entry to the index.
func (r *Repository) List(name, version, url string, archive []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[name] += fmt.Sprintf("  - apiVersion: v2\n    name: %s\n    version: %q\n    digest: %x\n    urls:\n    - %s\n", name, version, sha256.Sum256(archive), url)
	index := "apiVersion: v1\nentries:\n"
	for name, entries := range r.entries {
		index += "  " + name + ":\n" + entries
	}
	r.files["index.yaml"] = []byte(index)
}

// Put serves a file without listing it.
func (r *Repository) Put(name string, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[name] = data
}

// Requests counts the requests for each file.
func (r *Repository) Requests() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.requests)
}

// Key makes an OpenPGP key for name@example.test; a nil config means Ed25519.
func Key(name string, config *packet.Config) *openpgp.Entity {
	if config == nil {
		config = &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}
	}
	return Must(openpgp.NewEntity(name, "", name+"@example.test", config))
}

// Keyrings exports keys as GnuPG does.
func Keyrings(keys ...*openpgp.Entity) (secret, public []byte) {
	var s, p bytes.Buffer
	for _, key := range keys {
		Check(key.SerializePrivateWithoutSigning(&s, nil))
		Check(key.Serialize(&p))
	}
	return s.Bytes(), p.Bytes()
}

// Helm runs "helm3" or "helm4", and fails the test if that fails.
func Helm(t testing.TB, name string, args ...string) string {
	t.Helper()
	out, err := testtools.Output(testtools.Command(t, name, args...))
	if err != nil {
		t.Fatal(err)
	}
	return out
}
