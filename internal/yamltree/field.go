package yamltree

// FieldText returns the YAML of one field of a tree, for telling whether two
// trees agree on it. The path is one that [Locate] takes. It returns "" and
// false if there is no such field.
func FieldText(tree map[string]any, path string) (string, bool) {
	text, err := Encode(tree)
	if err != nil {
		return "", false
	}
	if span, ok := Locate(text, path); ok && span.Exact {
		return string(text[span.Start:span.End]), true
	}
	return "", false
}
