package engine

import (
	"strings"

	"github.com/gobwas/glob"
	"github.com/gobwas/glob/match"
)

// The time to compile a glob pattern grows with the cube of its wildcards or
// faster, and the compiler recurses for each brace.
const (
	maxGlobBytes     = 8 << 10
	maxGlobWildcards = 100
)

// glob is the method Glob of .Files. As in Helm, a bad pattern matches all.
func (r *Run) glob(files Files, pattern string) Files {
	wildcards := 0
	for _, sign := range []string{"*", "?", "[", "{"} {
		wildcards += strings.Count(pattern, sign)
	}
	if len(pattern) > maxGlobBytes {
		r.exceed("", "the length of a glob pattern", maxGlobBytes)
	} else if wildcards > maxGlobWildcards {
		r.exceed("", "the number of wildcards in a glob pattern", maxGlobWildcards)
	}
	r.step(len(pattern)*(1+wildcards) + wildcards*wildcards*wildcards)
	var matcher match.Matcher = match.NewSuper()
	if compiled, err := glob.Compile(pattern, '/'); err == nil {
		matcher = compiled.(match.Matcher)
	}
	matcher = r.counted(matcher)
	matched := Files{}
	for name, data := range files {
		if matcher.Match(name) {
			matched[name] = data
		}
	}
	return matched
}

// countedMatcher counts steps in the library's matchers, which backtrack.
type countedMatcher struct {
	match.Matcher
	run *Run
}

func (m countedMatcher) Match(s string) bool {
	m.run.tick(1 + len(s)/16)
	return m.Matcher.Match(s)
}

func (m countedMatcher) Index(s string) (int, []int) {
	m.run.tick(1 + len(s)/16)
	return m.Matcher.Index(s)
}

func (r *Run) counted(matcher match.Matcher) match.Matcher {
	var parts match.Matchers
	switch m := matcher.(type) {
	case nil:
		return nil
	case match.BTree:
		m.Value, m.Left, m.Right = r.counted(m.Value), r.counted(m.Left), r.counted(m.Right)
		matcher = m
	case match.AnyOf:
		parts = m.Matchers
	case match.EveryOf:
		parts = m.Matchers
	case match.Row:
		parts = m.Matchers
	}
	for i, part := range parts {
		parts[i] = r.counted(part)
	}
	return countedMatcher{matcher, r}
}
