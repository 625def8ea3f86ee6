package engine

import "strings"

// The JSON and TOML parsers have no limits of their own, except JSON's on depth.
// So a text is first read for its punctuation, without strings and comments.

// needJSON counts the entries and items of a text.
func (r *Run) needJSON(text string) {
	if len(text) <= r.limits.Items {
		return
	}
	items := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = closingQuote(text, i+1, `"`) - 1
		case ',', '[', '{':
			items++
		}
	}
	r.needItems(float64(items))
}

// closingQuote returns the offset after the quote that ends a string.
func closingQuote(text string, i int, quote string) int {
	for ; i < len(text); i++ {
		if text[i] == '\\' && quote[0] == '"' {
			i++
		} else if strings.HasPrefix(text[i:], quote) {
			return i + len(quote)
		}
	}
	return len(text)
}

// tomlPath is the size of a key's whole path. The parser writes that out, and
// keeps it, for every table and key.
type tomlPath struct{ depth, bytes int }

// tomlExtent is an upper bound on what a TOML text makes the parser do.
type tomlExtent struct {
	items, depth int
	pathBytes    float64
}

// tomlKeyItems is how many items a key or table counts as, for the parser's notes on it.
const tomlKeyItems = 3

func (r *Run) needTOML(text string) {
	e := measureTOML(text)
	if e.depth > maxValueDepth {
		r.exceed("", "the nesting of a TOML text", maxValueDepth)
	}
	r.needItems(float64(e.items))
	r.needBytes(e.pathBytes)
	r.work(e.pathBytes/16 + float64(e.items))
}

func measureTOML(text string) (e tomlExtent) {
	var (
		table, path tomlPath   // of the last [header], and of what is being read
		open        []tomlPath // of the arrays and inline tables under way
		inValue     bool       // the line has had its "="
	)
	deeper := func(items int) {
		path.depth++
		e.items, e.depth = e.items+items, max(e.depth, path.depth)
		e.pathBytes += float64(path.bytes + itemBytes*path.depth)
	}
	for i := 0; i < len(text) && e.depth <= maxValueDepth; {
		start, c := i, text[i]
		i++
		switch {
		case c == '"' || c == '\'':
			i = tomlStringEnd(text, start)
			path.bytes += i - start
		case c == '#':
			for i < len(text) && text[i] != '\n' {
				i++
			}
		case c == '.' || c == '=':
			inValue = inValue || c == '='
			deeper(tomlKeyItems)
		case c == '[' && !inValue:
			path = tomlPath{}
		case c == ']' && !inValue:
			deeper(tomlKeyItems)
			table = path
		case c == '[' || c == '{':
			deeper(1)
			open = append(open, path)
		case (c == ']' || c == '}') && len(open) > 0:
			open = open[:len(open)-1]
		case c == ',' && len(open) > 0:
			path = open[len(open)-1]
			e.items++
		case c == '\n' && len(open) == 0:
			path, inValue = table, false
		case !isBlank(c):
			path.bytes++
		}
	}
	return e
}

func tomlStringEnd(text string, start int) int {
	quote := text[start : start+1]
	triple := strings.Repeat(quote, 3)
	if !strings.HasPrefix(text[start:], triple) {
		return closingQuote(text, start+1, quote)
	}
	// The string's own last characters may be quotes.
	end := closingQuote(text, start+len(triple), triple)
	return len(text) - len(strings.TrimLeft(text[end:], quote))
}
