package yamltree

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// runesPerMark is how far apart the runes are whose offsets are noted. JSON has
// all its nodes on one line, which would otherwise be read again for each.
const runesPerMark = 64

// positions turns the parser's lines and columns, which count runes, into byte
// offsets, and offsets into the lines that an editor shows.
type positions struct {
	doc      []byte
	lines    []int // the first rune of each line, as the parser counts lines
	marks    []int // the offset of every runesPerMark-th rune
	newlines []int // the offset of each line feed
}

func newPositions(doc []byte) positions {
	p := positions{doc: doc, lines: []int{0}}
	if bytes.HasPrefix(doc, []byte("\ufeff")) {
		p.lines[0] = 1
	}
	count := 0
	for i, r := range string(doc) {
		if count%runesPerMark == 0 {
			p.marks = append(p.marks, i)
		}
		count++
		switch r {
		case '\n':
			p.lines, p.newlines = append(p.lines, count), append(p.newlines, i)
		case '\r':
			if !bytes.HasPrefix(doc[i+1:], []byte("\n")) {
				p.lines = append(p.lines, count)
			}
		case '\u0085', '\u2028', '\u2029':
			p.lines = append(p.lines, count)
		}
	}
	return p
}

// offset takes a line and a column that are counted from 1.
func (p positions) offset(line, column int) int {
	if line < 1 || line > len(p.lines) {
		return len(p.doc)
	}
	index := p.lines[line-1] + max(column-1, 0)
	if index/runesPerMark >= len(p.marks) {
		return len(p.doc)
	}
	pos := p.marks[index/runesPerMark]
	for range index % runesPerMark {
		_, size := utf8.DecodeRune(p.doc[pos:])
		pos += size
	}
	return pos
}

func (p positions) lineAt(offset int) int {
	before, _ := slices.BinarySearch(p.newlines, offset)
	return before + 1
}
