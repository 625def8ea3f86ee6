package nested

import (
	"maps"
	"slices"
)

// Share returns a tree that equals tree, and that has the parts of like wherever
// the two agree. Keeping it in place of tree costs only what differs. Neither
// argument is changed.
func Share(tree, like map[string]any) map[string]any {
	shared, _ := shareMap(tree, like)
	return shared
}

// share also reports whether the two are equal.
func share(tree, like any) (any, bool) {
	switch value := tree.(type) {
	case map[string]any:
		if other, ok := like.(map[string]any); ok {
			return shareMap(value, other)
		}
	case []any:
		if other, ok := like.([]any); ok {
			return shareList(value, other)
		}
	case nil, string, bool, int64, float64:
		if tree == like {
			return like, true
		}
	}
	return tree, false
}

func shareMap(tree, like map[string]any) (map[string]any, bool) {
	if tree == nil || like == nil {
		return tree, tree == nil && like == nil
	}
	type entry struct {
		key   string
		value any
	}
	common, equal := make([]entry, 0, 8), len(tree) == len(like)
	for key, value := range tree {
		other, found := like[key]
		value, same := share(value, other)
		common, equal = append(common, entry{key, value}), equal && found && same
	}
	if equal {
		return like, true
	}
	tree = maps.Clone(tree)
	for _, e := range common {
		tree[e.key] = e.value
	}
	return tree, false
}

func shareList(tree, like []any) ([]any, bool) {
	shared, equal := slices.Clone(tree), len(tree) == len(like) && (tree == nil) == (like == nil)
	for i := range min(len(tree), len(like)) {
		var same bool
		shared[i], same = share(tree[i], like[i])
		equal = equal && same
	}
	if equal {
		return like, true
	}
	return shared, false
}
