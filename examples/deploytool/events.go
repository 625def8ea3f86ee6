package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
)

const liveRows = 10

// terminalSize reports whether w is a terminal that can move its cursor, and
// how many rows it has.
func (t *tool) terminalSize(w io.Writer) (rows int, ok bool) {
	file, ok := w.(*os.File)
	if !ok || t.getenv("TERM") == "dumb" {
		return 0, false
	}
	_, rows, err := term.GetSize(int(file.Fd()))
	return rows, err == nil
}

// eventProgress shows an operation's events on stderr. On a terminal, what is
// under way stands in a block that is redrawn; elsewhere each event is a line.
type eventProgress struct {
	out   io.Writer
	rows  int  // of the live block at most; 0 for plain lines
	quiet bool // the debug log has these lines already

	drawn    int
	drawnAt  time.Time
	headline string
	written  int
	planned  int
	waiting  []apply.Status
}

func (t *tool) newProgress() *eventProgress {
	p := &eventProgress{out: t.stderr, quiet: t.debug}
	if rows, ok := t.terminalSize(t.stderr); ok && !t.debug && rows > 3 {
		p.rows = min(liveRows, rows-1)
	}
	return p
}

func (p *eventProgress) show(e action.Event) {
	live, line := p.rows > 0, e.Message
	switch e.Type {
	case action.EventStarted, action.EventWaitStarted, action.EventWaitFinished, action.EventUndoFinished:
		return
	case action.EventWarning:
		line = "Warning: " + line
	case action.EventPlanned:
		p.written, p.planned, p.waiting, p.headline = 0, len(e.Plan.Changes), nil, ""
	case action.EventChanged:
		p.written++
		p.headline, line = fmt.Sprintf("[%d/%d] %s", p.written, max(p.written, p.planned), e.Message), ""
		if p.written < p.planned && time.Since(p.drawnAt) < 50*time.Millisecond {
			return
		}
	case action.EventHookStarted:
		if p.headline = e.Message; live {
			line = ""
		}
	case action.EventHookFinished, action.EventFinished:
		if p.headline, p.waiting = "", nil; e.Type == action.EventFinished {
			line = ""
		}
	case action.EventStatus:
		if p.track(e.Status); live {
			line = ""
		}
	}
	if p.quiet && e.Type != action.EventWarning && e.Type != action.EventHookLog && e.Type != action.EventLog {
		return
	}
	p.draw(line)
}

// track keeps the objects that are still waited for, those with a cause first.
func (p *eventProgress) track(s apply.Status) {
	p.waiting = slices.DeleteFunc(p.waiting, func(old apply.Status) bool { return old.Object == s.Object })
	if s.State == apply.Pending || s.State == apply.Failed {
		p.waiting = append(p.waiting, s)
	}
	slices.SortFunc(p.waiting, func(a, b apply.Status) int {
		return cmp.Or(min(len(b.Causes), 1)-min(len(a.Causes), 1), strings.Compare(a.Object.Name, b.Object.Name), strings.Compare(a.Object.Kind, b.Object.Kind))
	})
}

// draw prints a line that stays, if there is one, and the live block below it.
func (p *eventProgress) draw(line string) {
	var frame strings.Builder
	if p.drawn > 0 {
		fmt.Fprintf(&frame, "\x1b[%dF\x1b[J", p.drawn) // back up, and clear to the end
	}
	if line != "" {
		frame.WriteString(strings.TrimRight(printable(line), "\n") + "\n")
	}
	block := p.block()
	for _, row := range block {
		// With wrapping off, a long row takes one line of the screen.
		first, _, _ := strings.Cut(printable(row), "\n")
		frame.WriteString("\x1b[?7l" + first + "\x1b[?7h\n")
	}
	p.drawn, p.drawnAt = len(block), time.Now()
	if frame.Len() > 0 {
		fmt.Fprint(p.out, frame.String())
	}
}

func (p *eventProgress) block() []string {
	switch {
	case p.rows == 0 || p.headline == "" && len(p.waiting) == 0:
		return nil
	case len(p.waiting) == 0:
		return []string{p.headline}
	}
	rows := []string{fmt.Sprintf("Waiting for %d:", len(p.waiting))}
	for _, s := range p.waiting {
		rows = append(rows, fmt.Sprintf("  %s: %s", s.Object, s.Message))
		for _, cause := range s.Causes {
			rows = append(rows, "    "+cause.Message)
		}
		if len(rows) > p.rows {
			return append(rows[:p.rows-1], "  …")
		}
	}
	return rows
}
