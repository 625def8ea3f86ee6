package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

// echo stands in for a server, and counts the requests that reach it.
type echo struct{ reached int }

func (e *echo) RoundTrip(req *http.Request) (*http.Response, error) {
	e.reached++
	return &http.Response{StatusCode: http.StatusOK, Body: req.Body}, nil
}

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		fault   Fault
		reached int
		want    string
	}{
		"status":     {Status(503), 0, `"reason":"ServiceUnavailable"`},
		"throttle":   {Throttle(2), 0, "429 after 2"},
		"drop":       {Drop(), 0, "reset"},
		"drop reply": {DropReply(), 1, "reset"},
		"late 500":   {After(Status(500)), 1, "InternalError"},
		"delay":      {Delay(time.Millisecond), 1, "hello <nil>"},
		"truncate":   {Truncate(2), 1, "he unexpected EOF"},
	} {
		var in Injector
		var server echo
		in.Add(Always, c.fault)
		resp, err := in.Wrap(&server).RoundTrip(httptest.NewRequest(http.MethodPut, "/a", strings.NewReader("hello")))
		got := fmt.Sprint(err)
		if err == nil {
			body, err := io.ReadAll(resp.Body)
			resp.Body.Close()
			got = fmt.Sprintf("%d after %s: %s %v", resp.StatusCode, resp.Header.Get("Retry-After"), body, err)
		}
		if !strings.Contains(got, c.want) || server.reached != c.reached {
			t.Errorf("%s: got %q with %d at the server, want %q with %d", name, got, server.reached, c.want, c.reached)
		}
		if recorded := in.Requests(Writes); len(recorded) != 1 || string(recorded[0].Body) != "hello" || !recorded[0].Faulted {
			t.Errorf("%s: recorded %+v", name, recorded)
		}
	}
}

func TestDelayEndsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Delay(time.Hour)(httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), &echo{}) //nolint:bodyclose // there is no reply
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestMatches(t *testing.T) {
	requests := []Request{
		{Method: "GET", Path: "/a"},
		{Method: "PUT", Path: "/a"},
		{Method: "PUT", Path: "/b", Query: map[string][]string{"dryRun": {"All"}}},
		{Method: "DELETE", Path: "/b", Body: []byte(`{"dryRun":["All"]}`)},
		{Method: "POST", Path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"},
		{Method: "DELETE", Path: "/b"},
	}
	chosen := func(match Match) (indexes []int) {
		for i, r := range requests {
			if match(r) {
				indexes = append(indexes, i)
			}
		}
		return indexes
	}
	for want, match := range map[string]Match{
		"[1 5]": Writes, "[5]": All(Writes, Nth(2)), "[0 1]": First(2), "[3 4 5]": From(4), "[2]": Path("PUT", "b"), "[]": Share(0, 1),
	} {
		if got := fmt.Sprint(chosen(match)); got != want {
			t.Errorf("chose %s, want %s", got, want)
		}
	}
	if a, b := chosen(Share(0.5, 7)), chosen(Share(0.5, 7)); !slices.Equal(a, b) || len(a) == 0 || len(a) == len(requests) {
		t.Errorf("one seed chose %v, then %v", a, b)
	}
}
