package yamltree

import (
	"bytes"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Split yields the parts of a stream with their offsets. It calls separator for
// each line, in order. If that reports one, a part ends before the line, and the
// next begins after the line's first skip bytes. Blank parts are dropped.
func Split(stream string, separator func(line string) (skip int, ok bool)) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		start, pos := 0, 0
		emit := func() bool { return strings.TrimSpace(stream[start:pos]) == "" || yield(start, stream[start:pos]) }
		for line := range strings.Lines(stream) {
			if skip, ok := separator(line); ok {
				if !emit() {
					return
				}
				start = pos + skip
			}
			pos += len(line)
		}
		emit()
	}
}

// Document is one document of a YAML stream.
type Document struct {
	Text []byte
	Line int // where Text starts in the stream, from 1
}

// Documents splits a stream at its "---" and "..." lines. A document that holds
// only comments is kept, and decodes to nil. A byte order mark selects the
// encoding and is removed.
func Documents(stream []byte) iter.Seq[Document] {
	// These decoders replace what they cannot read, and so never fail.
	stream, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), stream)
	if bytes.IndexByte(stream, '\n') < 0 { // YAML also takes a lone CR for the end of a line
		stream = bytes.ReplaceAll(stream, []byte("\r"), []byte("\n"))
	}
	return func(yield func(Document) bool) {
		counted, line := 0, 1
		for offset, text := range Split(string(stream), new(markers).separator) {
			counted, line = offset, line+bytes.Count(stream[counted:offset], []byte("\n"))
			if end := offset + len(text); !yield(Document{Text: stream[offset:end:end], Line: line}) {
				return
			}
		}
	}
}

// markers finds the lines that separate documents in YAML.
type markers struct {
	content    bool // the document has begun
	directives bool // lines such as %YAML precede it, and belong to it
}

func (m *markers) separator(line string) (skip int, ok bool) {
	switch {
	case isMarker(line, "---") && m.directives:
		*m = markers{content: true}
	case isMarker(line, "---") && !isBlankOrComment(line[3:]):
		m.content = true
		return 0, true // the document starts on the marker's line
	case isMarker(line, "---"), isMarker(line, "...") && isBlankOrComment(line[3:]):
		*m = markers{}
		return len(line), true
	case m.content:
	case line[0] == '%':
		m.directives = true
	case !isBlankOrComment(line):
		*m = markers{content: true}
	}
	return 0, false
}

func isMarker(line, marker string) bool {
	return strings.HasPrefix(line, marker) && (len(line) == len(marker) || isSpace(line[len(marker)]))
}

func isSpace(c byte) bool {
	return c == ' ' || c == '\n' || c == '\t' || c == '\r'
}

func isBlankOrComment(line string) bool {
	line = strings.TrimLeft(line, " \t\r\n")
	return line == "" || line[0] == '#'
}
