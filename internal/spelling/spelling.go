// Package spelling suggests what a mistyped name may have meant.
package spelling

import (
	"cmp"
	"slices"
	"strings"
)

// Nearest returns up to limit of the candidates that resemble word, the
// closest first. Case is ignored.
func Nearest(word string, candidates []string, limit int) []string {
	word = strings.ToLower(word)
	allowed := 1 + len(word)/5
	distances := map[string]int{}
	var near []string
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		d := max(len(lower)-len(word), len(word)-len(lower))
		if d <= allowed {
			d = distance(word, lower)
		}
		if d <= allowed || len(word) >= 3 && strings.Contains(lower, word) {
			distances[candidate] = d
			near = append(near, candidate)
		}
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distances[a]-distances[b], cmp.Compare(a, b)) })
	return near[:min(limit, len(near))]
}

// distance counts the bytes to insert, delete, replace or swap with their
// neighbour to turn a into b.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, last, row = last, row, older
		row[0] = i + 1
		for j := range len(b) {
			cost := last[j]
			if a[i] != b[j] {
				cost = 1 + min(cost, last[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				cost = min(cost, older[j-1]+1)
			}
			row[j+1] = cost
		}
	}
	return row[len(b)]
}
