package oci

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"oras.land/oras-go/v2/registry"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// CredentialsError is a failure to read or store credentials.
type CredentialsError struct {
	Registry string
	// File is the config file; empty for [Options.Credentials].
	File string
	Err  error
}

func (e *CredentialsError) Error() string {
	if e.File == "" {
		return fmt.Sprintf("credentials for %s: %v", e.Registry, e.Err)
	}
	return fmt.Sprintf("credentials for %s in %s: %v", e.Registry, e.File, e.Err)
}

func (e *CredentialsError) Unwrap() error { return e.Err }

func credentialOf(a remote.Access) auth.Credential {
	switch {
	case a.Token != "":
		return auth.Credential{AccessToken: a.Token}
	case a.Username == "":
		return auth.Credential{RefreshToken: a.Password}
	}
	return auth.Credential{Username: a.Username, Password: a.Password}
}

func (c *connection) credential(ctx context.Context) (auth.Credential, error) {
	found := credentialOf(c.opts.Access)
	if found == auth.EmptyCredential && c.opts.Credentials != nil {
		access, err := c.opts.Credentials(ctx, c.registry)
		if err != nil {
			return found, &CredentialsError{Registry: c.registry, Err: err}
		}
		found = credentialOf(access)
	}
	for _, file := range c.opts.ConfigFiles {
		if found != auth.EmptyCredential {
			break
		}
		err := withStore(file, c.registry, false, func(store credentials.Store, key string) (err error) {
			found, err = store.Get(ctx, key)
			return err
		})
		if err != nil {
			return auth.EmptyCredential, err
		}
	}
	return found, nil
}

// withStore reads a config file afresh, and passes on the registry's key in it.
func withStore(file, host string, keychain bool, use func(store credentials.Store, key string) error) error {
	store, err := credentials.NewStore(file, credentials.StoreOptions{AllowPlaintextPut: true, DetectDefaultNativeStore: keychain})
	if err == nil {
		err = use(store, credentials.ServerAddressFromRegistry(host))
	}
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), "invalid config format") {
		// The library's message quotes the decoded secret.
		err = errors.New(`the file is not valid JSON in Docker's format, or an "auth" value is not the base64 of user:password`)
	}
	return &CredentialsError{Registry: host, File: file, Err: err}
}

// LoginOptions tunes [Login].
type LoginOptions struct {
	Options
	// Keychain stores the credentials with the platform's usual credential
	// helper, if it is installed and the file has no credentials or helper yet.
	Keychain bool
}

// Login checks opts.Access against the registry, and then stores it in
// configFile, or with the credential helper that this file names.
func Login(ctx context.Context, host, configFile string, opts LoginOptions) error {
	host, err := loginHost(host, configFile)
	if err != nil {
		return err
	}
	credential := credentialOf(opts.Access)
	if opts.Access.Password == "" && opts.Access.Token == "" {
		return errors.New("logging in needs a password or a token")
	}
	conn, err := connect(host, opts.Options)
	if err != nil {
		return err
	}
	server := &orasremote.Registry{RepositoryOptions: orasremote.RepositoryOptions{
		Client: conn.auth, Reference: registry.Reference{Registry: host}, PlainHTTP: opts.PlainHTTP,
	}}
	if err := conn.do(ctx, Scheme+host, func() error { return server.Ping(ctx) }); err != nil {
		return err
	}
	return withStore(configFile, host, opts.Keychain, func(store credentials.Store, key string) error {
		return store.Put(ctx, key, credential)
	})
}

// Logout removes a registry's credentials from configFile or its helper. Having
// none is not an error.
func Logout(ctx context.Context, host, configFile string) error {
	host, err := loginHost(host, configFile)
	if err != nil {
		return err
	}
	return withStore(configFile, host, false, func(store credentials.Store, key string) error {
		if known, err := store.Get(ctx, key); err == nil && known == auth.EmptyCredential {
			return nil // helpers fail when asked to erase what they do not have
		}
		return store.Delete(ctx, key)
	})
}

// loginHost accepts a host as people paste it, with a scheme or a path.
func loginHost(host, configFile string) (string, error) {
	if configFile == "" {
		return "", errors.New("no config file was given for the credentials")
	}
	if _, rest, ok := strings.Cut(host, "://"); ok {
		host = rest
	}
	if !strings.Contains(host, "@") {
		host, _, _ = strings.Cut(host, "/")
	}
	return host, checkRegistry(host)
}
