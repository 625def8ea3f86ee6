package kubeapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// UnreachableError reports that the API server gave no answer.
type UnreachableError struct {
	Host string
	Err  error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cluster %s is unreachable: %v", e.Host, e.Err)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

// IsConversionFailure reports whether a CRD's conversion webhook failed a request.
func IsConversionFailure(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && strings.Contains(status.ErrStatus.Message, "conversion webhook for")
}

// statusError reads a failed reply. One that is no Status, as from a proxy,
// keeps its code, by which apimachinery's Is functions classify it.
func statusError(reply *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(reply.Body, 8<<20))
	if err != nil {
		return err
	}
	var status metav1.Status
	if Decode(body, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{
			Status:  metav1.StatusFailure,
			Message: fmt.Sprintf("the server answered %d %s: %.200s", reply.StatusCode, http.StatusText(reply.StatusCode), strings.TrimSpace(string(body))),
		}
	}
	status.Code = int32(reply.StatusCode)
	if seconds, err := strconv.ParseInt(reply.Header.Get("Retry-After"), 10, 32); err == nil {
		if status.Details == nil {
			status.Details = &metav1.StatusDetails{}
		}
		status.Details.RetryAfterSeconds = int32(seconds)
	}
	return &apierrors.StatusError{ErrStatus: status}
}
