package engine

import (
	"slices"
	"sort"
	"strings"
)

// spansOf returns spans that cover a text of the given length and origin. The
// caller must not change them.
func spansOf(sh *shadow, length int) []span {
	switch {
	case sh == nil:
		return []span{{end: length}}
	case len(sh.spans) == 0 || sh.spans[len(sh.spans)-1].end != length:
		return []span{{end: length, src: sh, chain: sh.chain}}
	case len(sh.conds) > 0:
		spans := slices.Clone(sh.spans)
		for i := range spans {
			spans[i].src = decidedBy(spans[i].src, sh.conds...)
		}
		return spans
	}
	return sh.spans
}

// overlapping returns the spans that hold some of the bytes from start to end.
func overlapping(spans []span, start, end int) []span {
	first := sort.Search(len(spans), func(i int) bool { return spans[i].end > start })
	spans = spans[first:]
	return spans[:sort.Search(len(spans), func(i int) bool { return spans[i].start >= end })]
}

// sliceSpans returns new spans, at least one, for text[start:end].
func sliceSpans(sh *shadow, start, end int) []span {
	if sh == nil {
		return []span{{end: end - start}}
	}
	found := overlapping(sh.spans, start, end)
	if len(found) == 0 {
		return []span{{end: end - start, src: sh, chain: sh.chain}}
	}
	spans := shifted(nil, found, -start)
	spans[0].start, spans[len(spans)-1].end = 0, end-start
	for i := range spans {
		spans[i].src = decidedBy(spans[i].src, sh.conds...)
	}
	return spans
}

// shifted appends spans to dst, moved by offset.
func shifted(dst, spans []span, offset int) []span {
	dst = slices.Grow(dst, len(spans))
	for _, s := range spans {
		s.start, s.end = s.start+offset, s.end+offset
		dst = append(dst, s)
	}
	return dst
}

// remapped returns spans whose ends have been moved, in rising order, by move.
func remapped(spans []span, move func(end int) int) []span {
	moved := make([]span, 0, len(spans))
	start := 0
	for _, s := range spans {
		s.start, s.end = start, max(start, move(s.end))
		moved, start = append(moved, s), s.end
	}
	return moved
}

// withoutNoValue returns the spans that text has once noValue is deleted.
func withoutNoValue(text string, spans []span) []span {
	next := strings.Index(text, noValue)
	if next < 0 {
		return spans
	}
	removed := 0
	move := func(offset int) int {
		for next >= 0 && next+len(noValue) <= offset {
			removed += len(noValue)
			after := next + len(noValue)
			if next = strings.Index(text[after:], noValue); next >= 0 {
				next += after
			}
		}
		if next >= 0 && next < offset {
			offset = next
		}
		return offset - removed
	}
	spans = slices.Clone(spans)
	for i := range spans {
		spans[i].start = move(spans[i].start)
		spans[i].end = move(spans[i].end)
	}
	return spans
}

// indented returns the origin of s after indent or nindent.
func indented(s string, sh *shadow, prefix, width int) *shadow {
	if sh == nil || len(sh.spans) == 0 {
		return sh
	}
	seen, added := 0, prefix+width
	return &shadow{spans: remapped(spansOf(sh, len(s)), func(end int) int {
		added += width * strings.Count(s[seen:end], "\n")
		if seen = end; end > 0 && end < len(s) && s[end-1] == '\n' {
			return end + added - width // the padding belongs to the next line
		}
		return end + added
	})}
}

// aligned returns the origin of a text that a function made from s, or nil if
// the two have no evident relation. rest is the origin of what was added.
func aligned(result, s string, sh, rest *shadow) *shadow {
	if sh == nil || len(sh.spans) == 0 || result == "" || s == "" {
		return nil
	}
	if at := strings.Index(s, result); at >= 0 {
		return decidedBy(&shadow{spans: sliceSpans(sh, at, at+len(result))}, rest)
	}
	spans := spansOf(sh, len(s))
	if at := strings.Index(result, s); at >= 0 {
		return &shadow{spans: filled(shifted(nil, spans, at), len(result), rest)}
	}
	if lines := strings.Count(s, "\n"); lines == 0 || lines != strings.Count(result, "\n") {
		return nil
	}
	// The function changed lines, as replace does: pair them off.
	var paired []span
	from, to := 0, 0
	for line := range strings.Lines(result) {
		length := strings.IndexByte(s[from:], '\n') + 1
		if length == 0 {
			length = len(s) - from
		}
		if s[from:from+length] == line {
			paired = shifted(paired, sliceSpans(sh, from, from+length), to)
		} else {
			src := blend(overlapping(spans, from, from+length))
			paired = append(paired, span{start: to, end: to + len(line), src: derived(src, rest), chain: src.chain})
		}
		from, to = from+length, to+len(line)
	}
	return &shadow{spans: paired}
}

// filled gives the gaps between spans to rest.
func filled(spans []span, length int, rest *shadow) []span {
	all := make([]span, 0, 2*len(spans)+1)
	at := 0
	for _, s := range spans {
		if s.start > at {
			all = append(all, span{start: at, end: s.start, src: rest})
		}
		all, at = append(all, s), s.end
	}
	if at < length {
		all = append(all, span{start: at, end: length, src: rest})
	}
	return all
}

// blend returns one origin for what several spans hold. It counts as written
// where the first input in it was.
func blend(spans []span) *shadow {
	sh := &shadow{}
	for _, s := range spans {
		if s.chain != nil && (sh.chain == nil || s.src != nil && len(sh.from) == 0) {
			sh.chain = s.chain
		}
		if s.src != nil {
			sh.from = append(sh.from, s.src)
		}
	}
	for _, s := range spans {
		for l := s.chain; l != nil && s.chain != sh.chain; l = l.inner {
			if l.conds != nil && (len(sh.conds) == 0 || sh.conds[len(sh.conds)-1] != l.conds.sh) {
				sh.conds = append(sh.conds, l.conds.sh)
			}
		}
	}
	return sh
}
