package engine

import (
	"crypto/sha256"
	"fmt"
	"sync"
)

// Draws holds the results of volatile functions other than lookup, for runs
// that are to get the same ones. Unlike a [Tape], it serves runs that take
// different branches. The zero value is empty, and it is safe for concurrent use.
type Draws struct {
	results sync.Map // by draw
}

// draw identifies one call within a run.
type draw struct {
	call [sha256.Size]byte // the function, its arguments and the stack of call sites
	turn int               // how many such calls came before
}

// sharedDraws is a run's place in a [Draws].
type sharedDraws struct {
	all   *Draws
	turns map[[sha256.Size]byte]int
}

// ShareDraws makes the run repeat the results that d has, and add its others to d.
func (r *Run) ShareDraws(d *Draws) {
	r.draws = &sharedDraws{d, map[[sha256.Size]byte]int{}}
}

// draw calls a volatile function, unless another run has made the same call.
func (r *Run) draw(fn *function, args []any) any {
	if r.draws == nil || fn.name == "lookup" {
		return fn.call(r, args)
	}
	key := draw{call: r.identifyCall(fn, args)}
	key.turn = r.draws.turns[key.call]
	r.draws.turns[key.call]++
	result, found := r.draws.all.results.Load(key)
	if !found {
		result, _ = r.draws.all.results.LoadOrStore(key, fn.call(r, args))
	}
	return r.snapshot(result)
}

func (r *Run) identifyCall(fn *function, args []any) [sha256.Size]byte {
	r.tick(len(r.calls))
	sum := sha256.New()
	for _, site := range r.calls {
		fmt.Fprintf(sum, "%q %d ", site.tmpl.name, site.node.Position())
	}
	fmt.Fprintf(sum, "%q %d %s", r.tmpl.name, r.node.Position(), fn.name)
	for _, arg := range args {
		// No standard function reads a map, and one may hold the whole chart.
		if _, isMap := asMap(arg); !isMap {
			fmt.Fprintf(sum, " %T %q", arg, fmt.Sprint(arg))
		}
	}
	return [sha256.Size]byte(sum.Sum(nil))
}
