package main

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

// prints runs a command that must succeed and print want.
func (s *shell) prints(want string, args ...string) {
	s.t.Helper()
	if out := s.ok(args...); !strings.Contains(out, want) {
		s.t.Errorf("%q printed no %q:\n%s", args, want, out)
	}
}

func (s *shell) save(path, text string) string {
	s.t.Helper()
	if err := saveArchive(path, []byte(text), nil); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// servePrivately returns the host of a server that wants the password hunter2.
func servePrivately(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestPublishAndUseARepository(t *testing.T) {
	s, dir := newShell(t), t.TempDir()
	web, www := filepath.Join(dir, "web"), filepath.Join(dir, "www")
	s.ok("create", web)
	s.fails("web", "create", web)
	for _, version := range []string{"1.0.0", "2.0.0-rc.1"} {
		s.ok("package", web, "--version", version, "--app-version", "7", "-d", www)
		s.ok("repo", "index", www, "--merge", filepath.Join(www, "index.yaml"))
	}
	host := servePrivately(t, http.FileServer(http.Dir(www)))
	s.fails("401", "repo", "add", "mine", "http://"+host)
	s.prints("[]", "repo", "list", "-o", "json")
	s.ok("repo", "add", "mine", "http://me:hunter2@"+host)
	s.ok("repo", "add", "mine", "http://"+host+"/", "--username", "me", "--password", "hunter2") // the same, spelled another way
	if config, err := os.ReadFile(filepath.Join(s.env["HELM_CONFIG_HOME"], "repositories.yaml")); !strings.Contains(string(config), "url: http://me:hunter2@"+host+"\n") {
		t.Errorf("the URL is not stored as Helm stores it: %s, %v", config, err)
	}
	s.fails("--force-update", "repo", "add", "mine", "http://"+host+"/other")
	s.prints(`[{"name":"mine","url":"http://`+host+`"}]`, "repo", "list", "-o", "json")
	s.prints("Updated", "repo", "update")
	s.prints(`"name":"mine/web","version":"1.0.0","app_version":"7"`, "search", "repo", "web", "-o", "json")
	s.fails("no results", "search", "repo", "nothing-like-it", "--fail-on-no-result")
	s.prints("version: 2.0.0-rc.1", "show", "chart", "mine/web", "--devel")
	s.fails("nearest: 2.0.0-rc.1, 1.0.0", "show", "all", "mine/web", "--version", "1.0.1")
	s.ok("pull", "mine/web", "--untar", "-d", dir, "--untardir", "copy")
	s.prints(s.ok("show", "values", web), "show", "all", filepath.Join(dir, "copy", "web"))

	shop := filepath.Dir(s.save(filepath.Join(dir, "shop", "Chart.yaml"),
		"apiVersion: v2\nname: shop\nversion: 1.0.0\ndependencies: [{name: web, version: ^1, repository: '@mine'}]"))
	s.prints("missing", "dependency", "list", shop)
	s.fails("web", "package", shop, "-d", dir)
	s.ok("package", shop, "-u", "-d", dir)
	s.prints(" ok\n", "dep", "list", filepath.Join(dir, "shop-1.0.0.tgz"))
	s.ok("repo", "remove", "mine")
	s.fails(`no repository named "mine"`, "pull", "mine/web")
	s.fails("unknown command", "repo", "ad")
}

func TestSignPushAndPull(t *testing.T) {
	s, dir := newShell(t), t.TempDir()
	key, err := openpgp.NewEntity("releases", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		t.Fatal(err)
	}
	var exported bytes.Buffer
	if key.EncryptPrivateKeys([]byte("hunter2"), nil) != nil || key.SerializePrivateWithoutSigning(&exported, nil) != nil {
		t.Fatal("cannot export the key")
	}
	s.env["GNUPGHOME"], s.stdin = dir, "hunter2\r\n"
	s.save(filepath.Join(dir, "pubring.gpg"), exported.String())
	starter := filepath.Dir(s.save(filepath.Join(dir, "starter", "Chart.yaml"), "apiVersion: v2\nname: starter\nversion: 9.0.0\ndescription: About <CHARTNAME>"))
	web, archive := filepath.Join(dir, "web"), filepath.Join(dir, "web-0.1.0.tgz")
	s.ok("create", web, "--starter", starter)
	s.fails("--passphrase-file", "package", web, "--sign", "-d", dir)
	s.ok("package", web, "--sign", "--key", "releases", "--passphrase-file", "-", "-d", dir)
	s.prints("Signed by: releases", "verify", archive)

	host := servePrivately(t, registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	// An entry in the file keeps the login away from this machine's keychain.
	s.env["HELM_REGISTRY_CONFIG"] = s.save(filepath.Join(dir, "config.json"), `{"auths": {"other.test": {}}}`)
	s.fails("401", "push", archive, "oci://"+host, "--plain-http")
	s.ok("registry", "login", host, "-u", "me", "--password-stdin", "--plain-http")
	s.prints("Pushed: "+host+"/web:0.1.0", "push", archive, "oci://"+host, "--plain-http")
	s.prints("Signed by", "pull", "oci://"+host+"/web", "--verify", "--plain-http", "-d", filepath.Join(dir, "got"))
	s.prints("About web", "show", "chart", filepath.Join(dir, "got", "web-0.1.0.tgz"), "--verify")
	s.ok("registry", "logout", host)
	s.fails("401", "show", "chart", "oci://"+host+"/web", "--plain-http")
}

func TestValuesFromStdinAndURLs(t *testing.T) {
	dir := t.TempDir()
	newShell(t).save(filepath.Join(dir, "good.yaml"), "a: url\nb: url")
	newShell(t).save(filepath.Join(dir, "bad.yaml"), "a: [")
	url := "http://me:hunter2@" + servePrivately(t, http.FileServer(http.Dir(dir)))
	run := &tool{stdin: strings.NewReader("b: stdin\nc: stdin"), stderr: io.Discard}
	var f valuesFlags
	f.Files, f.Set = []string{url + "/good.yaml", "-"}, []string{"c=flag"}
	got, err := run.loadValues(t.Context(), &f)
	if want := map[string]any{"a": "url", "b": "stdin", "c": "flag"}; err != nil || !reflect.DeepEqual(got.Map(), want) {
		t.Errorf("got %v, %v", got.Map(), err)
	}
	for _, f := range []valuesFlags{{values.Flags{Files: []string{url + "/bad.yaml?sig=hunter2"}}}, {values.Flags{Files: []string{url + "/absent"}}}, {values.Flags{SetFile: []string{"a=" + url + "/absent"}}}} {
		if _, err := run.loadValues(t.Context(), &f); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: %v", f, err)
		}
	}
}

func TestProgressLine(t *testing.T) {
	active := map[string]remote.Progress{"a": {URL: "https://example.test/web.tgz", Bytes: 1e6, Total: 4e6}}
	if got := progressLine(active); got != "web.tgz [======                  ] 1.0/4.0 MB" {
		t.Errorf("got %q", got)
	}
	active["b"] = remote.Progress{Bytes: 5e5, Total: -1}
	if got := progressLine(active); got != "2 files 1.5 MB" {
		t.Errorf("got %q", got)
	}
}
