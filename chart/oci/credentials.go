package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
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
	var unreadable *CredentialsError
	for _, file := range c.opts.ConfigFiles {
		if found != auth.EmptyCredential {
			break
		}
		config, err := readConfig(file)
		if err == nil {
			found, err = config.credential(ctx, c.registry, c.path)
		}
		if err != nil && unreadable == nil {
			unreadable = &CredentialsError{Registry: c.registry, File: file, Err: err}
		}
	}
	c.unreadable.Store(unreadable)
	return found, ctx.Err()
}

// maxConfigBytes is room for thousands of logins.
const maxConfigBytes = 4 << 20

// errConfigFormat stands for the parser's message, which may quote a secret.
var errConfigFormat = errors.New(`the file is not valid JSON in Docker's format, or an "auth" value is not the base64 of user:password`)

// dockerConfig is the part of a config.json that concerns credentials. The
// library's own lookup ignores paths, and picks at random among a host's logins.
type dockerConfig struct {
	Auths       map[string]dockerLogin
	CredsStore  string
	CredHelpers map[string]string
}

type dockerLogin struct {
	Auth, Username, Password, IdentityToken, RegistryToken string
}

// readConfig takes a missing or empty file for one without logins.
func readConfig(file string) (config dockerConfig, err error) {
	data, err := transfer.ReadText(file, maxConfigBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return config, err
	}
	err = json.NewDecoder(bytes.NewReader(data)).Decode(&config)
	// One entry of the wrong type does not hide the others.
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return config, nil
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return dockerConfig{}, errConfigFormat
	}
	return config, nil
}

// hostKey is the name under which Docker and Helm keep a registry's login.
func hostKey(host string) string {
	if host == "registry-1.docker.io" || host == "index.docker.io" {
		host = "docker.io"
	}
	return credentials.ServerAddressFromRegistry(host)
}

// helper returns the credential helper for a host, or "". It keeps one login a host.
func (d dockerConfig) helper(host string) string {
	return cmp.Or(d.CredHelpers[hostKey(host)], d.CredHelpers[host], d.CredsStore)
}

// splitAddress takes apart a host as people paste it, with a scheme or a path.
func splitAddress(address string) (host, path string) {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	host, path, _ = strings.Cut(address, "/")
	if path = strings.Trim(path, "/"); path == "v1" || path == "v2" { // the API's root
		path = ""
	}
	return host, path
}

// keys lists the entries for a host, the best for a repository's path first: the
// longest prefix of the path, the host itself, and then, as under Helm, any other.
func (d dockerConfig) keys(host, path string) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(d.Auths)), func(key string) bool {
		other, _ := splitAddress(key)
		return hostKey(other) != hostKey(host) || d.Auths[key] == dockerLogin{}
	})
	rank := func(key string) int {
		switch _, prefix := splitAddress(key); {
		case prefix != "" && strings.HasPrefix(path+"/", prefix+"/"):
			return 2 + len(prefix)
		case key == hostKey(host):
			return 2
		case prefix == "":
			return 1
		}
		return 0
	}
	slices.SortStableFunc(keys, func(a, b string) int { return rank(b) - rank(a) })
	return keys
}

func (d dockerConfig) credential(ctx context.Context, host, path string) (auth.Credential, error) {
	if helper := d.helper(host); helper != "" {
		return credentials.NewNativeStore(helper).Get(ctx, hostKey(host))
	}
	keys := d.keys(host, path)
	if len(keys) == 0 {
		return auth.EmptyCredential, nil
	}
	login := d.Auths[keys[0]]
	if login.Auth != "" {
		decoded, err := base64.StdEncoding.DecodeString(login.Auth)
		var ok bool
		if login.Username, login.Password, ok = strings.Cut(string(decoded), ":"); err != nil || !ok {
			return auth.EmptyCredential, errConfigFormat
		}
	}
	return auth.Credential{Username: login.Username, Password: login.Password, RefreshToken: login.IdentityToken, AccessToken: login.RegistryToken}, nil
}
