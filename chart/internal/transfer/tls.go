package transfer

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// transports holds the TLS settings of an Access for each kind of server.
type transports struct {
	home      http.RoundTripper        // shows the client certificate, and trusts only the CA
	trusted   func() http.RoundTripper // shows the client certificate, and also trusts the system's CAs
	anonymous func() http.RoundTripper // like trusted, without the client certificate
}

func newTransports(base http.RoundTripper, access remote.Access) (transports, error) {
	ca, caErr := dataOrFile(access.CA, access.CAFile)
	cert, certErr := dataOrFile(access.Cert, access.CertFile)
	key, keyErr := dataOrFile(access.Key, access.KeyFile)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return transports{}, err
	}
	if ca == nil && cert == nil && key == nil && !access.InsecureSkipVerify {
		same := func() http.RoundTripper { return base }
		return transports{base, same, same}, nil
	}
	transport, ok := base.(*http.Transport)
	if !ok {
		return transports{}, fmt.Errorf("they cannot be applied to an HTTP client whose transport is a %T", base)
	}
	var identity []tls.Certificate
	if cert != nil || key != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return transports{}, fmt.Errorf("client certificate and key: %w", err)
		}
		identity = []tls.Certificate{pair}
	}
	derive := func(identity []tls.Certificate) *http.Transport {
		t := transport.Clone()
		if t.TLSClientConfig == nil {
			t.TLSClientConfig = &tls.Config{}
		}
		if identity != nil {
			t.TLSClientConfig.Certificates = identity
		}
		t.TLSClientConfig.InsecureSkipVerify = t.TLSClientConfig.InsecureSkipVerify || access.InsecureSkipVerify
		t.TLSClientConfig.ClientSessionCache = nil // a resumed session would carry the identity over
		t.IdleConnTimeout = 5 * time.Second        // nobody else can use or close these connections
		return t
	}
	home := derive(identity)
	if ca != nil {
		home.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !home.TLSClientConfig.RootCAs.AppendCertsFromPEM(ca) {
			return transports{}, errors.New("the CA holds no PEM certificate")
		}
	}
	// Loading the system's CAs is slow, and seldom needed.
	other := func(identity []tls.Certificate) func() http.RoundTripper {
		return sync.OnceValue(func() http.RoundTripper {
			t := derive(identity)
			if ca != nil {
				t.TLSClientConfig.RootCAs = extendedPool(t.TLSClientConfig.RootCAs, ca)
			}
			return t
		})
	}
	return transports{home, other(identity), other(nil)}, nil
}

// Trusting returns opts for a server that another one points to: they trust
// whom that one's access trusts, besides the system's CAs.
func Trusting(opts remote.Options, access remote.Access) (remote.Options, error) {
	opts = WithDefaults(opts)
	t, err := newTransports(opts.HTTPClient.Transport, access.Anonymous())
	if err != nil {
		return opts, fmt.Errorf("TLS settings: %w", err)
	}
	opts.HTTPClient.Transport = t.anonymous()
	return opts, nil
}

func extendedPool(pool *x509.CertPool, ca []byte) *x509.CertPool {
	if pool != nil {
		pool = pool.Clone()
	} else if pool, _ = x509.SystemCertPool(); pool == nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(ca)
	return pool
}

func dataOrFile(data []byte, file string) ([]byte, error) {
	switch {
	case len(data) > 0:
		return data, nil
	case file != "":
		return ReadText(file, MaxSmallBytes)
	}
	return nil, nil
}
