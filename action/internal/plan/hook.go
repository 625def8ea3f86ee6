package plan

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// Helm's policies for deleting a hook and for showing its log.
const (
	BeforeCreation = "before-hook-creation"
	AfterSuccess   = "hook-succeeded"
	AfterFailure   = "hook-failed"
)

// Helm's phases of a hook's run.
const (
	PhaseRunning   = "Running"
	PhaseSucceeded = "Succeeded"
	PhaseFailed    = "Failed"
	PhaseUnknown   = "Unknown"
)

// DeletedOn reports whether the hook asks to be deleted under a policy. As under
// Helm, a CRD never is.
func (h *Hook) DeletedOn(policy string) bool {
	return h.Ref.GroupKind() != kinds.CRD && (slices.Contains(h.Policies, policy) || policy == BeforeCreation && len(h.Policies) == 0)
}

// Runs reports whether the hook is a process, and not just an object.
func (h *Hook) Runs() bool { return h.Ref.GroupKind() == kinds.Job || h.Ref.GroupKind() == kinds.Pod }
