package kubeapi

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	firstPause   = 25 * time.Millisecond
	longestPause = 3 * time.Second
	// patience bounds one request's retries, however slowly each try fails.
	patience = 2 * time.Minute
)

// retry calls try until it succeeds or is not worth repeating, and reports
// whether a try before the last may have taken effect.
func (c *Client) retry(ctx context.Context, r Request, try func() error) (retried bool, err error) {
	start, pause := time.Now(), firstPause
	for tries := 1; ; tries++ {
		if err = try(); err == nil {
			return retried, nil
		}
		if ctx.Err() != nil {
			return retried, context.Cause(ctx)
		}
		wait := pause + rand.N(pause/2)
		var status *apierrors.StatusError
		if !errors.As(err, &status) {
			if inner := new(*url.Error); errors.As(err, inner) {
				err = (*inner).Err
			}
			err = &UnreachableError{Host: c.base.Host, Err: err}
		} else if details := status.ErrStatus.Details; details != nil && !IsConversionFailure(err) {
			wait = max(wait, time.Duration(details.RetryAfterSeconds)*time.Second)
		}
		if r.Once || tries >= c.triesFor(err, status) || time.Since(start)+wait > patience {
			return retried, err
		}
		retried = retried || !apierrors.IsTooManyRequests(err)
		// The server's message may echo a Secret, so only its reason is logged.
		c.log.DebugContext(ctx, "retrying request", "method", r.Method, "path", r.Path, "reason", apierrors.ReasonForError(err), "wait", wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return retried, context.Cause(ctx)
		}
		pause = min(2*pause, longestPause)
	}
}

// triesFor says how often a request that fails with err is sent in all.
func (c *Client) triesFor(err error, status *apierrors.StatusError) int {
	if status == nil {
		var untrusted *tls.CertificateVerificationError
		switch {
		case errors.As(err, &untrusted), errors.Is(err, context.Canceled), strings.Contains(err.Error(), "getting credentials"):
			return 1
		case c.reached.Load():
			return 13 // about 20 s: long enough for a restart
		case errors.Is(err, context.DeadlineExceeded):
			return 2
		}
		return 6 // about 1 s: more likely a wrong address
	}
	code, message := status.ErrStatus.Code, status.ErrStatus.Message
	switch {
	case code == http.StatusTooManyRequests && !IsConversionFailure(err):
		return 50
	case code < 500, code == http.StatusNotImplemented:
		return 1
	case strings.Contains(message, "convert CR to an invalid group/version"):
		return 1 // the object needs repair
	case strings.Contains(message, "failed to create typed"), strings.Contains(message, "unable to convert unstructured object"),
		strings.Contains(message, "request is too large"), strings.Contains(message, "larger than max"),
		strings.Contains(message, "resourceVersion should not be set"):
		return 1 // the object's fault, though the server calls it its own
	case strings.Contains(message, "failed calling webhook"), IsConversionFailure(err):
		return 4 // callers who know that the webhook is starting wait longer
	}
	return 9
}
