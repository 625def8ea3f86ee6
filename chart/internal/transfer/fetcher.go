package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	case errors.Is(err, fs.ErrNotExist):
		return nil, Failure(shown, fmt.Errorf("%w: %w", remote.ErrNotFound, err))
	case err != nil:
		return nil, Failure(shown, err)
	case body == nil:
		return nil, Failure(shown, errors.New("the fetcher returned neither a file nor an error"))
	}
	closeBody := sync.OnceValue(body.Close)
	stop := context.AfterFunc(ctx, func() { _ = closeBody() }) // ends a read that is blocked
	return fetchedBody{Cancellable(ctx, body), stop, closeBody}, nil
}

type fetchedBody struct {
	io.Reader
	stop  func() bool
	close func() error
}

func (b fetchedBody) Close() error {
	b.stop()
	return b.close()
}
