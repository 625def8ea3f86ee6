package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// errStalled is the cause of an attempt in which nothing moved.
var errStalled = errors.New("the server stopped answering")

// watchdog cancels a request when no byte has moved for a while.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	limit  time.Duration
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

func (w *watchdog) explain(err error) error {
	if errors.Is(context.Cause(w.ctx), errStalled) {
		return fmt.Errorf("%w for %s", errStalled, w.limit)
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	watch *watchdog
	last  bool // closing it ends the exchange
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watch.timer.Reset(b.watch.limit)
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.watch.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	if b.last {
		defer b.watch.stop()
	}
	return b.ReadCloser.Close()
}
