// Package valuepath spells the path of a chart's value for people.
package valuepath

import "strings"

// Format writes a path as --set takes it. A list index is given as "[0]".
func Format(path []string) string {
	var b strings.Builder
	for i, key := range path {
		if i > 0 && !strings.HasPrefix(key, "[") {
			b.WriteByte('.')
		}
		b.WriteString(strings.ReplaceAll(key, ".", `\.`))
	}
	return b.String()
}

// Within reports whether path is at or below one of roots, which are as Format
// writes them.
func Within(path []string, roots []string) bool {
	text := Format(path)
	for _, root := range roots {
		if rest, ok := strings.CutPrefix(text, root); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return true
		}
	}
	return false
}
