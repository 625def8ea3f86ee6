package align

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func itself(item string) string { return item }

func TestPairs(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"old a b c", "a b c new", "old> a b c >new"},
		{"a b c", "a x c", "a b>x c"},
		{"-f 1 -f 2 -f 3 end", "-f 2 -f 3 -f 4 END", "-f 1> -f> 2 -f 3 end>-f >4 >END"},
		{"a b", "", "a> b>"},
		{"x=1 y=1 z=1", "y=2 z=2", "x=1> y=1>y=2 z=1>z=2"},
	} {
		before, after := strings.Fields(c.before), strings.Fields(c.after)
		var got []string
		for _, p := range Pairs(before, after, itself, func(item string) string { return item[:strings.Index(item, "=")+1] }) {
			var b, a string
			if p.Before >= 0 {
				b = before[p.Before]
			}
			if p.After >= 0 {
				a = after[p.After]
			}
			if b != a {
				b += ">" + a
			}
			got = append(got, b)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q to %q: got %q", c.before, c.after, got)
		}
	}
}

func TestEachItemComesOnceAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	list := func() (items []string) {
		for range random.IntN(12) {
			items = append(items, string(rune('a'+random.IntN(6))))
		}
		return items
	}
	for range 2000 {
		before, after := list(), list()
		var next Pair
		for _, p := range Pairs(before, after, itself) {
			if p.Before == next.Before {
				next.Before++
			} else if p.Before != -1 {
				t.Fatalf("%v to %v: %v is out of order", before, after, p)
			}
			if p.After == next.After {
				next.After++
			} else if p.After != -1 {
				t.Fatalf("%v to %v: %v is out of order", before, after, p)
			}
		}
		if next != (Pair{len(before), len(after)}) {
			t.Fatalf("%v to %v: ends at %v", before, after, next)
		}
	}
}
