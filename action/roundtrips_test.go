package action_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/internal/testing/faults"
)

func createsLock(r faults.Request) bool {
	return r.Method == http.MethodPost && bytes.Contains(r.Body, []byte("fairlead.lock."))
}

func readsDeployedRecords(r faults.Request) bool {
	return strings.HasSuffix(r.Query.Get("labelSelector"), "status=deployed")
}

// together holds back the requests of each match until one of every match has
// been sent, and so fails unless they share a round trip.
func (r *rig) together(matches ...faults.Match) {
	r.in.Reset()
	var sent sync.WaitGroup
	all := make(chan struct{})
	sent.Add(len(matches))
	for _, match := range matches {
		arrive := sync.OnceFunc(sent.Done)
		r.Cleanup(arrive)
		r.in.Add(match, faults.Before(func() {
			arrive()
			select {
			case <-all:
			case <-time.After(20 * time.Second):
				r.Error("a request waits for another")
			}
		}))
	}
	go func() { sent.Wait(); close(all) }()
}

func TestRequestsShareRoundTrips(t *testing.T) {
	r := newRig(t)
	var documents []string
	for _, name := range []string{"a", "b", "c", "d"} {
		documents = append(documents, configMap(name, "{{ .Values.v }}"))
	}
	source, readsObjects := r.source(documents...), faults.Path(http.MethodGet, "configmaps")
	r.deploy(source, action.DeployOptions{Values: r.values("v=1")})
	if reads := r.in.Requests(readsObjects); len(reads) != 1 {
		t.Errorf("new objects were looked for with %v", reads)
	}

	r.together(createsLock, faults.Request.IsDryRun)
	r.deploy(source, action.DeployOptions{Values: r.values("v=2")})
	r.equal(r.configMaps(), "a=2 b=2 c=2 d=2")

	r.together(createsLock, readsObjects, faults.Path(http.MethodPost, "selfsubjectaccessreviews"))
	r.uninstall()
	r.equal(r.configMaps(), "")
}

func TestTheLockFollowsTheDryRunOfANewSecret(t *testing.T) {
	r := newRig(t)
	r.in.Add(faults.Request.IsDryRun, faults.Delay(100*time.Millisecond))
	r.in.Add(createsLock, faults.Before(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !slices.ContainsFunc(r.events, func(e action.Event) bool { return e.Type == action.EventPlanned }) {
			t.Error("the lock may take the quota that the dry run needs")
		}
	}))
	r.deploy(r.source("apiVersion: v1\nkind: Secret\nmetadata: {name: s}"), action.DeployOptions{})
}

func TestTheDeployedRecordComesWithTheHistoryUnlessTheCacheLags(t *testing.T) {
	r := newRig(t)
	source := r.source(configMap("a", "{{ .Values.v }}"))
	r.deploy(source, action.DeployOptions{Values: r.values("v=1")})
	list := r.kubectl("", "get", "secrets", "-l", "status=deployed", "-o", "json")
	r.in.Add(readsDeployedRecords, func(req *http.Request, _ http.RoundTripper) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Request: req, Body: io.NopCloser(strings.NewReader(list))}, nil
	})
	recordsRead := func() (n int, labels map[string]string) {
		reads := faults.Path(http.MethodGet, "sh.helm.release.")
		before := len(r.in.Requests(reads))
		plan := must(r.client.PlanUpgrade(t.Context(), r.key, source, action.DeployOptions{Values: r.values("v=2")}))(t)
		return len(r.in.Requests(reads)) - before, plan.Record().Labels
	}
	if n, _ := recordsRead(); n != 0 {
		t.Errorf("the record took %d more requests", n)
	}
	r.kubectl("", "label", "secret", "sh.helm.release.v1.web.v1", "team=shop")
	if n, labels := recordsRead(); n != 1 || labels["team"] != "shop" {
		t.Errorf("%d requests gave the labels %v", n, labels)
	}
	// Without the fault, the server's own cache catches up.
	r.in.Reset()
	for attempt := range retry.Attempts(t.Context(), 10*time.Millisecond, 100*time.Millisecond) {
		if n, labels := recordsRead(); n == 0 {
			r.equal(labels["team"], "shop")
			break
		} else if attempt == 100 {
			t.Fatal("the record never comes with the history")
		}
	}
}
