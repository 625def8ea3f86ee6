package limit

import (
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// Package regexp neither reports the work of a search nor stops one. Its worst
// case is too far above the usual one to charge for, and its time depends on the
// machine's load. So a trial runs the compiled program without recording groups,
// and counts the instructions that it visits. Results still come from regexp.
const (
	visitsPerStep = 16
	bytesPerVisit = 32 // when skipping to a literal prefix
	spendEvery    = 1 << 14
)

// Trial is called before text is searched. It calls spend with the steps that the
// search will take, as it counts them, and more with the length of each match.
// It ends when more returns false. The error is an [*Error].
func (re *Regexp) Trial(text string, spend func(steps int), more func(length int) bool) error {
	if int64(re.Size)*int64(len(text)) > maxSearch {
		return Exceeded("the size of a regular expression times the length of its text", maxSearch)
	}
	t := trial{re: re, text: text, spend: spend, seen: make([]int, len(re.prog.Inst))}
	t.visits = len(t.seen) / 8
	for from, lastEnd := 0, -1; from <= len(text); {
		start, end := t.find(from)
		// An empty match directly after another does not count.
		if start < 0 || end != lastEnd && !more(end-start) {
			break
		}
		if lastEnd = end; end > from {
			from = end
		} else {
			_, width := t.runeAt(from)
			from += max(width, 1)
		}
	}
	t.pay()
	return nil
}

// First makes [Regexp.Trial] end at the first match.
func First(int) bool { return false }

type trial struct {
	re     *Regexp
	text   string
	spend  func(steps int)
	visits int // not yet paid for

	round         int   // counts the positions read
	seen          []int // the last round in which each instruction was visited
	waiting, next []thread
}

// thread is an attempt to match that began at start and has reached instruction pc.
type thread struct {
	pc    uint32
	start int
}

func (t *trial) pay() {
	// Each visit of a real search may copy the positions of all groups.
	t.spend(1 + (t.visits+t.visits*t.re.NumSubexp()/16)/visitsPerStep)
	t.visits = 0
}

// runeAt returns -1 at the end of the text.
func (t *trial) runeAt(pos int) (r rune, width int) {
	if pos == len(t.text) {
		return -1, 0
	}
	return utf8.DecodeRuneInString(t.text[pos:])
}

// find returns the first match at or after pos, or -1.
func (t *trial) find(pos int) (start, end int) {
	prog := t.re.prog
	anchored := prog.StartCond()&syntax.EmptyBeginText != 0
	prefix, _ := t.re.LiteralPrefix()
	t.visits += visitsPerStep / 2
	t.next, start, end = t.next[:0], -1, -1
	for {
		if len(t.next) == 0 {
			if start >= 0 || anchored && pos > 0 {
				return start, end
			}
			if prefix != "" && !anchored {
				skip := strings.Index(t.text[pos:], prefix)
				if skip < 0 {
					t.visits += (len(t.text) - pos) / bytesPerVisit
					return -1, -1
				}
				t.visits, pos = t.visits+skip/bytesPerVisit, pos+skip
			}
		}
		if start < 0 && (!anchored || pos == 0) {
			t.next = append(t.next, thread{uint32(prog.Start), pos})
		}
		t.round++
		t.waiting = t.waiting[:0]
		for _, th := range t.next {
			t.follow(th, pos)
		}
		r, width := t.runeAt(pos)
		t.next = t.next[:0]
		for _, th := range t.waiting {
			inst := &prog.Inst[th.pc]
			if inst.Op == syntax.InstMatch {
				start, end = th.start, pos
				break // the threads after it have a lower priority
			}
			if width > 0 && inst.MatchRune(r) {
				t.next = append(t.next, thread{inst.Out, th.start})
			}
		}
		if t.visits >= spendEvery {
			t.pay()
		}
		if pos += width; width == 0 {
			return start, end
		}
	}
}

// follow adds to t.waiting, in order of priority, the instructions that th leads
// to without reading a rune.
func (t *trial) follow(th thread, pos int) {
	for t.seen[th.pc] != t.round {
		t.seen[th.pc] = t.round
		t.visits++
		inst := &t.re.prog.Inst[th.pc]
		switch inst.Op {
		case syntax.InstFail:
			return
		case syntax.InstAlt, syntax.InstAltMatch:
			t.follow(thread{inst.Out, th.start}, pos)
			th.pc = inst.Arg
		case syntax.InstEmptyWidth:
			before := rune(-1)
			if pos > 0 {
				before, _ = utf8.DecodeLastRuneInString(t.text[:pos])
			}
			if after, _ := t.runeAt(pos); !inst.MatchEmptyWidth(before, after) {
				return
			}
			th.pc = inst.Out
		case syntax.InstNop, syntax.InstCapture:
			th.pc = inst.Out
		default:
			t.waiting = append(t.waiting, th)
			return
		}
	}
}
