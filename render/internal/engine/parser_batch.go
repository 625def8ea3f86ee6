package engine

import "text/template/parse"

// batches are where the parser takes its nodes from.
type batches struct {
	lists       batch[parse.ListNode]
	texts       batch[parse.TextNode]
	actions     batch[parse.ActionNode]
	ifs         batch[parse.IfNode]
	pipes       batch[parse.PipeNode]
	cmds        batch[parse.CommandNode]
	fields      batch[parse.FieldNode]
	variables   batch[parse.VariableNode]
	identifiers batch[parse.IdentifierNode]
	quotes      batch[parse.StringNode]
	dots        batch[parse.DotNode]
	nodeLists   batch[parse.Node]
	cmdLists    batch[*parse.CommandNode]
	names       batch[string]
}

// batch hands out values from arrays that grow with use.
type batch[T any] struct {
	free []T
	size int
}

func (b *batch[T]) take(n int) []T {
	if len(b.free) < n {
		b.size = min(b.size+b.size/2+4, 128)
		b.free = make([]T, max(n, b.size))
	}
	taken := b.free[:n:n]
	b.free = b.free[n:]
	return taken
}

func (b *batch[T]) new(v T) *T {
	p := &b.take(1)[0]
	*p = v
	return p
}

// pop moves the top of a stack, from first on, into the batch.
func (b *batch[T]) pop(stack *[]T, first int) []T {
	taken := b.take(len(*stack) - first)
	copy(taken, (*stack)[first:])
	*stack = (*stack)[:first]
	return taken
}
