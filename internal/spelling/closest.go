package spelling

import "slices"

// Closest returns the nearest candidate or else one with the same stem, as
// replicaCount is for replicas. It returns "" if there is neither.
func Closest(word string, candidates []string) string {
	if near := Nearest(word, candidates, 1); len(near) > 0 {
		return near[0]
	}
	best, longest := "", max(4, len(word)*2/3-1)
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		n := 0
		for n < min(len(word), len(candidate)) && word[n] == candidate[n] {
			n++
		}
		if n > longest {
			best, longest = candidate, n
		}
	}
	return best
}
