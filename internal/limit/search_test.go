package limit

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func trialOf(t *testing.T, re *Regexp, text string) (steps int, lengths []int) {
	t.Helper()
	err := re.Trial(text, func(n int) { steps += n }, func(length int) bool {
		lengths = append(lengths, length)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return steps, lengths
}

func TestTrialFindsWhatRegexpFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(parts []string, most int) string {
		var b strings.Builder
		for range random.IntN(most) {
			b.WriteString(parts[random.IntN(len(parts))])
		}
		return b.String()
	}
	syntax := strings.Fields(`a a b ab é . * + ? *? | | ( ) (a|ab) (a*) (|b) ^ $ \b \B (?m) (?i) (?s) (?U) [^a] \s {2} {0,2} \x{fffd} [^\s\S]`)
	for range 10_000 {
		pattern := draw(syntax, 8)
		re, err := CompileRegexp(pattern, func(int) {})
		if err != nil {
			continue
		}
		text := draw([]string{"a", "a", "b", "A", "é", " ", "\n", "\xff"}, 12)
		var want []int
		for _, match := range re.FindAllString(text, -1) {
			want = append(want, len(match))
		}
		if _, got := trialOf(t, re, text); !slices.Equal(got, want) {
			t.Fatalf("%q in %q: got matches of the lengths %v, want %v", pattern, text, got, want)
		}
	}
}

func TestTrialCountsTheWorkDone(t *testing.T) {
	lines := strings.Repeat("some key = \"value ${name}\" and more\n", 1000)
	for _, c := range []struct {
		pattern, text string
		least, most   int
	}{
		{`^[b-z]{1,253}$`, lines, 1, 10},
		{`absent[a-f0-9]{64}`, lines, 50, 100},
		{`\$\{([a-z]+)\}`, lines, 1000, 2500},
		{`\s+`, lines, 4000, 10_000},
		{`a*b|a`, strings.Repeat("a", 1000), 60_000, 200_000}, // each search reads to the end
	} {
		re, err := CompileRegexp(c.pattern, func(int) {})
		if err != nil {
			t.Fatal(err)
		}
		steps, _ := trialOf(t, re, c.text)
		if again, _ := trialOf(t, re, c.text); steps != again || steps < c.least || steps > c.most {
			t.Errorf("%s took %d steps and then %d, want the same between %d and %d", c.pattern, steps, again, c.least, c.most)
		}
	}
}
