package remote

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

var (
	// ErrNotFound matches a missing file, repository, chart or version.
	ErrNotFound = errors.New("not found")
	// ErrUnauthorized matches the answers 401 and 403, and a fetcher's refusal.
	ErrUnauthorized = errors.New("unauthorized")
)

// StatusError is a server's refusal. It leaves out the body of the reply,
// which may repeat the request's credentials.
type StatusError struct {
	URL  string
	Code int
	// Detail is a hint at the cause, or a registry's error codes.
	Detail string
	// RetryAfter is how long the server asked the client to wait, if it did.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%s: %d %s", e.URL, e.Code, http.StatusText(e.Code)))
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	return text
}

// Is matches [ErrNotFound] and [ErrUnauthorized].
func (e *StatusError) Is(target error) bool {
	switch e.Code {
	case http.StatusNotFound, http.StatusGone:
		return target == ErrNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == ErrUnauthorized
	}
	return false
}

// TransferError is an exchange that did not complete: the server could not be
// reached or trusted, stalled, or broke off. For a download that was cut
// short, Err is [io.ErrUnexpectedEOF].
type TransferError struct {
	URL string
	Err error
}

func (e *TransferError) Error() string { return e.URL + ": " + Redact(e.Err.Error()) }
func (e *TransferError) Unwrap() error { return e.Err }

// TooLargeError is a reply that exceeds a limit.
type TooLargeError struct {
	URL   string
	Limit int64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s is larger than the limit of %d bytes", e.URL, e.Limit)
}

// DigestError is content that differs from what its index, manifest or
// reference promises.
type DigestError struct {
	URL string
	// Want and Got have the form "sha256:HEX".
	Want, Got string
}

func (e *DigestError) Error() string {
	return fmt.Sprintf("%s does not match its digest: expected %s, got %s", e.URL, e.Want, e.Got)
}

// ChartNotFoundError is a name that a repository does not list. It matches
// [ErrNotFound].
type ChartNotFoundError struct {
	Chart, Repository string
	// Nearest holds similar names, the closest first.
	Nearest []string
}

func (e *ChartNotFoundError) Error() string {
	return fmt.Sprintf("no chart %q in %s%s", e.Chart, e.Repository, nearest(e.Nearest))
}

// Is matches [ErrNotFound].
func (e *ChartNotFoundError) Is(target error) bool { return target == ErrNotFound }

// VersionNotFoundError is a version or range that no version of a chart meets.
// It matches [ErrNotFound].
type VersionNotFoundError struct {
	Chart string
	// Version is what was asked for; empty for the newest stable version.
	Version string
	// Nearest holds the versions around the one asked for, newest first.
	Nearest []string
}

func (e *VersionNotFoundError) Error() string {
	if e.Version == "" {
		return fmt.Sprintf("chart %s has no stable version%s", e.Chart, nearest(e.Nearest))
	}
	return fmt.Sprintf("chart %s has no version that matches %q%s", e.Chart, e.Version, nearest(e.Nearest))
}

// Is matches [ErrNotFound].
func (e *VersionNotFoundError) Is(target error) bool { return target == ErrNotFound }

func nearest(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; nearest: " + strings.Join(names, ", ")
}

// ReferenceError is a URL, reference or version range that cannot be used.
type ReferenceError struct {
	Reference, Reason string
}

func (e *ReferenceError) Error() string {
	return fmt.Sprintf("%q: %s", Redact(e.Reference), e.Reason)
}

// Redact removes the user, password and query from each URL in text. The query
// goes because signed URLs and some repositories carry their token in it.
func Redact(text string) string {
	if !strings.ContainsAny(text, "@?") {
		return text
	}
	// Compiled here to keep it out of the start of every program.
	urls := regexp.MustCompile(`://[^\s"]*`)
	return urls.ReplaceAllStringFunc(text, func(u string) string {
		u = strings.TrimPrefix(u, "://")
		name, digest, pinned := strings.Cut(u, "@sha256:")
		// A password that was not escaped can hold a slash, so look for an "@"
		// beyond the host if what stands there is not a host and port.
		host, _, _ := strings.Cut(name, "/")
		end := len(host)
		if i := strings.LastIndex(host, ":"); i >= 0 && !strings.Contains(host, "@") && strings.Trim(host[i+1:], "0123456789]") != "" {
			end = len(name)
		}
		name = name[strings.LastIndex(name[:end], "@")+1:]
		if pinned {
			name += "@sha256:" + digest
		}
		name, _, _ = strings.Cut(name, "?")
		return "://" + name
	})
}
