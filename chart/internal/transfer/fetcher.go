package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// IsHTTP reports whether u is an http or https URL.
func IsHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// Supported reports whether files can be downloaded from URLs like u.
func Supported(u *url.URL, opts remote.Options) bool {
	return IsHTTP(u) || u.Scheme != "oci" && opts.Fetchers[u.Scheme] != nil
}

// openWithFetcher asks the caller's fetcher for a file.
func (c *Client) openWithFetcher(ctx context.Context, u url.URL) (io.ReadCloser, error) {
	shown := Display(&u)
	body, err := c.Options.Fetchers[u.Scheme].Fetch(ctx, &u)
	switch {
	case err != nil:
		return nil, Failure(shown, fetcherError(err))
	case body == nil:
		return nil, Failure(shown, errors.New("the fetcher returned neither a file nor an error"))
	}
	closeBody := sync.OnceValue(body.Close)
	stop := context.AfterFunc(ctx, func() { _ = closeBody() }) // ends a read that is blocked
	return &fetchedBody{reader: Cancellable(ctx, body), stop: stop, close: closeBody}, nil
}

// fetcherError makes the errors of package fs match those of package remote.
func fetcherError(err error) error {
	switch {
	case errors.As(err, new(*net.OpError)): // a missing socket, or a firewall
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %w", remote.ErrNotFound, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", remote.ErrUnauthorized, err)
	}
	return err
}

type fetchedBody struct {
	reader io.Reader
	stop   func() bool
	close  func() error
	err    error
}

// Read closes the file at its end, since a fetcher that runs a program learns only
// then whether the file was complete.
func (b *fetchedBody) Read(p []byte) (n int, err error) {
	if b.err == nil {
		if n, err = b.reader.Read(p); errors.Is(err, io.EOF) {
			err = cmp.Or(b.close(), err)
		}
		b.err = fetcherError(err)
	}
	return n, b.err
}

func (b *fetchedBody) Close() error {
	b.stop()
	return b.close()
}
