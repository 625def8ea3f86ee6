package oci_test

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// putManifest stores a manifest in a registry's repository "web", and returns
// its descriptor with the extra fields.
func putManifest(t *testing.T, registry http.Handler, tag, kind, body, extra string) string {
	request, reply := httptest.NewRequest(http.MethodPut, "/v2/web/manifests/"+tag, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", kind)
	if registry.ServeHTTP(reply, request); reply.Code != http.StatusCreated {
		t.Fatal(reply.Body)
	}
	return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d%s}`, kind, transfer.Digest([]byte(body)), len(body), extra)
}

func getManifest(registry http.Handler, tag string) string {
	reply := httptest.NewRecorder()
	registry.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/v2/web/manifests/"+tag, nil))
	return reply.Body.String()
}

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	indexType    = "application/vnd.oci.image.index.v1+json"
	imageBody    = `{"schemaVersion": 2, "config": {"mediaType": "application/vnd.oci.image.config.v1+json"}}`
)

func TestVersionAsPublished(t *testing.T) {
	registry := charttest.NewRegistry()
	base := charttest.Registry(t, registry.ServeHTTP)
	push(t, base, "2025.04.09", plain())
	if got, err := pull(t, base+"/web", "", plain()); !bytes.Equal(got, charttest.Archive("web", "2025.04.09")) {
		t.Errorf("the only version: %v", err)
	}
	for _, v := range []string{"2.1", "2.1.7", "3.0.4", "4.0.1", "5"} {
		push(t, base, v, plain())
	}
	putManifest(t, registry, "4.0", manifestType, imageBody, "")
	for asked, want := range map[string]string{"2025.04.09": "2025.04.09", "2.1": "2.1", "~2.1": "2.1.7", "2.x": "2.1.7", "3.0": "3.0.4", "4.0": "4.0.1", "5": "5", "": "4.0.1"} {
		if got, err := pull(t, base+"/web", asked, plain()); !bytes.Equal(got, charttest.Archive("web", want)) {
			t.Errorf("%q did not give %s: %v", asked, want, err)
		}
	}
}

func TestImageIndex(t *testing.T) {
	registry := charttest.NewRegistry()
	var reads atomic.Int32
	base := charttest.Registry(t, func(w http.ResponseWriter, r *http.Request) {
		reads.Add(1)
		registry.ServeHTTP(w, r)
	})
	push(t, base, "1.0.0", plain())
	index := func(tag, kind string, children ...string) string {
		return putManifest(t, registry, tag, kind, `{"schemaVersion": 2, "manifests": [`+strings.Join(children, ",")+`]}`, "")
	}
	web := putManifest(t, registry, "copy", manifestType, getManifest(registry, "1.0.0"), "")
	image := putManifest(t, registry, "image", manifestType, imageBody, `, "platform": {"os": "linux"}`)
	images := strings.Repeat(image+",", 100) + image
	index("nested", indexType, index("alone", indexType, web))
	index("among-images", indexType, images, web)
	index("docker", "application/vnd.docker.distribution.manifest.list.v2+json", web)
	for _, tag := range []string{"alone", "nested", "among-images", "docker"} {
		r := charttest.Must(oci.Open(base+"/web", plain()))
		artifact := charttest.Must(r.Resolve(t.Context(), tag))
		if got, err := r.Download(t.Context(), artifact); !bytes.Equal(got, charttest.Archive("web", "1.0.0")) ||
			artifact.Reference.Digest != transfer.Digest([]byte(getManifest(registry, tag))) {
			t.Errorf("%s: %v, %v", tag, artifact.Reference, err)
		}
	}
	index("no-chart", indexType, images)
	reads.Store(0)
	if _, err := pull(t, base+"/web", "no-chart", plain()); !errors.Is(err, oci.ErrNotAChart) || reads.Load() > 65 {
		t.Errorf("after %d requests: %v", reads.Load(), err)
	}
}

// wantsToken sends callers without a token to the token service.
func wantsToken(service string, registry http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer anybody" {
			registry.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="`+service+`"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func givesToken(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `{"token": "anybody"}`)
}

func TestClientCertificateGoesToTheTokenService(t *testing.T) {
	service := charttest.ServeTLS(t, givesToken, tls.RequireAnyClientCert)
	registry := charttest.ServeTLS(t, wantsToken(service.URL, charttest.NewRegistry()), tls.RequireAnyClientCert)
	base, opts := "oci"+strings.TrimPrefix(registry.URL, "https"), oci.Options{Access: remote.Access{CA: registry.Cert, Cert: registry.Cert, Key: registry.Key}}
	push(t, base, "1.0.0", opts)
	if _, err := pull(t, base+"/web", "", opts); err != nil {
		t.Error(err)
	}
}

func TestUnreadableConfigIsPassedOver(t *testing.T) {
	public, dir := charttest.Registry(t, wantsToken(charttest.Serve(t, givesToken), charttest.NewRegistry())), t.TempDir()
	push(t, public, "1.0.0", plain())
	private, _ := tokenRegistry(t)
	good := charttest.Write(dir, "good", fmt.Appendf(nil, "\ufeff{\"auths\": {\"other.test\": 1, \"https://%s/v2/\": {\"auth\": %q}}}\r\n", private, base64.StdEncoding.EncodeToString([]byte("me:first"))))
	for _, bad := range []string{
		dir,
		charttest.Write(dir, "damaged", []byte("{")),
		charttest.Write(dir, "large", make([]byte, 5<<20)),
		charttest.Write(dir, "no-helper", []byte(`{"credsStore": "not-installed"}`)),
	} {
		opts := plain()
		opts.ConfigFiles = []string{bad}
		if _, err := pull(t, public+"/web", "", opts); err != nil {
			t.Errorf("%s, public: %v", bad, err)
		}
		if _, err := pull(t, oci.Scheme+private+"/web", "", opts); !errors.Is(err, remote.ErrUnauthorized) || !errors.As(err, new(*oci.CredentialsError)) {
			t.Errorf("%s, private: %v", bad, err)
		}
		opts.ConfigFiles = []string{bad, good}
		if _, err := pull(t, oci.Scheme+private+"/web", "", opts); err != nil {
			t.Errorf("%s before a good file: %v", bad, err)
		}
	}
}

func TestLoginsByPath(t *testing.T) {
	var user atomic.Value
	base := charttest.Registry(t, func(w http.ResponseWriter, r *http.Request) {
		name, _, ok := r.BasicAuth()
		if user.Store(name); !ok {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	opts, file := plain(), charttest.Write(t.TempDir(), "config.json", []byte("\ufeff{}\r\n"))
	opts.ConfigFiles = []string{file}
	for _, step := range []struct{ path, login, want string }{
		{"/red", "red", "red red red red"},
		{"/red/", "rose", "rose rose rose rose"},
		{"/red/dark", "dark", "rose dark rose rose"},
		{"", "all", "rose dark all all"},
		{"/blue", "blue", "rose dark all blue"},
		{"/red/dark", "", "rose rose all blue"},
		{"", "", "   "},
	} {
		if login := plain(); step.login == "" {
			charttest.Check(oci.Logout(t.Context(), base+step.path, file))
		} else {
			login.Access = remote.Access{Username: step.login, Password: "pw"}
			charttest.Check(oci.Login(t.Context(), base+step.path, file, oci.LoginOptions{Options: login}))
		}
		var users []string
		for _, path := range []string{"/red/web", "/red/dark/web", "/reddish/web", "/blue/web"} {
			_, _ = pull(t, base+path, "1.0.0", opts) // there is no chart
			users = append(users, user.Load().(string))
		}
		if got := strings.Join(users, " "); got != step.want {
			t.Errorf("after %+v, pulls were made as %q; the file holds %s", step, got, charttest.Must(os.ReadFile(file)))
		}
	}
}
