package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

func (t *tool) registerPaths(flags *pflag.FlagSet) {
	t.paths = fetch.HelmPaths(t.getenv)
	p := &t.paths
	flags.StringVar(&p.RepositoryFile, "repository-config", p.RepositoryFile, "file that lists the repositories")
	flags.StringVar(&p.IndexDir, "repository-cache", p.IndexDir, "directory of saved repository indexes")
	flags.StringVar(&p.CacheDir, "content-cache", p.CacheDir, "directory of downloaded charts")
	flags.Int64Var(&t.maxCacheBytes, "content-cache-max-bytes", fetch.DefaultMaxCacheBytes, "size above which the least recently used charts leave the cache")
	flags.StringVar(&p.RegistryConfig, "registry-config", p.RegistryConfig, "file of registry logins")
}

// network returns the settings for one set of downloads.
func (t *tool) network() remote.Options {
	bar := &progressBar{out: t.stderr}
	return remote.Options{Proxy: http.ProxyFromEnvironment, OnProgress: bar.update}
}

func (t *tool) fetcher(load chart.LoadOptions) *fetch.Client {
	opts := t.paths.Options()
	opts.Remote, opts.Load, opts.MaxCacheBytes = t.network(), load, t.maxCacheBytes
	return fetch.New(opts)
}

// accessFlags hold the credentials and TLS settings for a repository or registry.
type accessFlags struct {
	access    remote.Access
	plainHTTP bool
}

func (f *accessFlags) register(flags *pflag.FlagSet) {
	f.registerTLS(flags)
	flags.StringVar(&f.access.Username, "username", "", "user name for the repository or registry")
	flags.StringVar(&f.access.Password, "password", "", "password for the repository or registry")
	flags.StringVar(&f.access.Token, "bearer-token", "", "bearer token for the repository or registry")
	flags.BoolVar(&f.plainHTTP, "plain-http", false, "reach a registry without TLS")
}

func (f *accessFlags) registerTLS(flags *pflag.FlagSet) {
	flags.StringVar(&f.access.CAFile, "ca-file", "", "trust the certificate authorities in this file")
	flags.StringVar(&f.access.CertFile, "cert-file", "", "client certificate")
	flags.StringVar(&f.access.KeyFile, "key-file", "", "key of the client certificate")
	flags.BoolVar(&f.access.InsecureSkipVerify, "insecure-skip-tls-verify", false, "accept any server certificate")
}

type verifyFlags struct {
	verify      bool
	keyringFile string
}

func (f *verifyFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.verify, "verify", false, "refuse a chart that no key of the keyring has signed")
	f.registerKeyring(flags)
}

func (f *verifyFlags) registerKeyring(flags *pflag.FlagSet) {
	flags.StringVar(&f.keyringFile, "keyring", "", "OpenPGP keyring (default: GnuPG's pubring.gpg or pubring.kbx)")
}

// keyring returns nil unless --verify was given.
func (t *tool) keyring(f verifyFlags) (*provenance.Keyring, error) {
	if !f.verify {
		return nil, nil
	}
	return provenance.LoadKeyring(cmp.Or(f.keyringFile, t.paths.Keyring))
}

// password completes a password from stdin or, for a user without one, a prompt.
func (t *tool) password(ctx context.Context, access *remote.Access, fromStdin bool) error {
	var secret []byte
	var err error
	switch {
	case fromStdin && access.Password != "":
		return errors.New("give either --password or --password-stdin")
	case fromStdin:
		secret, err = t.readStdin(ctx)
	case access.Username != "" && access.Password == "":
		secret, err = t.prompt(ctx, "Password", "--password-stdin")
	default:
		return nil
	}
	access.Password = firstLine(secret)
	return err
}

func firstLine(text []byte) string {
	line, _, _ := strings.Cut(strings.TrimPrefix(string(text), "\ufeff"), "\n")
	return strings.TrimSuffix(line, "\r")
}

// prompt asks for a secret at the terminal; without one, it names a flag to use.
func (t *tool) prompt(ctx context.Context, what, flag string) ([]byte, error) {
	in, ok := t.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(in.Fd())) {
		return nil, fmt.Errorf("no terminal to ask for the %s; use %s", strings.ToLower(what), flag)
	}
	fd := int(in.Fd())
	if state, err := term.GetState(fd); err == nil {
		defer term.Restore(fd, state) //nolint:errcheck // turns the echo back on after Ctrl-C; nothing else can be done
	}
	fmt.Fprintf(t.stderr, "%s: ", what)
	defer fmt.Fprintln(t.stderr)
	return interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
}
