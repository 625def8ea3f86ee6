// Package remote holds what chart repositories and OCI registries have in
// common: network settings, credentials, progress and errors. The packages
// repo, oci, fetch and deps all use these types.
package remote

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"
)

// Options says how to use the network. The zero value is ready to use.
type Options struct {
	// HTTPClient sends the requests; it is not modified. The TLS settings of
	// an [Access] need its transport to be nil or an [*http.Transport].
	HTTPClient *http.Client
	// Proxy chooses a proxy unless HTTPClient brings a transport. Nil means
	// none; pass [http.ProxyFromEnvironment] to honour HTTPS_PROXY and NO_PROXY.
	Proxy func(*http.Request) (*url.URL, error)
	// Fetchers download URLs of other schemes than http, https and oci. A key is
	// a scheme in lower case, such as "s3" or "git+https".
	Fetchers map[string]Fetcher
	// Attempts is how often to try after a dropped connection, a stall, or an
	// answer such as 429 or 503. The default is 4, and 1 turns retries off.
	Attempts int
	// RetryDelay is the wait before the second attempt, give or take a quarter, and
	// doubles after it. The default is 250 ms. A server's Retry-After lengthens it, to
	// 30 seconds at most.
	RetryDelay time.Duration
	// StallTimeout ends an attempt in which no byte has moved for this long.
	// The default is one minute. The context bounds the whole call.
	StallTimeout time.Duration
	// MaxArchiveBytes limits a chart archive as downloaded. The default is 100 MiB.
	MaxArchiveBytes int64
	// MaxIndexBytes limits a repository index, after decompression. The default is
	// 256 MiB.
	MaxIndexBytes int64
	// OnProgress is called during downloads of indexes and archives. Downloads that
	// run in parallel call it concurrently.
	OnProgress func(Progress)
}

// Progress is the state of one download.
type Progress struct {
	// URL is what is being downloaded, without credentials or query.
	URL string
	// Bytes have arrived so far. A retry starts again from zero.
	Bytes int64
	// Total is the expected size, or -1 if the server gave none.
	Total int64
	// Done marks the last report of an attempt, whether it succeeded or not.
	Done bool
}

// Access holds the credentials and TLS settings for one server. The password,
// token and client certificate go only to that server's scheme, host and port,
// wherever its index or a redirect points, except that they follow a redirect
// from http to https on the same host. Printing or logging an Access shows no
// secret.
type Access struct {
	// Username and Password are for basic authentication.
	Username, Password string
	// Token is a bearer token, and takes the place of Username and Password.
	Token string
	// PassCredentials also sends the credentials to other servers that a
	// repository's index names. They still do not follow a redirect.
	PassCredentials bool

	// CA holds PEM certificates, which replace the system's for this server
	// and add to them for servers that it points to.
	CA []byte
	// Cert and Key are a PEM client certificate and its key.
	Cert, Key []byte
	// CAFile, CertFile and KeyFile are read in place of an empty CA, Cert or Key.
	CAFile, CertFile, KeyFile string
	// InsecureSkipVerify accepts any server certificate.
	InsecureSkipVerify bool
}

// HasCredentials reports whether a holds anything that identifies the caller.
func (a Access) HasCredentials() bool {
	return a.Username != "" || a.Password != "" || a.Token != "" || len(a.Cert) > 0 || a.CertFile != ""
}

// Anonymous returns a without its credentials: only the settings that verify the
// server remain.
func (a Access) Anonymous() Access {
	return Access{CA: a.CA, CAFile: a.CAFile, InsecureSkipVerify: a.InsecureSkipVerify}
}

// String says whether there are credentials, and no more.
func (a Access) String() string {
	if a.HasCredentials() {
		return "(credentials hidden)"
	}
	return "(anonymous)"
}

// Format implements [fmt.Formatter], so that no verb prints a secret.
func (a Access) Format(f fmt.State, _ rune) { fmt.Fprint(f, a.String()) }

// MarshalText implements [encoding.TextMarshaler] for loggers that write JSON.
func (a Access) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// LogValue implements [slog.LogValuer].
func (a Access) LogValue() slog.Value { return slog.StringValue(a.String()) }
