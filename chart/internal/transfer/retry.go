package transfer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/internal/retry"
)

const maxDelay = 30 * time.Second

// Retry calls attempt until it succeeds, fails for good, or has had its tries.
func (c *Client) Retry(ctx context.Context, attempt func() error) error {
	var last error
	delays := &serverBackOff{last: &last, BackOff: retry.Exponential(c.Options.RetryDelay, maxDelay)}
	// The library's error is last, or the context's in its place.
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		if last = attempt(); last != nil && !temporary(last) {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(uint(c.Options.Attempts)), backoff.WithMaxElapsedTime(0))
	if last != nil && ctx.Err() != nil {
		return interrupted(ctx, last)
	}
	return last
}

// serverBackOff lengthens a delay to the Retry-After of the last failure.
type serverBackOff struct {
	backoff.BackOff
	last *error
}

func (b *serverBackOff) NextBackOff() time.Duration {
	delay := b.BackOff.NextBackOff()
	if status, ok := errors.AsType[*remote.StatusError](*b.last); ok {
		delay = max(delay, status.RetryAfter)
	}
	return min(delay, maxDelay)
}

func interrupted(ctx context.Context, last error) error {
	if errors.Is(last, ctx.Err()) {
		return last
	}
	return fmt.Errorf("%w: %w", ctx.Err(), last)
}

func temporary(err error) bool {
	if status, ok := errors.AsType[*remote.StatusError](err); ok {
		return temporaryStatus(status.Code)
	}
	if _, ok := errors.AsType[*remote.TransferError](err); !ok {
		return false
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert: the server will refuse again
	}
	// net/http exports no types for a reset stream or a closed connection.
	text := err.Error()
	return errors.Is(err, errStalled) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		strings.Contains(text, "http2:") || strings.Contains(text, "stream error") || strings.Contains(text, "server closed")
}

func temporaryStatus(code int) bool {
	return code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
		code >= http.StatusInternalServerError && code != http.StatusNotImplemented
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
