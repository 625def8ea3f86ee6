package oci_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// tokenRegistry accepts one password at a time, and only the token made from it.
// It serves blobs from another server, which must get no credentials.
func tokenRegistry(t *testing.T) (host string, rotate func(password string)) {
	var current atomic.Value
	registry := charttest.NewRegistry()
	storage := charttest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("credentials followed a redirect")
		}
		registry.ServeHTTP(w, r)
	})
	base := charttest.Registry(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && password == current.Load():
			fmt.Fprintf(w, `{"token": "for-%s"}`, password)
		case r.Header.Get("Authorization") != fmt.Sprint("Bearer for-", current.Load()):
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"errors": [{"code": "DENIED", "message": "refused %s"}]}`, password)
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/"):
			http.Redirect(w, r, storage+r.URL.Path, http.StatusTemporaryRedirect)
		default:
			registry.ServeHTTP(w, r)
		}
	})
	current.Store("first")
	opts := plain()
	opts.Access = remote.Access{Username: "me", Password: "first"}
	push(t, base, "1.0.0", opts)
	return strings.TrimPrefix(base, oci.Scheme), func(password string) { current.Store(password) }
}

func TestCredentialsAreReadAgainWhenTheyExpire(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the credential helper is a shell script")
	}
	dir := t.TempDir()
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	charttest.Check(os.Chmod(charttest.Write(dir, "docker-credential-test", []byte("#!/bin/sh\ncat \"$0.json\"\n")), 0o755))
	var fromCallback string
	for name, store := range map[string]func(host, password string){
		"file": func(host, password string) {
			charttest.Write(dir, "file.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:"+password))))
		},
		"helper": func(host, password string) {
			charttest.Write(dir, "helper.json", fmt.Appendf(nil, `{"credHelpers": {%q: "test"}}`, host))
			charttest.Write(dir, "docker-credential-test.json", fmt.Appendf(nil, `{"Username": "me", "Secret": %q}`, password))
		},
		"callback": func(_, password string) { fromCallback = password },
	} {
		host, rotate := tokenRegistry(t)
		opts := plain()
		opts.ConfigFiles = []string{filepath.Join(dir, "absent.json"), filepath.Join(dir, name+".json")}
		if name == "callback" {
			opts.Credentials = func(context.Context, string) (remote.Access, error) {
				return remote.Access{Username: "me", Password: fromCallback}, nil
			}
		}
		r := charttest.Must(oci.Open(oci.Scheme+host+"/web", opts))
		store(host, "first")
		artifact := charttest.Must(r.Resolve(t.Context(), ""))
		rotate("second")
		if _, err := r.Download(t.Context(), artifact); !errors.Is(err, remote.ErrUnauthorized) || strings.Contains(err.Error(), "first") {
			t.Errorf("%s, expired: %v", name, err)
		}
		store(host, "second")
		if _, err := r.Download(t.Context(), artifact); err != nil {
			t.Errorf("%s, renewed: %v", name, err)
		}
	}
}

func TestBrokenCredentialsAreNotRepeated(t *testing.T) {
	host, _ := tokenRegistry(t)
	opts := plain()
	opts.ConfigFiles = []string{charttest.Write(t.TempDir(), "config.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("hunter2"))))}
	if _, err := pull(t, oci.Scheme+host+"/web", "", opts); !errors.As(err, new(*oci.CredentialsError)) || strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
	if _, err := oci.Open("oci://me:hunter2@"+host+"/web", opts); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
}

func dockerRegistry(t *testing.T, password string) (host string) {
	dir := t.TempDir()
	listener := charttest.Must(net.Listen("tcp", "127.0.0.1:0"))
	host = listener.Addr().String()
	users := charttest.Write(dir, "users", append([]byte("me:"), charttest.Must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost))...))
	config := charttest.Write(dir, "config.yaml", fmt.Appendf(nil, "version: 0.1\nstorage: {inmemory: {}}\nhttp: {addr: %q}\nauth: {htpasswd: {realm: test, path: %q}}\n", host, users))
	listener.Close()
	process := charttest.Must(testtools.Start(testtools.Command(t, "docker-registry", "serve", config)))
	t.Cleanup(process.Stop)
	for {
		if conn, err := net.Dial("tcp", host); err == nil {
			conn.Close()
			return host
		}
		select {
		case <-process.Exited():
			t.Fatal("the registry did not start")
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func TestTakesTurnsWithHelmOnARealRegistry(t *testing.T) {
	host, dir := dockerRegistry(t, "hunter2"), t.TempDir()
	base, config := oci.Scheme+host+"/charts", filepath.Join(dir, "registry", "config.json")
	login := func(password string) error {
		opts := plain()
		opts.Access = remote.Access{Username: "me", Password: password}
		return oci.Login(t.Context(), "http://"+host+"/", config, oci.LoginOptions{Options: opts})
	}
	if err := login("wrong"); !errors.Is(err, remote.ErrUnauthorized) {
		t.Fatalf("wrong password: %v", err)
	}
	if _, err := os.Stat(config); err == nil {
		t.Fatal("a wrong password was stored")
	}
	charttest.Check(login("hunter2"))
	opts := plain()
	opts.ConfigFiles = []string{config}

	for i, helm := range []string{"helm3", "helm4"} {
		ours, theirs := fmt.Sprintf("1.%d.0+a", i), fmt.Sprintf("2.%d.0+b", i)
		charttest.Must(oci.Push(t.Context(), base, charttest.Archive("web", ours), oci.PushOptions{Options: opts, Provenance: []byte("ours")}))
		charttest.Helm(t, helm, "pull", base+"/web", "--version", "^1", "--prov", "-d", dir, "--plain-http", "--registry-config", config)
		path := filepath.Join(dir, "web-"+ours+".tgz")
		if !bytes.Equal(charttest.Must(os.ReadFile(path)), charttest.Archive("web", ours)) || string(charttest.Must(os.ReadFile(path+".prov"))) != "ours" {
			t.Errorf("%s pulled something else", helm)
		}
		charttest.Write(dir, "theirs.tgz.prov", []byte("theirs"))
		charttest.Helm(t, helm, "push", charttest.Write(dir, "theirs.tgz", charttest.Archive("web", theirs)), base, "--plain-http", "--registry-config", config)
		r := charttest.Must(oci.Open(base+"/web", opts))
		artifact := charttest.Must(r.Resolve(t.Context(), "^2"))
		if !bytes.Equal(charttest.Must(r.Download(t.Context(), artifact)), charttest.Archive("web", theirs)) || string(charttest.Must(r.Provenance(t.Context(), artifact))) != "theirs" {
			t.Errorf("pulled something other than %s pushed", helm)
		}
	}
	charttest.Check(oci.Logout(t.Context(), host, config))
	if _, err := pull(t, base+"/web", "", opts); !errors.Is(err, remote.ErrUnauthorized) {
		t.Errorf("logged out: %v", err)
	}
}
