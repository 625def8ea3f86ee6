package postgres

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// isolate keeps the machine's own PostgreSQL settings out of a test.
func isolate(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
}

func TestTLSIsRequiredByDefault(t *testing.T) {
	isolate(t)
	services := filepath.Join(t.TempDir(), "services")
	if err := os.WriteFile(services, []byte("[local]\nhost=db.test\nsslmode=disable\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PGSERVICEFILE", services)
	for _, c := range []struct{ text, variable, want string }{
		{"postgres://db.test/a", "", "TLS"},
		{"host=db.test password='sslmode=disable'", "", "TLS"},
		{"postgres://a.test:1,b.test:2/a?sslmode=", "", "TLS TLS"},
		{"host=/run/postgresql", "", "plain"},
		{"host=/run/postgresql,db.test", "", "plain TLS"},
		{"hostaddr=127.0.0.1", "", "TLS"},
		{"host=db.test sslmode = prefer", "", "TLS plain"},
		{"postgres://db.test/a?sslmode=disable", "require", "plain"},
		{"postgres://db.test/a", "disable", "plain"},
		{"postgres://db.test/a", "prefer", "TLS plain"},
		{"host=db.test sslmode=disable sslrootcert=absent.pem", "", "plain"},
		{"service=local", "", "plain"},
	} {
		t.Setenv("PGSSLMODE", c.variable)
		config, err := parseConnString(c.text)
		if err != nil {
			t.Fatalf("%s: %v", c.text, err)
		}
		var got []string
		for _, attempt := range attempts(&config.ConnConfig.Config) {
			got = append(got, map[bool]string{true: "plain", false: "TLS"}[attempt.TLSConfig == nil])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: tries %q", c, got)
		}
	}
}

func TestConnStringsOfHelm(t *testing.T) {
	isolate(t)
	for text, want := range map[string]string{
		"postgres://me@server:p@ss@db.test/a\n":                                           "me@server p@ss db.test map[]",
		"postgres://me:p?ss@db.test/a":                                                    "me p?ss db.test map[]",
		"postgres://me@%2Frun%2Fpostgresql/a":                                             "me  /run/postgresql map[]",
		"postgres://db.test?user=me@server&options=-c+search_path%3Da":                    "me@server  db.test map[options:-c search_path=a]",
		"postgres://me@db.test/a?binary_parameters=yes&fallback_application_name=ci":      "me  db.test map[application_name:ci]",
		`host=db.test user=m\ e password='a \'b\\' disable_prepared_binary_result=yes`:    `m e a 'b\ db.test map[]`,
		"host=db.test user=me application_name=a fallback_application_name=b password=":   "me  db.test map[application_name:a]",
		"host=db.test user=me load_balance_hosts=random ssl_min_protocol_version=TLSv1.3": "me  db.test map[]",
	} {
		config, err := parseConnString(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if c := config.ConnConfig; fmt.Sprintf("%s %s %s %v", c.User, c.Password, c.Host, c.RuntimeParams) != want {
			t.Errorf("%s: got %s %s %s %v", text, c.User, c.Password, c.Host, c.RuntimeParams)
		}
	}
	for _, text := range []string{"host", "password='a", "host=a,b hostaddr=127.0.0.1", "host=a ssl_min_protocol_version=9", "host=a sslinline=true sslcert=a"} {
		if _, err := parseConnString(text); !errors.Is(err, ErrConnString) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestInlineCertificates(t *testing.T) {
	isolate(t)
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	der := server.Certificate().Raw
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	config, err := parseConnString("postgres://db.test/a?" + url.Values{
		"sslinline": {"true"}, "sslrootcert": {cert}, "sslcert": {cert}, "ssl_min_protocol_version": {"TLSv1.3"},
		"sslkey": {string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))},
	}.Encode())
	if err != nil {
		t.Fatal(err)
	}
	got := config.Copy().ConnConfig.TLSConfig
	if len(got.Certificates) != 1 || got.MinVersion != tls.VersionTLS13 || got.VerifyPeerCertificate == nil || got.VerifyPeerCertificate([][]byte{der}, nil) != nil {
		t.Errorf("got %+v", got)
	}
}
