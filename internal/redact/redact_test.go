package redact

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func setOf(secrets ...string) *Set {
	s := &Set{}
	s.Public("orders-db-primary")
	for _, secret := range secrets {
		s.Add(secret)
	}
	return s
}

func TestText(t *testing.T) {
	for _, c := range []struct{ secret, text, want string }{
		{"hunter2", "xhunter2x aHVudGVyMg==", "x*x *"},
		{"swordfish", "a swordfish, no swordfishes", "a *, no swordfishes"},
		{"a b&c/9", "a+b%26c%2F9 a b\\u0026c/9", "* *"},
		{"db://me:s3cret@db/app", "s3cret for me", "* for me"},
		{"level: info\napi_token: abc-def\n", "level: x, abc-def", "level: x, *"},
		{"k=Xk29fjA0qLm4 j=IfNotPresent", "Xk29fjA0qLm4 IfNotPresent", "* IfNotPresent"},
		{"918273645", "pin 918273645", "pin *"},
		{"hidden", "(hidden) hidden", "* *"},
		{"abcd1abcd1", "abcd1abcd1abcd1", "*"},
		{"admin", "admin", "admin"},
		{"5432", "5432", "5432"},
		{"v1.2.3", "v1.2.3", "v1.2.3"},
		{"orders-db.svc.cluster.local:5432", "orders-db.svc.cluster.local:5432", "orders-db.svc.cluster.local:5432"},
	} {
		if got := strings.ReplaceAll(setOf(c.secret).Text(c.text), Marker, "*"); got != c.want {
			t.Errorf("%q in %q: got %q, want %q", c.secret, c.text, got, c.want)
		}
	}
	var forced Set
	if forced.Force("ab"); forced.Text("ab cab") != Marker+" cab" {
		t.Errorf("a forced secret: got %q", forced.Text("ab cab"))
	}
}

func TestCredentials(t *testing.T) {
	for text, want := range map[string]string{
		`{"auth": {"password": "abcd", "user": "efgh"}}`:                                    "abcd",
		`{"env": [{"name": "API_TOKEN", "value": "abcd"}, {"name": "A", "value": "efgh"}]}`: "abcd",
		`{"args": ["--db-password=abcd", "--password-file=efgh"]}`:                          "abcd",
		`{"a": "see redis://:abcd@db and http://host:8080/me@there"}`:                       "abcd",
		`{"jwtSecret": "3f9a1c7e5b2d", "tlsSecret": "web-tls-3f9a1c7e5b2d"}`:                "3f9a1c7e5b2d",
		`{"checksum/secret-env": "3f9a1c7e5b2d", "checksum/config": "5b2d3f9a1c7e"}`:        "3f9a1c7e5b2d",
		`{"password": "$3cret", "token": "$TOKEN", "apiKey": "$(KEY)"}`:                     "$3cret",
		`{"token": "/var/run/token", "url": "db://me:${PASSWORD}@db"}`:                      "",
	} {
		var tree map[string]any
		if err := json.Unmarshal([]byte(text), &tree); err != nil {
			t.Fatal(err)
		}
		for _, found := range [][]string{CredentialsInValues(tree), CredentialsInObject(tree)} {
			if got := strings.Join(found, " "); got != want {
				t.Errorf("%s: got %q, want %q", text, got, want)
			}
		}
	}
	named := map[string]any{"spec": map[string]any{"secretKey": "abcd"}}
	if len(CredentialsInValues(named)) != 1 || len(CredentialsInObject(named)) != 0 {
		t.Error("secretKey is a credential in values, and the name of a key in an object")
	}
}

func TestPairShowsWhatChanges(t *testing.T) {
	s := setOf("same-1", "old-22", "new-333")
	for _, c := range [][4]string{
		{"same-1 old-22", "same-1 new-333", Marker + " " + Before, Marker + " " + After},
		{"old-22 new-333", "new-333 old-22", Before + " " + Before, After + " " + After},
		{"a\npw=unknown;\n", "a\npw=new-333;\n", "a\npw=" + Before + ";\n", "a\npw=" + After + ";\n"},
	} {
		if before, after := s.Pair(c[0], c[1]); before != c[2] || after != c[3] {
			t.Errorf("%q to %q: got %q and %q", c[0], c[1], before, after)
		}
	}
}

type detailed struct {
	Lines []string
	Tree  any
}

func (d *detailed) Error() string { return fmt.Sprint(d.Lines, d.Tree) }

func TestError(t *testing.T) {
	s, shared := setOf("hunter2"), map[string]any{"hunter2": "hunter2"}
	err := s.Error(fmt.Errorf("failed: %w", &detailed{[]string{"hunter2"}, shared}))
	inner, ok := errors.AsType[*detailed](err)
	if !ok || strings.Contains(fmt.Sprint(err, inner, errors.Unwrap(err)), "hunter2") || shared["hunter2"] != "hunter2" {
		t.Errorf("got %v, holding %v; the input is %v", err, inner, shared)
	}
	if plain := errors.New("nothing to hide"); s.Error(plain) != plain { //nolint:errorlint // the very same error
		t.Error("an error without secrets was wrapped")
	}
}
