package main

import (
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// progressBar draws the downloads under way as one line, on a terminal only.
type progressBar struct {
	out io.Writer

	mu     sync.Mutex
	active map[string]remote.Progress
	drawn  time.Time
}

func (b *progressBar) update(p remote.Progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.active == nil {
		b.active = map[string]remote.Progress{}
		if !isTerminal(b.out) {
			b.out = io.Discard
		}
	}
	if b.active[p.URL] = p; p.Done {
		delete(b.active, p.URL)
	}
	if p.Done || time.Since(b.drawn) > 100*time.Millisecond {
		b.drawn = time.Now()
		fmt.Fprint(b.out, "\r\x1b[K", progressLine(b.active))
	}
}

func progressLine(active map[string]remote.Progress) string {
	const width, megabyte = 24, 1e6
	var label string
	var done, total int64
	for _, p := range active {
		label = fmt.Sprintf("%.30s", printable(path.Base(p.URL)))
		done += p.Bytes
		if total >= 0 && p.Total >= 0 {
			total += p.Total
		} else {
			total = -1
		}
	}
	if len(active) > 1 {
		label = fmt.Sprintf("%d files", len(active))
	}
	switch {
	case len(active) == 0:
		return ""
	case total <= 0:
		return fmt.Sprintf("%s %.1f MB", label, float64(done)/megabyte)
	}
	filled := strings.Repeat("=", int(min(done, total)*width/total))
	return fmt.Sprintf("%s [%-*s] %.1f/%.1f MB", label, width, filled, float64(done)/megabyte, float64(total)/megabyte)
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
