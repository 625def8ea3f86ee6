package kubeapi

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/internal/writegate"
)

const (
	firstPause   = 25 * time.Millisecond
	longestPause = 3 * time.Second
	// retryFor bounds one request's retries, however slowly each try fails.
	retryFor = 2 * time.Minute
)

// retry calls try until it succeeds or is not worth repeating, and reports
// whether a try before the last may have taken effect.
func (c *Client) retry(ctx context.Context, r Request, try func() error) (retried bool, err error) {
	tries := 0
	_, _ = backoff.Retry(ctx, func() (none struct{}, again error) {
		tries++
		if err = try(); err == nil || ctx.Err() != nil || errors.Is(err, writegate.ErrClosed) {
			return none, nil //nolint:nilerr // nil ends the loop, and err is the result
		}
		var status *apierrors.StatusError
		if !errors.As(err, &status) {
			if inner := new(*url.Error); errors.As(err, inner) {
				err = (*inner).Err
			}
			err = &UnreachableError{Host: c.base.Host, Err: err}
		}
		if tries >= c.triesFor(r, err, status) {
			return none, nil
		}
		retried = retried || !apierrors.IsTooManyRequests(err) && !apierrors.IsConflict(err)
		if seconds, _ := apierrors.SuggestsClientDelay(err); seconds > 0 && !IsConversionFailure(err) {
			return none, backoff.RetryAfter(seconds)
		}
		return none, err
	}, backoff.WithBackOff(retry.Exponential(firstPause, longestPause)), backoff.WithMaxElapsedTime(retryFor),
		backoff.WithNotify(func(_ error, wait time.Duration) {
			// The server's message may echo a Secret, so only its reason is logged.
			c.log.DebugContext(ctx, "retrying request", "method", r.Method, "path", r.Path, "reason", apierrors.ReasonForError(err), "wait", wait)
		}))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return retried, err
}

// lostQuotaRace reports whether admission failed to update a quota that another
// write had just updated. The request itself had no effect.
func lostQuotaRace(r Request, err error) bool {
	if !apierrors.IsConflict(err) {
		return false
	}
	return slices.ContainsFunc([]string{"resourcequotas", "clusterresourcequotas"}, func(quotas string) bool {
		return strings.Contains(err.Error(), "cannot be fulfilled on "+quotas) && !strings.Contains(r.Path, "/"+quotas+"/")
	})
}

// triesFor says how often a request that fails with err is sent in all.
func (c *Client) triesFor(r Request, err error, status *apierrors.StatusError) int {
	if lostQuotaRace(r, err) {
		return 10
	}
	if r.Once {
		return 1
	}
	if status == nil {
		var untrusted *tls.CertificateVerificationError
		switch {
		case errors.As(err, &untrusted), errors.Is(err, context.Canceled), strings.Contains(err.Error(), "getting credentials"):
			return 1
		case c.reached.Load():
			return 14 // about 20 s: long enough for a restart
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
