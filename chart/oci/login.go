package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"oras.land/oras-go/v2/registry"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/fairlead-sdk/fairlead/chart/internal/atomicfile"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
)

// LoginOptions tunes [Login].
type LoginOptions struct {
	Options
	// Keychain stores the credentials with the platform's usual credential
	// helper, if it is installed and the file has no credentials or helper yet.
	Keychain bool
}

// Login checks opts.Access against the registry, and then stores it in
// configFile, or with the credential helper that this file names.
//
// The address is a host, or a host and a path. A login to a path serves the
// repositories below it, and the whole host unless that has another login. A
// credential helper keeps only one login for each host.
func Login(ctx context.Context, address, configFile string, opts LoginOptions) error {
	host, path, err := loginAddress(address, configFile)
	if err != nil {
		return err
	}
	if opts.Access.Password == "" && opts.Access.Token == "" {
		return errors.New("logging in needs a password or a token")
	}
	conn, err := connect(host, "", opts.Options)
	if err != nil {
		return err
	}
	server := &orasremote.Registry{RepositoryOptions: orasremote.RepositoryOptions{
		Client: conn.auth, Reference: registry.Reference{Registry: host}, PlainHTTP: opts.PlainHTTP,
	}}
	if err := conn.do(ctx, Scheme+host, func() error { return server.Ping(ctx) }); err != nil {
		return err
	}
	credential := credentialOf(opts.Access)
	// Helm looks only for the host's entry.
	err = editConfig(configFile, host, opts.Keychain, func(config dockerConfig, store credentials.Store) error {
		if config.hasOtherHostLogin(host, path) {
			return nil
		}
		return store.Put(ctx, hostKey(host), credential)
	})
	if err != nil || path == "" {
		return err
	}
	// The first edit may have named a helper.
	return editConfig(configFile, host, false, func(config dockerConfig, store credentials.Store) error {
		if config.helper(host) != "" {
			return nil
		}
		return store.Put(ctx, host+"/"+path, credential)
	})
}

// hasOtherHostLogin reports whether the file has a login for the whole host that
// is not a copy of the one for path.
func (d dockerConfig) hasOtherHostLogin(host, path string) bool {
	login := d.Auths[hostKey(host)]
	return path != "" && d.helper(host) == "" && login != dockerLogin{} && login != d.Auths[host+"/"+path]
}

// Logout removes credentials from configFile or its helper: those of a login to
// that very path if there was one, and otherwise those of the host. For a host
// alone, it removes the logins to all its paths too. Having none is not an error.
func Logout(ctx context.Context, address, configFile string) error {
	host, path, err := loginAddress(address, configFile)
	if err != nil {
		return err
	}
	return editConfig(configFile, host, false, func(config dockerConfig, store credentials.Store) error {
		if config.helper(host) != "" {
			if known, err := store.Get(ctx, hostKey(host)); err == nil && known == auth.EmptyCredential {
				return nil // helpers fail when asked to erase what they do not have
			}
			return store.Delete(ctx, hostKey(host))
		}
		keys := config.keys(host, "")
		if path != "" {
			keys = []string{host + "/" + path}
			if _, own := config.Auths[keys[0]]; !own || !config.hasOtherHostLogin(host, path) {
				keys = append(keys, hostKey(host))
			}
		}
		for _, key := range keys {
			if err := store.Delete(ctx, key); err != nil {
				return err
			}
		}
		return nil
	})
}

// editConfig passes on what a config file holds now, and a store that changes it.
func editConfig(file, host string, keychain bool, edit func(dockerConfig, credentials.Store) error) error {
	config, err := readConfig(file)
	if err == nil {
		err = rewriteAsUTF8(file)
	}
	var store credentials.Store
	if err == nil {
		store, err = credentials.NewStore(file, credentials.StoreOptions{AllowPlaintextPut: true, DetectDefaultNativeStore: keychain})
	}
	if err == nil {
		err = edit(config, store)
	}
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), "invalid config format") { // the library exports no type for it
		err = errConfigFormat
	}
	return &CredentialsError{Registry: host, File: file, Err: err}
}

// rewriteAsUTF8 removes a byte order mark, which the store cannot read.
func rewriteAsUTF8(file string) error {
	raw, _ := transfer.ReadFile(file, maxConfigBytes) // the store reports a failure
	text, err := io.ReadAll(transfer.Text(bytes.NewReader(raw)))
	if err != nil || bytes.Equal(raw, text) {
		return err
	}
	return atomicfile.Write(file, text, 0o600)
}

func loginAddress(address, configFile string) (host, path string, err error) {
	if configFile == "" {
		return "", "", errors.New("no config file was given for the credentials")
	}
	if strings.Contains(address, "@") {
		return "", "", checkRegistry(address) // refuses it without repeating the password
	}
	host, path = splitAddress(address)
	return host, path, checkRegistry(host)
}
