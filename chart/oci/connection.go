package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// Options says how to reach a registry. The zero value is anonymous, over HTTPS.
//
// Credentials go to the registry, and to the token service that it names. They
// come from the first of Access, Credentials and ConfigFiles that has any. The
// last two are asked again whenever the registry refuses a token, so a
// long-lived program follows credentials that expire.
type Options struct {
	Remote remote.Options
	// Access holds fixed credentials and TLS settings. A password without a
	// user name is an identity token.
	Access remote.Access
	// PlainHTTP turns TLS off.
	PlainHTTP bool
	// Credentials returns the user name and password, or token, for a host.
	Credentials func(ctx context.Context, registry string) (remote.Access, error)
	// ConfigFiles are paths of files in the format of Docker's config.json, such as
	// Helm's registry/config.json, searched in order. The credential helpers that
	// they name are run from the PATH. A file or helper that fails is skipped, and
	// named in the error if the registry then refuses.
	ConfigFiles []string
}

// connection is an authenticating client for one registry.
type connection struct {
	registry string
	path     string // of the repository; empty for a login
	opts     Options
	transfer *transfer.Client
	auth     *auth.Client
	// unreadable is why the last look for credentials passed over a config file.
	unreadable atomic.Pointer[CredentialsError]
}

func connect(host, path string, opts Options) (*connection, error) {
	home := &url.URL{Scheme: "https", Host: registry.Reference{Registry: host}.Host()}
	if opts.PlainHTTP {
		home.Scheme = "http"
	}
	// The registry's challenge decides how a password or token is used. The client
	// certificate is passed on to the token service, but not along a redirect.
	tlsOnly := opts.Access
	tlsOnly.Username, tlsOnly.Password, tlsOnly.Token, tlsOnly.PassCredentials = "", "", "", true
	t, err := transfer.New(home, tlsOnly, opts.Remote)
	if err != nil {
		return nil, err
	}
	c := &connection{registry: host, path: path, opts: opts, transfer: t}
	c.auth = &auth.Client{
		Client:   t.HTTP,
		Cache:    auth.NewCache(),
		ClientID: "fairlead",
		Credential: func(ctx context.Context, asking string) (auth.Credential, error) {
			if asking != home.Host {
				return auth.EmptyCredential, nil
			}
			return c.credential(ctx)
		},
	}
	return c, nil
}

func (c *connection) repository() *orasremote.Repository {
	return &orasremote.Repository{
		Client:           c.auth,
		Reference:        registry.Reference{Registry: c.registry, Repository: c.path},
		PlainHTTP:        c.opts.PlainHTTP,
		MaxMetadataBytes: transfer.MaxSmallBytes,
		TagListMaxPages:  maxTags / 50,
	}
}

// do runs an exchange with retries, and gives its failure a type.
func (c *connection) do(ctx context.Context, shown string, exchange func() error) error {
	err := c.transfer.Retry(ctx, func() error {
		if err := exchange(); err != nil {
			return translate(shown, err)
		}
		return nil
	})
	// Some registries answer 404 for what the caller may not see.
	if cause := c.unreadable.Load(); cause != nil && (errors.Is(err, remote.ErrUnauthorized) || errors.Is(err, remote.ErrNotFound)) {
		return fmt.Errorf("%w; could not read the %w", err, cause)
	}
	return err
}

func translate(shown string, err error) error {
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		// A code is one of a few fixed words. A message could repeat anything.
		var codes []string
		for _, e := range refusal.Errors {
			if strings.Trim(e.Code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == "" {
				codes = append(codes, e.Code)
			}
		}
		return &remote.StatusError{URL: shown, Code: refusal.StatusCode, Detail: strings.Join(codes, ", ")}
	}
	if store, ok := errors.AsType[*CredentialsError](err); ok {
		return store
	}
	_, tooLarge := errors.AsType[*remote.TooLargeError](err)
	_, broken := errors.AsType[*remote.TransferError](err)
	switch {
	case tooLarge, broken:
		return err
	case errors.Is(err, errdef.ErrNotFound):
		return &remote.StatusError{URL: shown, Code: http.StatusNotFound}
	case errors.Is(err, errdef.ErrSizeExceedsLimit):
		return &remote.TooLargeError{URL: shown, Limit: transfer.MaxSmallBytes}
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return &remote.StatusError{URL: shown, Code: http.StatusUnauthorized, Detail: "no credentials were given"}
	case strings.Contains(err.Error(), "digest mismatch"), strings.Contains(err.Error(), "mismatch Content-Length"):
		// oras-go has no type for a reply whose headers already contradict the request.
		return &remote.DigestError{URL: shown, Want: "the content that was asked for", Got: "content of another digest or size"}
	}
	return transfer.Failure(shown, err)
}
