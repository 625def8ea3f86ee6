package oci_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart/internal/charttest"
	"github.com/fairlead-sdk/fairlead/chart/oci"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

func plain() oci.Options { return oci.Options{PlainHTTP: true, Remote: charttest.Quick()} }

func push(t *testing.T, base, version string, opts oci.Options) *oci.Artifact {
	return charttest.Must(oci.Push(t.Context(), base, charttest.Archive("web", version), oci.PushOptions{Options: opts}))
}

func pull(t *testing.T, ref, version string, opts oci.Options) ([]byte, error) {
	r := charttest.Must(oci.Open(ref, opts))
	artifact, err := r.Resolve(t.Context(), version)
	if err != nil {
		return nil, err
	}
	return r.Download(t.Context(), artifact)
}

func TestResolve(t *testing.T) {
	base := charttest.Registry(t, charttest.NewRegistry().ServeHTTP) + "/charts"
	digests := map[string]string{}
	for _, v := range []string{"1.2.0", "1.10.0+b", "2.0.0", "3.0.0-rc.1", "v9.0.0"} {
		digests[v] = push(t, base, v, plain()).Reference.Digest
	}
	if again := push(t, base+"/", "2.0.0", plain()); again.Reference.Digest != digests["2.0.0"] {
		t.Error("the same archive gave another manifest")
	}
	r := charttest.Must(oci.Open(base+"/web", plain()))
	if got, want := charttest.Must(r.Versions(t.Context())), []string{"3.0.0-rc.1", "2.0.0", "1.10.0+b", "1.2.0"}; !slices.Equal(got, want) {
		t.Errorf("versions %q, want %q", got, want)
	}
	for _, c := range [][3]string{
		{"", "", "2.0.0"}, {"", "^1", "1.10.0+b"}, {"", "1.10.0", "1.10.0+b"}, {"", "v9.0.0", "v9.0.0"}, {":1.10.0_b", "", "1.10.0+b"},
		{":1.10.0+b", "^1", "1.10.0+b"}, {"@" + digests["1.2.0"], "", "1.2.0"}, {":2.0.0@" + digests["1.2.0"], "", "1.2.0"},
	} {
		if got, err := pull(t, base+"/web"+c[0], c[1], plain()); !bytes.Equal(got, charttest.Archive("web", c[2])) {
			t.Errorf("%q: another chart, or %v", c, err)
		}
	}
	if _, err := r.Resolve(t.Context(), "1.3.0"); !errors.As(err, new(*remote.VersionNotFoundError)) || !strings.Contains(err.Error(), "1.2.0") {
		t.Errorf("unknown version: %v", err)
	}
	if _, err := pull(t, base+"/other", "", plain()); !errors.Is(err, remote.ErrNotFound) {
		t.Errorf("unknown chart: %v", err)
	}
	if _, err := pull(t, base+"/web:1.2.0", "2.0.0", plain()); !errors.As(err, new(*remote.ReferenceError)) {
		t.Errorf("tag against version: %v", err)
	}
	if _, err := r.Provenance(t.Context(), charttest.Must(r.Resolve(t.Context(), ""))); !errors.Is(err, remote.ErrNotFound) {
		t.Errorf("unsigned: %v", err)
	}
}

func TestBadReplies(t *testing.T) {
	isDigest := func(err error) bool { return errors.As(err, new(*remote.DigestError)) }
	flip := func(_ http.Header, body []byte) []byte { return append(body[:len(body)-1], '!') }
	for name, c := range map[string]struct {
		path  string
		alter func(http.Header, []byte) []byte
		typed func(error) bool
	}{
		"changed blob":     {"/blobs/", flip, isDigest},
		"changed manifest": {"/manifests/", flip, isDigest},
		"other size":       {"/blobs/", func(h http.Header, b []byte) []byte { h.Del("Content-Length"); return b[1:] }, isDigest},
		"cut":              {"/blobs/", func(_ http.Header, b []byte) []byte { return b[:10] }, func(err error) bool { return errors.Is(err, io.ErrUnexpectedEOF) }},
		"huge": {"/manifests/", func(h http.Header, b []byte) []byte {
			h.Del("Docker-Content-Digest")
			h.Del("Content-Length")
			return bytes.ReplaceAll(b, []byte(`"size":`), []byte(`"size":99999999`))
		}, func(err error) bool { return errors.As(err, new(*remote.TooLargeError)) }},
		"an image": {"/manifests/", func(h http.Header, b []byte) []byte {
			h.Del("Docker-Content-Digest")
			return bytes.ReplaceAll(b, []byte("helm.config"), []byte("else.config"))
		}, func(err error) bool { return errors.Is(err, oci.ErrNotAChart) }},
	} {
		registry := charttest.NewRegistry()
		base := charttest.Registry(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, c.path) {
				registry.ServeHTTP(w, r)
				return
			}
			reply := httptest.NewRecorder()
			reply.HeaderMap = w.Header() //nolint:staticcheck // the only way to let the recorder write to real headers
			registry.ServeHTTP(reply, r)
			charttest.Must(w.Write(c.alter(w.Header(), reply.Body.Bytes())))
		})
		push(t, base+"/charts", "1.0.0", plain())
		if got, err := pull(t, base+"/charts/web", "1.0.0", plain()); got != nil || !c.typed(err) {
			t.Errorf("%s: %T %v", name, err, err)
		}
	}
}

func TestRetries(t *testing.T) {
	var requests atomic.Int32
	registry := charttest.NewRegistry()
	base := charttest.Registry(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%4 == 3 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		registry.ServeHTTP(w, r)
	})
	push(t, base, "1.0.0", plain())
	for range 2 {
		if _, err := pull(t, base+"/web", "", plain()); err != nil {
			t.Error(err)
		}
	}
}

func FuzzParseReference(f *testing.F) {
	for _, seed := range []string{"oci://h:5000/a/b:1.0.0+c", "oci://h/a:my_tag@sha256:" + strings.Repeat("a", 64), "oci://me:pw@h/a", "oci://h", "oci://h/A", "oci://h/a/../b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := oci.ParseReference(text)
		if err != nil {
			return
		}
		if again, err := oci.ParseReference(ref.String()); again != ref || strings.ContainsAny(ref.Registry, "@/?#") || strings.Contains(ref.Repository, "..") {
			t.Errorf("%q gave %+v, then %+v, %v", text, ref, again, err)
		}
	})
}
