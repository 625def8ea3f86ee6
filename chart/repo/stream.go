package repo

import (
	"bufio"
	"bytes"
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
	wanted      bool
	closed      bool // the last key's value stood on its own line

	head     []byte // all that is outside "entries"
	item     []byte // the current entry, if it is wanted
	itemLine int

	// The outline of the current entry.
	fieldColumn    int // of its own keys; -1 before the first
	version, about []byte
	inAbout        bool
	inUnwanted     bool // the current field is not read
	obscure        bool // it has a key whose text is not its name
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
		if s.number%1024 == 0 && b.stopped() != nil {
			return b.stopped()
		}
		if readErr != nil {
			break
		}
	}
	s.flush()
	b.selectHeld()
	if s.quote != 0 || b.whole(bytes.NewReader(s.head)) != nil {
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
		s.collect(l, raw)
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
		s.wanted = s.chart(string(l.key))
		return l.simpleKey() && (!s.closed || slices.Contains([]string{"[]", "null", "~"}, string(l.value)))
	case s.chartIndent < 0 || s.closed || l.indent < s.chartIndent:
		return false
	case l.dash && (s.itemIndent < 0 || l.indent == s.itemIndent):
		s.flush()
		s.itemIndent = l.indent
		if s.wanted {
			s.itemLine, s.fieldColumn = s.number, -1
		}
		return true
	}
	return s.itemIndent >= 0 && l.indent > s.itemIndent
}

// collect adds a line to the current entry and its outline.
func (s *splitter) collect(l line, raw []byte) {
	if l.kind == node && l.key != nil && (s.fieldColumn < 0 || l.keyColumn <= s.fieldColumn) {
		s.fieldColumn, s.inAbout = l.keyColumn, isAbout(l.key)
		s.obscure = s.obscure || !l.simpleKey()
		if string(l.key) == "version" {
			s.version = append(s.version[:0], bytes.Trim(l.value, `"'`)...)
		}
		if s.inUnwanted = l.simpleKey() && !s.want.field(string(l.key)); s.inUnwanted && l.dash {
			s.item = append(append(s.item, raw[:l.keyColumn]...), '\n')
		}
	}
	if !s.inUnwanted {
		s.item = append(s.item, raw...)
	}
	if s.inAbout {
		s.about = append(s.about, raw...)
	}
}

// flush passes on the current entry. Since each is parsed alone, not even a
// syntax error in one hides the others.
func (s *splitter) flush() {
	switch {
	case s.itemLine == 0:
		return
	case len(s.item) > maxEntryBytes:
		s.refuse(s.itemLine, errEntryTooLarge)
	default:
		text, known := bytes.Clone(s.item), outline{}
		if !s.obscure {
			known = outline{string(s.version), string(s.about)}
		}
		s.offer(s.itemLine, len(text), func() outline { return known }, func() (any, error) {
			var document yaml.Node
			if err := yaml.Unmarshal(text, &document); err != nil {
				return nil, fmt.Errorf("within the entry: %w", err)
			}
			return s.tree(document.Content[0].Content[0], 0) // the text starts with its dash
		})
	}
	s.item, s.itemLine = s.item[:0], 0
	s.version, s.about, s.inAbout, s.inUnwanted, s.obscure = s.version[:0], s.about[:0], false, false, false
}
