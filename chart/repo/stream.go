package repo

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
)

// splitter cuts a block-style YAML index into its entries by indentation, and
// gives only the wanted ones to the YAML parser, one at a time. Whatever it is
// unsure of is errLayout, so that for valid YAML it agrees with a full parse.
type splitter struct {
	*builder
	lexer

	number      int // of the current line
	started     bool
	rooted      bool // a key has been seen at the left margin
	sawEntries  bool
	inEntries   bool
	chartIndent int // of the charts' names; -1 before the first
	itemIndent  int // of the current chart's dashes; -1 before the first
	chartName   string
	wanted      bool
	closed      bool // the last key's value stood on its own line

	head     []byte // all that is outside "entries"
	item     []byte // the current entry, if it is wanted
	itemLine int
}

func (b *builder) streamYAML(input *bufio.Reader) error {
	s := &splitter{builder: b, chartIndent: -1, itemIndent: -1}
	for {
		raw, readErr := input.ReadSlice('\n')
		if errors.Is(readErr, bufio.ErrBufferFull) {
			return errLayout
		}
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		if !s.take(raw) {
			return errLayout
		}
		if readErr != nil {
			break
		}
	}
	s.flush()
	if s.quote != 0 || b.document(s.head) != nil {
		return errLayout // a full parse gives the error its true line
	}
	return nil
}

// take files one line, and reports whether it was understood.
func (s *splitter) take(raw []byte) bool {
	s.number++
	l := s.next(raw)
	switch l.kind {
	case unsure:
		return false
	case documentStart:
		first := !s.started
		s.started = true
		return first
	case folded:
		if s.inEntries && s.closed {
			return false
		}
	case quoted:
		// An unclosed quote must not swallow the entries after it.
		if l.indent == 0 || s.inEntries && l.indent <= s.itemIndent {
			return false
		}
	case node:
		s.started = true
		if !s.place(l) || l.alias && (s.wanted || !s.inEntries) {
			return false
		}
	}
	switch {
	case !s.inEntries:
		s.head = append(s.head, raw...)
	case s.itemLine > 0 && len(s.item) <= maxEntryBytes:
		s.item = append(s.item, raw...)
	}
	return len(s.head) <= maxEntryBytes
}

// place works out what a line that starts a node belongs to.
func (s *splitter) place(l line) bool {
	switch {
	case l.indent == 0 && !l.dash:
		s.rooted = true
		s.flush()
		if s.inEntries = string(l.key) == "entries"; !s.inEntries {
			return l.simpleKey()
		}
		first := !s.sawEntries
		s.sawEntries, s.closed = true, len(l.value) > 0
		return first && l.simpleKey() && (!s.closed || string(l.value) == "{}")
	case !s.inEntries:
		return s.rooted
	case !l.dash && (l.indent == s.chartIndent || s.chartIndent < 0 && !s.closed):
		s.flush()
		s.chartIndent, s.itemIndent, s.closed = l.indent, -1, len(l.value) > 0
		s.chartName = string(l.key)
		s.wanted = s.chart(s.chartName)
		return l.simpleKey() && (!s.closed || slices.Contains([]string{"[]", "null", "~"}, string(l.value)))
	case s.chartIndent < 0 || s.closed || l.indent < s.chartIndent:
		return false
	case l.dash && (s.itemIndent < 0 || l.indent == s.itemIndent):
		s.flush()
		s.itemIndent = l.indent
		if s.wanted {
			s.itemLine = s.number
		}
		return true
	}
	return s.itemIndent >= 0 && l.indent > s.itemIndent
}

// flush parses the current entry. Since each is parsed alone, not even a
// syntax error in one hides the others.
func (s *splitter) flush() {
	if s.itemLine == 0 {
		return
	}
	var document yaml.Node
	if len(s.item) > maxEntryBytes {
		s.add(s.chartName, s.itemLine, nil, fmt.Errorf("the entry is over %d MiB", maxEntryBytes>>20))
	} else if err := yaml.Unmarshal(s.item, &document); err != nil {
		s.add(s.chartName, s.itemLine, nil, fmt.Errorf("within the entry: %w", err))
	} else {
		s.addList(s.chartName, document.Content[0], s.itemLine-1)
	}
	s.item, s.itemLine = s.item[:0], 0
}
