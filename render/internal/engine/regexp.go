package engine

import (
	"regexp"
	"strings"
)

// addRegexps replaces Sprig's regular expression functions with ones that
// compile each pattern once, and keep to the limits. Except for regexMatch,
// the plain forms fail on a bad pattern just as their "must" twins do.
func addRegexps(m map[string]any) {
	for name, impl := range map[string]any{
		"regexMatch": func(r *Run, pattern, s string) bool { return r.regexp(pattern).MatchString(s) },
		"regexFind":  func(r *Run, pattern, s string) string { return r.regexp(pattern).FindString(s) },
		"regexFindAll": func(r *Run, pattern, s string, n int) []string {
			return r.regexp(pattern).FindAllString(s, r.atMostItems(n, s))
		},
		"regexSplit": func(r *Run, pattern, s string, n int) []string {
			return r.regexp(pattern).Split(s, r.atMostItems(n, s))
		},
		"regexReplaceAll": func(r *Run, pattern, s, with string) string {
			return r.replacer(pattern, s, with, strings.Count(with, "$")).ReplaceAllString(s, with)
		},
		"regexReplaceAllLiteral": func(r *Run, pattern, s, with string) string {
			return r.replacer(pattern, s, with, 0).ReplaceAllLiteralString(s, with)
		},
	} {
		m[name], m[mustName(name)] = impl, impl
	}
	m["regexMatch"] = func(r *Run, pattern, s string) bool {
		re, err := r.compile(pattern)
		return err == nil && re.MatchString(s)
	}
}

func (r *Run) compile(pattern string) (*regexp.Regexp, error) {
	return r.engine.patterns.get(pattern, 32*len(pattern), func() (*regexp.Regexp, error) {
		if len(pattern) > maxPattern {
			r.exceed("", "the length of a regular expression", maxPattern)
		}
		return regexp.Compile(pattern)
	})
}

func (r *Run) regexp(pattern string) *regexp.Regexp {
	re, err := r.compile(pattern)
	r.check(err)
	return re
}

// atMostItems stops a search one past the limit, which then refuses the result.
func (r *Run) atMostItems(n int, s string) int {
	if len(s) > r.limits.Items && (n < 0 || n > r.limits.Items) {
		return r.limits.Items + 1
	}
	return n
}

// replacer compiles pattern, and checks the size that replacing can reach.
// Each of the references in the replacement can repeat all of s once.
func (r *Run) replacer(pattern, s, with string, references int) *regexp.Regexp {
	re := r.regexp(pattern)
	if float64(len(s)+1)*float64(len(with)+1) > float64(r.limits.Size) {
		total := float64(len(s))
		re.ReplaceAllStringFunc(s, func(match string) string {
			total += float64(len(with)) + float64(references-1)*float64(len(match))
			r.needBytes(total)
			r.step(1)
			return ""
		})
	}
	return re
}
