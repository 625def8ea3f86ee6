package engine

import (
	"regexp"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// addRegexps replaces Sprig's regular expression functions with ones that
// compile each pattern once, and keep to the limits. Except for regexMatch,
// the plain forms fail on a bad pattern just as their "must" twins do.
func addRegexps(m map[string]any) {
	for name, impl := range map[string]any{
		"regexMatch": func(r *Run, pattern, s string) bool {
			return searchOnce(r, r.regexp(pattern), s, (*regexp.Regexp).MatchString)
		},
		"regexFind": func(r *Run, pattern, s string) string {
			return searchOnce(r, r.regexp(pattern), s, (*regexp.Regexp).FindString)
		},
		"regexFindAll": func(r *Run, pattern, s string, n int) []string {
			return r.splitter(pattern, s, n).FindAllString(s, n)
		},
		"regexSplit": func(r *Run, pattern, s string, n int) []string {
			return r.splitter(pattern, s, n).Split(s, n)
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
		return err == nil && searchOnce(r, re, s, (*regexp.Regexp).MatchString)
	}
}

func (r *Run) compile(pattern string) (*limit.Regexp, error) {
	re, err := r.engine.patterns.get(pattern, func() (*limit.Regexp, int, error) {
		re, err := limit.CompileRegexp(pattern, r.step)
		if err != nil {
			return nil, 0, err
		}
		return re, 96*re.Size + len(pattern), nil
	})
	r.checkLimit(err)
	return re, err
}

func (r *Run) regexp(pattern string) *limit.Regexp {
	re, err := r.compile(pattern)
	r.check(err)
	return re
}

func searchOnce[T any](r *Run, re *limit.Regexp, s string, find func(*regexp.Regexp, string) T) T {
	r.check(re.Trial(s, r.step, limit.First))
	return find(re.Regexp, s)
}

// splitter compiles pattern, and checks the first n matches, or all if n is negative.
func (r *Run) splitter(pattern, s string, n int) *regexp.Regexp {
	re, count := r.regexp(pattern), 0
	r.check(re.Trial(s, r.step, func(int) bool {
		count++
		r.needItems(float64(count))
		return n < 0 || count < n
	}))
	return re.Regexp
}

// replacer compiles pattern, and checks the size that replacing can reach.
// Each of the references in the replacement can repeat the whole match.
func (r *Run) replacer(pattern, s, with string, references int) *regexp.Regexp {
	re, total := r.regexp(pattern), float64(len(s))
	r.check(re.Trial(s, r.step, func(length int) bool {
		total += float64(len(with)) + float64(references-1)*float64(length)
		r.needBytes(total)
		r.step(references * re.NumSubexp() / 64)
		return true
	}))
	return re.Regexp
}
