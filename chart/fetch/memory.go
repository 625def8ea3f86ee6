package fetch

import (
	"container/list"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// Memory keeps fetched charts in memory, for a program that asks for the same ones
// again and again. It is safe for concurrent use.
//
// Tenants can share it: a request gets only what the server has answered to the
// same request, with the same [Request.Access]. Knowing a digest is not enough.
// Answers with the same digest share one copy of the chart.
type Memory struct {
	client   *Client
	maxBytes int64

	mu      sync.Mutex
	bytes   int64
	answers map[requestKey]*list.Element
	recent  list.List               // of *answer, the most recently used first
	charts  map[string]*sharedChart // by digest
}

type requestKey struct {
	sum     [sha256.Size]byte
	keyring *provenance.Keyring
}

type answer struct {
	key     requestKey
	result  Result
	checked time.Time
}

type sharedChart struct {
	chart   *chart.Chart
	archive []byte
	bytes   int64
	users   int
}

// NewMemory returns a Memory that fetches with client, and drops the least recently
// used charts once their archives and files exceed maxBytes.
func NewMemory(client *Client, maxBytes int64) *Memory {
	return &Memory{client: client, maxBytes: max(maxBytes, 0), answers: map[requestKey]*list.Element{}, charts: map[string]*sharedChart{}}
}

// Get is [Client.Get], but makes no request if the server was asked the same less
// than maxAge ago. If the server cannot be reached, or answers 429 or 5xx, its
// last answer is returned with a warning, and counts as new. Any other failure,
// such as a refusal of the credentials, drops that answer.
//
// Results share their contents, which must not be modified.
func (m *Memory) Get(ctx context.Context, r Request, maxAge time.Duration) (*Result, error) {
	if m == nil || m.answers == nil {
		return nil, errors.New("the memory was not made by fetch.NewMemory")
	}
	key := keyOf(r)
	m.mu.Lock()
	kept, checked := m.use(key)
	m.mu.Unlock()
	if kept != nil && time.Since(checked) < maxAge {
		return kept, nil
	}
	result, err := m.client.Get(ctx, r)
	if err != nil && ctx.Err() != nil {
		return nil, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if kept, _ = m.use(key); kept != nil && isOutage(err) {
		m.answers[key].Value.(*answer).checked = time.Now()
		kept.Warnings = append(slices.Clip(kept.Warnings), fmt.Sprintf("using the chart that was fetched earlier: %v", err))
		return kept, nil
	}
	m.drop(key)
	if err == nil && result.Digest != "" { // a local chart has none
		m.keep(key, *result)
	}
	return result, err
}

func keyOf(r Request) requestKey {
	type withSecrets remote.Access // an Access prints none
	access, keyring := withSecrets(r.Access), r.Keyring
	r.Access, r.Keyring = remote.Access{}, nil
	return requestKey{sha256.Sum256(fmt.Appendf(nil, "%#v %#v", r, access)), keyring}
}

func isOutage(err error) bool {
	if status, ok := errors.AsType[*remote.StatusError](err); ok {
		return status.Code >= http.StatusInternalServerError || status.Code == http.StatusTooManyRequests
	}
	isAnswer := errors.Is(err, remote.ErrNotFound) || errors.Is(err, remote.ErrUnauthorized) // of a fetcher
	return errors.As(err, new(*remote.TransferError)) && !isAnswer
}

// use returns a copy of the answer to a request, or nil.
func (m *Memory) use(key requestKey) (_ *Result, checked time.Time) {
	element := m.answers[key]
	if element == nil {
		return nil, checked
	}
	m.recent.MoveToFront(element)
	a := element.Value.(*answer)
	result := a.result
	result.Cached = true
	return &result, a.checked
}

func (m *Memory) keep(key requestKey, result Result) {
	shared := m.charts[result.Digest]
	if shared == nil {
		shared = &sharedChart{chart: result.Chart, archive: result.Archive, bytes: int64(cap(result.Archive))}
		for _, file := range result.Chart.AllFiles() {
			shared.bytes += int64(len(file.Data))
		}
		if shared.bytes > m.maxBytes { // it would only push out all others
			return
		}
		m.charts[result.Digest] = shared
		m.bytes += shared.bytes
	}
	shared.users++
	result.Chart, result.Archive = shared.chart, shared.archive
	a := &answer{key, result, time.Now()}
	m.answers[key] = m.recent.PushFront(a)
	for m.bytes += a.bytes(); m.bytes > m.maxBytes; {
		m.drop(m.recent.Back().Value.(*answer).key)
	}
}

func (m *Memory) drop(key requestKey) {
	element := m.answers[key]
	if element == nil {
		return
	}
	delete(m.answers, key)
	a := m.recent.Remove(element).(*answer)
	m.bytes -= a.bytes()
	shared := m.charts[a.result.Digest]
	if shared.users--; shared.users == 0 {
		delete(m.charts, a.result.Digest)
		m.bytes -= shared.bytes
	}
}

// bytes is about what an answer takes beside its chart.
func (a *answer) bytes() int64 {
	const overhead = 1 << 10
	return int64(overhead + len(a.result.Source) + cap(a.result.Provenance))
}
