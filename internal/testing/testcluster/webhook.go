package testcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
)

// WebhookOptions describe an admission webhook.
type WebhookOptions struct {
	// Review decides each request; the response's UID and patch type are filled in. Nil allows all.
	Review func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse
	// Namespace and Service, if set, make the webhook answer for that Service,
	// on any port, so that a clientConfig can name it as a chart's does.
	Namespace, Service string
}

// Webhook is an admission webhook server on loopback. A test registers it with
// a webhook configuration of its own, which on the shared cluster must select
// only that test's namespace. The API server takes a moment to notice one.
type Webhook struct {
	URL      string // for clientConfig.url
	CABundle []byte // for clientConfig.caBundle, as PEM

	address string
	down    atomic.Bool
}

// SetReady makes the webhook answer, as it does at first, or fail every call.
func (w *Webhook) SetReady(ready bool) { w.down.Store(!ready) }

// Webhook starts a webhook server that stops when the test ends.
func (c *Cluster) Webhook(t testing.TB, opts WebhookOptions) *Webhook {
	t.Helper()
	var hosts []string
	if opts.Service != "" {
		hosts = append(hosts, opts.Service+"."+opts.Namespace+".svc")
	}
	certificate, key, err := selfSigned(hosts...)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		t.Fatal(err)
	}
	hook := &Webhook{CABundle: certificate}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if hook.down.Load() {
			http.Error(w, "the webhook is not ready", http.StatusServiceUnavailable)
			return
		}
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "want an AdmissionReview", http.StatusBadRequest)
			return
		}
		response := admissionv1.AdmissionResponse{Allowed: true}
		if opts.Review != nil {
			response = *opts.Review(review.Request)
		}
		response.UID = review.Request.UID
		if response.Patch != nil {
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &response}) // the API server reports a broken reply
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	hook.URL, hook.address = server.URL, server.Listener.Addr().String()
	for _, host := range hosts {
		c.routes.Store(host, hook)
		t.Cleanup(func() { c.routes.Delete(host) })
	}
	return hook
}

// tunnel is the servers' proxy. It connects them to a test's webhook and to nothing else.
func (c *Cluster) tunnel(w http.ResponseWriter, r *http.Request) {
	hook, ok := c.routes.Load(r.URL.Hostname())
	if !ok || r.Method != http.MethodConnect {
		http.Error(w, "the test cluster reaches only loopback", http.StatusBadGateway)
		return
	}
	upstream, err := net.Dial("tcp", hook.(*Webhook).address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer upstream.Close()
	downstream, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	// Either side closing ends the tunnel, so the copies' errors say nothing.
	go func() {
		defer downstream.Close()
		_, _ = io.WriteString(downstream, "HTTP/1.1 200 OK\r\n\r\n")
		_, _ = io.Copy(downstream, upstream)
	}()
	_, _ = io.Copy(upstream, downstream)
}

// selfSigned returns a certificate for 127.0.0.1 and hosts that is its own authority, and its key, as PEM.
func selfSigned(hosts ...string) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "testcluster"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: hosts,
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalECPrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), nil
}
