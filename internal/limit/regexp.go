package limit

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// A search takes at most a time proportional to the size of the expression
// times the length of the text, and cannot be interrupted.
const (
	maxPattern = 256 << 10 // both its bytes and its size
	maxSearch  = 1 << 30

	foldSteps = 10_000 // to fold the case of a range beyond ASCII, rune by rune
)

// Regexp is a regular expression of bounded size.
type Regexp struct {
	*regexp.Regexp
	// Size is about its number of instructions, with counted repetitions
	// written out, and more if each has to carry many groups along.
	Size int

	prog *syntax.Prog
}

// CompileRegexp calls spend with the steps that compiling is about to take. The
// error is an [*Error] or a syntax error.
func CompileRegexp(pattern string, spend func(steps int)) (*Regexp, error) {
	if len(pattern) > maxPattern {
		return nil, Exceeded("the length of a regular expression", maxPattern)
	}
	spend(len(pattern) + 100*strings.Count(strings.ToLower(pattern), `\p`) + foldSteps*wideRanges(pattern))
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	size := instructions(tree)
	if size += size * tree.MaxCap() / 16; size > maxPattern {
		return nil, Exceeded("the size of a regular expression, with its repetitions written out,", maxPattern)
	}
	spend(size)
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	prog, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	return &Regexp{re, size, prog}, nil
}

// wideRanges counts the ranges that may end beyond ASCII, if pattern has flags.
func wideRanges(pattern string) int {
	if !strings.Contains(pattern, "(?") {
		return 0
	}
	count := strings.Count(pattern, `-\x{`)
	for i := 1; i < len(pattern); i++ {
		if pattern[i-1] == '-' && pattern[i] >= utf8.RuneSelf {
			count++
		}
	}
	return count
}

func instructions(re *syntax.Regexp) int {
	count := 1
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpCharClass:
		return 1 + len(re.Rune)/64
	}
	for _, sub := range re.Sub {
		count += instructions(sub)
	}
	if re.Op == syntax.OpRepeat {
		count *= max(re.Min, re.Max, 1)
	}
	return count
}
