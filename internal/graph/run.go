package graph

import (
	"context"
	"errors"
)

// ErrPostponed is returned by a node that has not done its work, but has not
// failed either. What follows it is postponed too, up to a node that was added
// with [Graph.Resume].
var ErrPostponed = errors.New("postponed")

// outcome is how one call ended.
type outcome struct {
	node     Node
	err      error
	panicked any
}

// Run calls fn for each value once its prerequisites have succeeded, at most
// limit at a time, and returns when all calls have ended.
//
// A failure skips what follows that node, and the rest goes on; the errors are
// joined in the order of adding. Once ctx has ended no call starts, and its
// cause is the result unless a call failed. A panic in fn is raised again in
// the caller's goroutine. A graph with a cycle is not run at all.
func (g *Graph[T]) Run(ctx context.Context, limit int, fn func(T) error) error {
	if _, err := g.Sorted(); err != nil {
		return err
	}
	q := g.newQueue()
	errs := make([]error, len(g.nodes))
	ended := make(chan outcome)
	var panicked any
	for running := 0; ; running-- {
		for ; running < max(limit, 1) && len(q.ready) > 0 && ctx.Err() == nil && panicked == nil; running++ {
			go g.call(q.ready[0], fn, ended)
			q.ready = q.ready[1:]
		}
		if running == 0 {
			break
		}
		switch o := <-ended; {
		case o.panicked != nil:
			panicked = o.panicked
		case o.err == nil || errors.Is(o.err, ErrPostponed):
			q.finish(o.node, o.err != nil)
		default:
			errs[o.node] = o.err
		}
	}
	if panicked != nil {
		panic(panicked)
	}
	if err := errors.Join(errs...); err != nil || len(q.ready) == 0 {
		return err
	}
	return context.Cause(ctx)
}

var errExited = errors.New("the goroutine exited")

func (g *Graph[T]) call(n Node, fn func(T) error, ended chan<- outcome) {
	o := outcome{node: n, err: errExited}
	defer func() {
		o.panicked = recover()
		ended <- o
	}()
	o.err = fn(g.nodes[n].value)
}

// queue tracks which nodes may start.
type queue[T any] struct {
	nodes     []node[T]
	followers [][]Node
	waiting   []int // prerequisites that have not finished
	postponed []bool
	ready     []Node
}

func (g *Graph[T]) newQueue() *queue[T] {
	count := len(g.nodes)
	q := &queue[T]{nodes: g.nodes, followers: make([][]Node, count), waiting: make([]int, count), postponed: make([]bool, count)}
	for n, node := range g.nodes {
		q.waiting[n] = len(node.after)
		for _, before := range node.after {
			q.followers[before] = append(q.followers[before], Node(n))
		}
	}
	for n, node := range g.nodes {
		if len(node.after) == 0 {
			q.release(Node(n))
		}
	}
	return q
}

// release takes a node whose prerequisites have all finished.
func (q *queue[T]) release(n Node) {
	if skipped := q.postponed[n] && !q.nodes[n].resumes; skipped || q.nodes[n].join {
		q.finish(n, skipped)
	} else {
		q.ready = append(q.ready, n)
	}
}

func (q *queue[T]) finish(n Node, postponed bool) {
	for _, follower := range q.followers[n] {
		q.postponed[follower] = q.postponed[follower] || postponed
		if q.waiting[follower]--; q.waiting[follower] == 0 {
			q.release(follower)
		}
	}
}
