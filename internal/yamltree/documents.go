package yamltree

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Document is one document of a YAML stream.
type Document struct {
	Text []byte
	Line int // where Text starts in the stream, from 1
}

// Documents splits a stream at its "---" and "..." lines. Blank documents are
// dropped; one that holds only comments is kept, and decodes to nil. A byte
// order mark selects the encoding and is removed.
func Documents(stream []byte) []Document {
	// These decoders replace what they cannot read, and so never fail.
	stream, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), stream)

	var docs []Document
	start, startLine := 0, 1
	cut := func(end, next, nextLine int) {
		if text := stream[start:end:end]; len(bytes.TrimSpace(text)) > 0 {
			docs = append(docs, Document{Text: text, Line: startLine})
		}
		start, startLine = next, nextLine
	}
	pos, number := 0, 0
	content, directives := false, false
	for line := range bytes.Lines(stream) {
		number++
		switch {
		case isMarker(line, "---") && directives:
			content, directives = true, false
		case isMarker(line, "---") && !isBlankOrComment(line[3:]):
			cut(pos, pos, number) // the document starts on the marker's line
			content = true
		case isMarker(line, "---"), isMarker(line, "...") && isBlankOrComment(line[3:]):
			cut(pos, pos+len(line), number+1)
			content, directives = false, false
		case content:
		case line[0] == '%':
			directives = true
		case !isBlankOrComment(line):
			content, directives = true, false
		}
		pos += len(line)
	}
	cut(pos, pos, number)
	return docs
}

func isMarker[T string | []byte](text T, marker string) bool {
	return len(text) >= 3 && string(text[:3]) == marker && (len(text) == 3 || isSpace(text[3]))
}

func isSpace(c byte) bool {
	return c == ' ' || c == '\n' || c == '\t' || c == '\r'
}

func isBlankOrComment(line []byte) bool {
	line = bytes.TrimLeft(line, " \t\r\n")
	return len(line) == 0 || line[0] == '#'
}
