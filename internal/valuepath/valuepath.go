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
