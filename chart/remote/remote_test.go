package remote

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:secret@example.test/a?sig=secret":     "https://example.test/a",
		"https://me:se/cret@example.test/a":               "https://example.test/a",
		"https://me:se@cret@example.test:8443/a":          "https://example.test:8443/a",
		"https://secret@example.test":                     "https://example.test",
		`Get "http://[::1]:80/a?x=secret": refused`:       `Get "http://[::1]:80/a": refused`,
		"oci://me:secret@example.test:5000/a:1@sha256:ab": "oci://example.test:5000/a:1@sha256:ab",
		"https://example.test:8443/a/b@main":              "https://example.test:8443/a/b@main",
		"values@prod?.yaml":                               "values@prod?.yaml",
	} {
		if got := Redact(text); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestAccessPrintsNoSecret(t *testing.T) {
	access := Access{Username: "me", Password: "secret", Token: "secret"}
	holder := struct{ Access Access }{access}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %s", access, holder, &holder, &access)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "access", access, "holder", holder)
	if strings.Contains(out.String(), "secret") || strings.Count(out.String(), "hidden") != 6 {
		t.Error(out.String())
	}
}
