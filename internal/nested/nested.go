// Package nested reads values out of trees of JSON types, and lets trees share
// their equal parts. A read copies nothing, and gives zero for a value that is
// missing or of another type.
package nested

// Value returns what lies under a chain of keys.
func Value(tree any, keys ...string) any {
	for _, key := range keys {
		entries, _ := tree.(map[string]any)
		tree = entries[key]
	}
	return tree
}

// Text returns the string under a chain of keys.
func Text(tree any, keys ...string) string {
	text, _ := Value(tree, keys...).(string)
	return text
}

// Map returns the map under a chain of keys.
func Map(tree any, keys ...string) map[string]any {
	entries, _ := Value(tree, keys...).(map[string]any)
	return entries
}

// Maps returns those items of the list under a chain of keys that are maps.
func Maps(tree any, keys ...string) []map[string]any {
	list, _ := Value(tree, keys...).([]any)
	items := make([]map[string]any, 0, len(list))
	for _, item := range list {
		if entries, _ := item.(map[string]any); entries != nil {
			items = append(items, entries)
		}
	}
	return items
}
