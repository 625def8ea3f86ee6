package remote

import (
	"context"
	"io"
	"net/url"
)

// Fetcher downloads the files of one URL scheme, such as s3, gs or git+https:
// indexes, chart archives and provenance files. It brings its own credentials,
// and must be safe for concurrent use. Size limits, digests, signatures, the
// cache and progress reports apply as they do over HTTP.
type Fetcher interface {
	// Fetch opens the file at u. If there is none, the error must match
	// [io/fs.ErrNotExist] or [ErrNotFound], and if access is denied,
	// [io/fs.ErrPermission] or [ErrUnauthorized]. The file is closed when it has
	// been read, or as soon as ctx ends, even during a Read. An error from Close
	// fails the download.
	Fetch(ctx context.Context, u *url.URL) (io.ReadCloser, error)
}

// FetcherFunc makes a function a [Fetcher].
type FetcherFunc func(ctx context.Context, u *url.URL) (io.ReadCloser, error)

// Fetch calls f.
func (f FetcherFunc) Fetch(ctx context.Context, u *url.URL) (io.ReadCloser, error) { return f(ctx, u) }
