package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrConnString reports a connection string that is not accepted. The parser's
// own message is withheld, as it may quote the password.
var ErrConnString = errors.New("the PostgreSQL connection string is not valid, or names a file that cannot be read")

// helmOptions are understood by Helm's driver, lib/pq. pgx would pass them on as
// settings of the server, which refuses them.
var helmOptions = []string{
	"fallback_application_name", "hostaddr", "sslinline", "ssl_min_protocol_version", "ssl_max_protocol_version",
	"binary_parameters", "disable_prepared_binary_result", "load_balance_hosts", "tz", // these have no effect here
}

// dsn is a connection string whose options can be changed.
type dsn struct {
	url     string // up to its query; empty for keyword=value pairs
	options map[string]string
}

func splitConnString(text string) (dsn, error) {
	c := dsn{options: map[string]string{}}
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://") {
		return c.withURL(text)
	}
	pair := regexp.MustCompile(`(?s)^([^\s=]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])(?:\\.|[^\s\\])*)|$)\s*`)
	escape := regexp.MustCompile(`(?s)\\(.)`)
	for text != "" {
		m := pair.FindStringSubmatch(text)
		if m == nil {
			return c, ErrConnString
		}
		c.options[m[1]], text = escape.ReplaceAllString(m[2]+m[3], "$1"), text[len(m[0]):]
	}
	return c, nil
}

// withURL reads a URL as Helm does where pgx would differ: the user and password
// end at the last "@", and "+" in the query is a space.
func (c dsn) withURL(text string) (dsn, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if before, _, _ := strings.Cut(authority, "?"); strings.Contains(before, "@") || strings.Contains(authority[len(before):], "=") {
		authority = before // otherwise the "?" is in a password
	}
	var user string
	if end := strings.LastIndex(authority, "@"); end >= 0 {
		user, rest = strings.ReplaceAll(rest[:end], "@", "%40")+"@", rest[end+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	c.url = scheme + "://" + user + rest
	values, err := url.ParseQuery(strings.ReplaceAll(query, ";", "%3B"))
	if err != nil {
		return c, ErrConnString
	}
	for name, list := range values {
		c.options[name] = list[len(list)-1]
	}
	return c, nil
}

func (c dsn) parse() (*pgxpool.Config, error) {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(c.options)) {
		switch value := c.options[name]; {
		case slices.Contains(helmOptions, name):
		case c.url != "":
			pairs = append(pairs, strings.ReplaceAll(url.Values{name: {value}}.Encode(), "+", "%20"))
		default:
			pairs = append(pairs, name+"='"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value)+"'")
		}
	}
	text := strings.Join(pairs, " ")
	if c.url != "" {
		text = strings.TrimSuffix(c.url+"?"+strings.Join(pairs, "&"), "?")
	}
	config, err := pgxpool.ParseConfig(text)
	if err != nil {
		return nil, ErrConnString
	}
	return config, nil
}

// parseConnString accepts what Helm or pgx accepts, with Helm's defaults.
func parseConnString(text string) (*pgxpool.Config, error) {
	if strings.TrimSpace(text) == "" {
		return nil, fmt.Errorf("%w: it is empty", ErrConnString)
	}
	c, err := splitConnString(text)
	if err != nil {
		return nil, err
	}
	mode := cmp.Or(c.options["sslmode"], os.Getenv("PGSSLMODE"))
	inline := c.takeInlineCertificates()
	if mode == "disable" {
		c.clearCertificates() // pgx would read the files all the same
	}
	config, err := c.parse()
	if err != nil {
		return nil, err
	}
	hostaddr := cmp.Or(c.options["hostaddr"], os.Getenv("PGHOSTADDR"))
	if network, _ := pgconn.NetworkAddress(config.ConnConfig.Host, 0); hostaddr != "" && network == "unix" {
		c.options["host"] = hostaddr // in place of the default, a Unix socket
		if config, err = c.parse(); err != nil {
			return nil, err
		}
	}
	// pgx's default is "prefer", which shows as attempts both with and without TLS.
	if secure := tlsConfigs(config); mode == "" && len(secure) > 0 && len(secure) <= len(config.ConnConfig.Fallbacks) {
		mode, c.options["sslmode"] = "require", "require"
	}
	if mode == "require" && inline.ca != "" {
		c.options["sslmode"] = "verify-ca" // as with a file
	}
	if config, err = c.parse(); err != nil {
		return nil, err
	}
	for _, t := range tlsConfigs(config) {
		if err := c.configureTLS(t, inline); err != nil {
			return nil, err
		}
	}
	conn := config.ConnConfig
	if name := c.options["fallback_application_name"]; name != "" && conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = name
	}
	if c.options["default_query_exec_mode"] == "" {
		// A named prepared statement belongs to one server connection, and a pooler
		// such as PgBouncer hands out another for each transaction.
		conn.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	return config, useAddresses(&conn.Config, hostaddr)
}

// attempts lists the ways in which pgx tries to connect, in order.
func attempts(conn *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: conn.Host, Port: conn.Port, TLSConfig: conn.TLSConfig}}, conn.Fallbacks...)
}

func tlsConfigs(config *pgxpool.Config) (configs []*tls.Config) {
	for _, attempt := range attempts(&config.ConnConfig.Config) {
		if attempt.TLSConfig != nil {
			configs = append(configs, attempt.TLSConfig)
		}
	}
	return configs
}

// inlineCertificates hold PEM text.
type inlineCertificates struct{ ca, cert, key string }

// takeInlineCertificates removes what pgx would take for names of files.
func (c dsn) takeInlineCertificates() (inline inlineCertificates) {
	if slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(c.options["sslinline"])) {
		inline = inlineCertificates{c.options["sslrootcert"], c.options["sslcert"], c.options["sslkey"]}
		c.clearCertificates()
	}
	return inline
}

func (c dsn) clearCertificates() {
	c.options["sslrootcert"], c.options["sslcert"], c.options["sslkey"] = "", "", ""
}

func (c dsn) configureTLS(t *tls.Config, inline inlineCertificates) error {
	if inline.ca != "" {
		if t.RootCAs = x509.NewCertPool(); !t.RootCAs.AppendCertsFromPEM([]byte(inline.ca)) {
			return fmt.Errorf("%w: with sslinline, sslrootcert must hold a PEM certificate", ErrConnString)
		}
	}
	if inline.cert != "" || inline.key != "" {
		pair, err := tls.X509KeyPair([]byte(inline.cert), []byte(inline.key))
		if err != nil {
			return fmt.Errorf("%w: with sslinline, sslcert and sslkey must hold a PEM certificate and its key", ErrConnString)
		}
		t.Certificates = []tls.Certificate{pair}
	}
	versions := map[string]uint16{"": 0, "TLSv1.0": tls.VersionTLS10, "TLSv1.1": tls.VersionTLS11, "TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}
	for name, field := range map[string]*uint16{"ssl_min_protocol_version": &t.MinVersion, "ssl_max_protocol_version": &t.MaxVersion} {
		var known bool
		if *field, known = versions[c.options[name]]; !known {
			return fmt.Errorf("%w: %s must be one of TLSv1.0 to TLSv1.3", ErrConnString, name)
		}
	}
	return nil
}

// useAddresses connects to each host at its address in hostaddr, a list with commas.
func useAddresses(conn *pgconn.Config, hostaddr string) error {
	if hostaddr == "" {
		return nil
	}
	var hosts []string
	for _, attempt := range attempts(conn) {
		hosts = append(hosts, attempt.Host)
	}
	hosts = slices.Compact(hosts)
	addresses, lookup := strings.Split(hostaddr, ","), conn.LookupFunc
	if len(addresses) != len(hosts) {
		return fmt.Errorf("%w: hostaddr must have one address for each host", ErrConnString)
	}
	conn.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		if i := slices.Index(hosts, host); i >= 0 && addresses[i] != "" {
			return addresses[i : i+1], nil
		}
		return lookup(ctx, host)
	}
	return nil
}
