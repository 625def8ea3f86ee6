// Package align matches the items of two lists, for a diff. It takes time in
// proportion to n log n, and so finds a good match and not always the best.
package align

import (
	"slices"
	"sort"
)

// Pair holds an index into each list. It is -1 where a list lacks the item.
type Pair struct{ Before, After int }

// Pairs returns each item of both lists once, in order. Items are matched by the
// first key, those left between matches by the next, and the rest by position.
// An empty key matches nothing.
func Pairs[T any](before, after []T, keys ...func(T) string) []Pair {
	var a aligner
	for _, key := range keys {
		var l level
		for _, item := range before {
			l.before = append(l.before, key(item))
		}
		for _, item := range after {
			l.after = append(l.after, key(item))
		}
		// Keys that repeat may be unique between two matches, so each has two turns.
		a.levels = append(a.levels, l, level{l.before, l.after, true})
	}
	a.match(0, Pair{0, 0}, Pair{len(before), len(after)})
	return a.pairs
}

type level struct {
	before, after []string
	// repeats matches the nth use of a key with its nth use in the other list.
	repeats bool
}

type aligner struct {
	levels []level
	pairs  []Pair
}

// match aligns the items from one pair of indexes up to another.
func (a *aligner) match(depth int, from, to Pair) {
	if depth == len(a.levels) || from.Before == to.Before || from.After == to.After {
		a.byPosition(from, to)
		return
	}
	l := a.levels[depth]
	same := func(i, j int) bool { return l.before[i] != "" && l.before[i] == l.after[j] }
	for ; from.Before < to.Before && from.After < to.After && same(from.Before, from.After); from = from.plus(1) {
		a.pairs = append(a.pairs, from)
	}
	end := to
	for from.Before < end.Before && from.After < end.After && same(end.Before-1, end.After-1) {
		end = end.plus(-1)
	}
	for _, anchor := range increasing(l.candidates(from, end)) {
		a.match(depth+1, from, anchor)
		a.pairs, from = append(a.pairs, anchor), anchor.plus(1)
	}
	a.match(depth+1, from, end)
	a.byPosition(end, to)
}

func (p Pair) plus(n int) Pair { return Pair{p.Before + n, p.After + n} }

func (a *aligner) byPosition(from, to Pair) {
	for ; from.Before < to.Before || from.After < to.After; from = from.plus(1) {
		pair := from
		if pair.Before >= to.Before {
			pair.Before = -1
		} else if pair.After >= to.After {
			pair.After = -1
		}
		a.pairs = append(a.pairs, pair)
	}
}

// candidates pairs items of equal keys, in the order of before.
func (l level) candidates(from, to Pair) []Pair {
	places, uses := map[string][]int{}, map[string]int{}
	for j := from.After; j < to.After; j++ {
		places[l.after[j]] = append(places[l.after[j]], j)
	}
	for _, key := range l.before[from.Before:to.Before] {
		uses[key]++
	}
	var pairs []Pair
	for i := from.Before; i < to.Before; i++ {
		key := l.before[i]
		if rest := places[key]; key != "" && len(rest) > 0 && (l.repeats || len(rest) == 1 && uses[key] == 1) {
			pairs, places[key] = append(pairs, Pair{i, rest[0]}), rest[1:]
		}
	}
	return pairs
}

// increasing returns the longest subsequence that is in the order of after too.
func increasing(pairs []Pair) []Pair {
	var tails []int // of the subsequences of each length
	previous := make([]int, len(pairs))
	for i, pair := range pairs {
		n := sort.Search(len(tails), func(k int) bool { return pairs[tails[k]].After > pair.After })
		if previous[i] = -1; n > 0 {
			previous[i] = tails[n-1]
		}
		if n == len(tails) {
			tails = append(tails, i)
		}
		tails[n] = i
	}
	if len(tails) == 0 {
		return nil
	}
	var longest []Pair
	for i := tails[len(tails)-1]; i >= 0; i = previous[i] {
		longest = append(longest, pairs[i])
	}
	slices.Reverse(longest)
	return longest
}
