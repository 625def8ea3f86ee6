package oci

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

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
	// ConfigFiles are paths of files in the format of Docker's config.json,
	// such as Helm's registry/config.json, searched in order. The credential
	// helpers that they name are run from the PATH.
	ConfigFiles []string
}

// connection is an authenticating client for one registry.
type connection struct {
	registry string
	opts     Options
	transfer *transfer.Client
	auth     *auth.Client
}

func connect(host string, opts Options) (*connection, error) {
	home := &url.URL{Scheme: "https", Host: registry.Reference{Registry: host}.Host()}
	if opts.PlainHTTP {
		home.Scheme = "http"
	}
	tlsOnly := opts.Access // the registry's challenge decides how the rest is used
	tlsOnly.Username, tlsOnly.Password, tlsOnly.Token, tlsOnly.PassCredentials = "", "", "", false
	t, err := transfer.New(home, tlsOnly, opts.Remote)
	if err != nil {
		return nil, err
	}
	c := &connection{registry: host, opts: opts, transfer: t}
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

func (c *connection) repository(path string) *orasremote.Repository {
	return &orasremote.Repository{
		Client:           c.auth,
		Reference:        registry.Reference{Registry: c.registry, Repository: path},
		PlainHTTP:        c.opts.PlainHTTP,
		MaxMetadataBytes: transfer.MaxSmallBytes,
		TagListMaxPages:  maxTags / 50,
	}
}

// do runs an exchange with retries, and gives its failure a type.
func (c *connection) do(ctx context.Context, shown string, exchange func() error) error {
	return c.transfer.Retry(ctx, func() error {
		if err := exchange(); err != nil {
			return translate(shown, err)
		}
		return nil
	})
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
