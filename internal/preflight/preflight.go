// Package preflight decides what a refusal means for a set of changes: whether
// it is final, or other changes of the set may still alter the answer. It goes
// by who refused. The wording of a message can defer a refusal, but never makes
// one final.
package preflight

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/order"
)

// The reasons for a refusal. Package apply documents them.
const (
	Invalid            = "Invalid"
	UnknownField       = "UnknownField"
	Immutable          = "Immutable"
	UnknownKind        = "UnknownKind"
	NamespaceMissing   = "NamespaceMissing"
	NotFound           = "NotFound"
	Terminating        = "Terminating"
	Forbidden          = "Forbidden"
	Escalation         = "Escalation"
	Quota              = "Quota"
	Policy             = "Policy"
	Webhook            = "Webhook"
	WebhookUnreachable = "WebhookUnreachable"
	Allocated          = "Allocated"
	Exists             = "Exists"
	// Unavailable stands for an API that is registered but does not answer.
	Unavailable = "Unavailable"
	// Owned stands for a conflict, or an object that is someone else's.
	Owned = "Owned"
)

// Change is a write or deletion, and the server's answer to it.
type Change struct {
	order.Change
	// Reason is empty unless the change was refused.
	Reason, Message string
}

// Plain returns the changes without the server's answers.
func Plain(changes []Change) []order.Change {
	plain := make([]order.Change, len(changes))
	for i, c := range changes {
		plain[i] = c.Change
	}
	return plain
}

// Hooks stands in [Decision.Deferred] for the hooks that run before all changes.
const Hooks = -1

// Decision says how to go on with a set of changes. Its numbers are indexes.
type Decision struct {
	// Final are the refused writes that nothing in the set can help.
	Final []int
	// Deferred maps each other refused write to a change that may help it.
	Deferred map[int]int
	// Next are the changes to make before the deferred are tried again. If
	// nothing is refused, they are all the writes.
	Next []int
}

// Decide judges changes: the writes in Helm's order, then the deletions.
// hooksFirst says that hooks will run before any of them.
func Decide(changes []Change, hooksFirst bool) Decision {
	d := Decision{Deferred: map[int]int{}}
	var refused []int
	for i, c := range changes {
		if c.Reason == "" || c.Deletes() {
			continue
		}
		refused = append(refused, i)
		if input := Input(changes, i); input >= 0 {
			d.Deferred[i] = input
		} else if hooksFirst && hooksMayHelp(c) {
			d.Deferred[i] = Hooks
		} else {
			d.Final = append(d.Final, i)
		}
	}
	if len(d.Final) > 0 {
		return d
	}
	if d.Next = next(changes, refused); len(d.Next) == 0 && !hooksFirst && len(refused) > 0 {
		return Decision{Final: refused} // they only wait for one another
	}
	return d
}

// Input returns a change that may alter the refusal of changes[i], or -1.
func Input(changes []Change, i int) int {
	alters := inputsOf(changes[i])
	for j, other := range changes {
		if j != i && alters(other, j < i) {
			return j
		}
	}
	return -1
}

// next picks as few changes as can help the refused ones: first the writes that
// restart nothing, then all that Helm would have written by then.
func next(changes []Change, refused []int) []int {
	held := make([]bool, len(changes))
	for _, i := range refused {
		held[i] = true
	}
	accepted := func(keep func(i int) bool) (picked []int) {
		for i, c := range changes {
			if !held[i] && !c.Deletes() && keep(i) {
				picked = append(picked, i)
			}
		}
		return picked
	}
	if len(refused) == 0 {
		return accepted(func(int) bool { return true })
	}
	own := slices.Clone(held)
	order.Blocked(Plain(changes), held)
	if early := accepted(func(i int) bool { return changes[i].Level() == order.Prerequisites }); len(early) > 0 {
		return early
	}
	for _, i := range refused {
		alters := inputsOf(changes[i])
		var deletions, inputs []int
		for j, other := range changes {
			switch {
			case own[j] || !alters(other, j < i):
			case other.Deletes():
				deletions = append(deletions, j)
			default:
				inputs, held[j] = append(inputs, j), false
			}
		}
		if len(inputs) > 0 {
			last := inputs[len(inputs)-1]
			return accepted(func(j int) bool { return j <= last })
		}
		if len(deletions) > 0 { // last, since a deletion is the hardest to take back
			return deletions
		}
	}
	return nil
}
