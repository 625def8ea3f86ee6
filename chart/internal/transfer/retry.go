package transfer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

const maxDelay = 30 * time.Second

// Retry calls attempt until it succeeds, fails for good, or has had its tries.
func (c *Client) Retry(ctx context.Context, attempt func() error) error {
	delay := c.Options.RetryDelay
	for tries := 1; ; tries++ {
		err := attempt()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return interrupted(ctx, err)
		case tries >= c.Options.Attempts || !temporary(err):
			return err
		}
		wait := delay + rand.N(delay/4+1)
		if status, ok := errors.AsType[*remote.StatusError](err); ok {
			wait = max(wait, status.RetryAfter)
		}
		select {
		case <-time.After(min(wait, maxDelay)):
		case <-ctx.Done():
			return interrupted(ctx, err)
		}
		delay = min(2*delay, maxDelay)
	}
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
