// Package graph is the one scheduler: it holds values that must follow one
// another, and runs them in parallel as far as that allows.
package graph

import (
	"fmt"
	"slices"
	"strings"
)

// Node identifies a node of a Graph. Nodes are numbered in the order of adding.
type Node int

// Graph is a set of values and the order between them. The zero value is empty.
type Graph[T any] struct {
	nodes []node[T]
}

type node[T any] struct {
	value   T
	join    bool // it has no value
	resumes bool // it runs although a prerequisite was postponed
	after   []Node
}

func (g *Graph[T]) add(n node[T], after []Node) Node {
	n.after = slices.Clone(after)
	g.nodes = append(g.nodes, n)
	return Node(len(g.nodes) - 1)
}

// Add adds a value that runs once the given nodes have succeeded.
func (g *Graph[T]) Add(value T, after ...Node) Node { return g.add(node[T]{value: value}, after) }

// Resume is Add for a value that also runs if some of the given nodes were
// postponed, and so takes up their work. See [ErrPostponed].
func (g *Graph[T]) Resume(value T, after ...Node) Node {
	return g.add(node[T]{value: value, resumes: true}, after)
}

// Join adds a node that does nothing. Through it, m nodes follow n others with
// m+n edges.
func (g *Graph[T]) Join(after ...Node) Node { return g.add(node[T]{join: true}, after) }

// Follow makes n wait for more nodes. Unlike the other methods, it can make a cycle.
func (g *Graph[T]) Follow(n Node, after ...Node) {
	g.nodes[n].after = append(g.nodes[n].after, after...)
}

// CycleError reports values that wait for one another.
type CycleError[T any] struct {
	// Path begins and ends with the same value. Each must follow the next.
	Path []T
}

func (e *CycleError[T]) Error() string {
	names := make([]string, len(e.Path))
	for i, value := range e.Path {
		names[i] = fmt.Sprint(value)
	}
	return "dependency cycle: " + strings.Join(names, " needs ")
}

// Sorted returns the values so that each comes after its prerequisites, and
// otherwise in the order of adding. The error is a *CycleError[T].
func (g *Graph[T]) Sorted() ([]T, error) {
	var (
		sorted []T
		path   []Node
		visit  func(Node) error
	)
	entered, done := make([]bool, len(g.nodes)), make([]bool, len(g.nodes))
	visit = func(n Node) error {
		if done[n] {
			return nil
		}
		if entered[n] {
			values := g.values(path[slices.Index(path, n):])
			return &CycleError[T]{Path: append(values, values[:min(1, len(values))]...)}
		}
		entered[n], path = true, append(path, n)
		for _, before := range g.nodes[n].after {
			if err := visit(before); err != nil {
				return err
			}
		}
		done[n], path, sorted = true, path[:len(path)-1], append(sorted, g.values([]Node{n})...)
		return nil
	}
	for n := range g.nodes {
		if err := visit(Node(n)); err != nil {
			return nil, err
		}
	}
	return sorted, nil
}

func (g *Graph[T]) values(nodes []Node) []T {
	var values []T
	for _, n := range nodes {
		if !g.nodes[n].join {
			values = append(values, g.nodes[n].value)
		}
	}
	return values
}

// Waves groups the values by the number of values that must run one after
// another before each. The graph must have no cycle.
func (g *Graph[T]) Waves() [][]T {
	var waves [][]T
	ends := make(map[Node]int, len(g.nodes)) // the number of waves up to and including a node
	var end func(Node) int
	end = func(n Node) int {
		wave, known := ends[n]
		if known {
			return wave
		}
		for _, before := range g.nodes[n].after {
			wave = max(wave, end(before))
		}
		if !g.nodes[n].join {
			if wave == len(waves) {
				waves = append(waves, nil)
			}
			waves[wave] = append(waves[wave], g.nodes[n].value)
			wave++
		}
		ends[n] = wave
		return wave
	}
	for n := range g.nodes {
		end(Node(n))
	}
	return waves
}
