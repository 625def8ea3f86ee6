package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/action"
)

// part is a piece of Markdown, which may have a short form.
type part struct {
	full, short string
	// rank says how much it matters. That of an entry follows from its risk.
	rank int
	// objects counts those that it is about, and vital the deletions and refusals
	// that it names.
	objects, vital int
}

const (
	rankList    = ranksPerRisk * int(action.RiskRestart)
	rankSummary = ranksPerRisk*int(action.RiskData+1) + iota
	rankProblem
	rankTitle
)

func (p part) shortest() string {
	if p.short == "" || len(p.full) <= len(p.short) {
		return p.full
	}
	return p.short
}

// fit joins the parts in at most room bytes. The titles come first, then the names
// of deletions and refusals, and then all else by rank.
func fit(parts []part, room int) string {
	const (
		rest      = "… and %d more, left out for size.\n"
		restVital = "… and %d more, left out for size. **%d of them are deletions or refusals.**\n"
	)
	size := 0
	order := make([]int, len(parts))
	for i, p := range parts {
		order[i], size = i, size+len(p.full)
	}
	if size > room {
		room -= len(restVital) + 10
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(parts[b].rank, parts[a].rank) })
	chosen := make([]string, len(parts))
	choose := func(i int, text string) bool {
		extra := len(text) - len(chosen[i])
		if extra > room {
			return false
		}
		chosen[i], room = text, room-extra
		return true
	}
	for _, i := range order {
		if p := parts[i]; p.vital > 0 || p.rank == rankTitle {
			choose(i, p.shortest())
		}
	}
	// A diff that is left out takes all less risky ones with it, unless it is so
	// large that it would hardly fit alone.
	huge, exhausted := room/2, false
	for len(order) > 0 {
		n := 1
		for n < len(order) && parts[order[n]].rank == parts[order[0]].rank {
			n++
		}
		for _, i := range order[:n] {
			choose(i, parts[i].shortest())
		}
		if !exhausted {
			for _, i := range order[:n] {
				if !choose(i, parts[i].full) && len(parts[i].full) < huge {
					exhausted = true
				}
			}
		}
		order = order[n:]
	}
	left, vital := 0, 0
	for i, p := range parts {
		if chosen[i] == "" {
			left, vital = left+max(p.objects, 1), vital+p.vital
		}
	}
	switch text := strings.Join(chosen, ""); {
	case vital > 0:
		return text + fmt.Sprintf(restVital, left, vital)
	case left > 0:
		return text + fmt.Sprintf(rest, left)
	default:
		return text
	}
}
