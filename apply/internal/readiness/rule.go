package readiness

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// Rule is apply.ReadinessRule, which documents it.
type Rule struct {
	Group, Kind, Name string
	Skip              bool
	Ready, Failed     []Check
}

// ruleFor prefers a rule that names the object to one for its whole kind.
func ruleFor(rules []Rule, u *unstructured.Unstructured) *Rule {
	kind := KindOf(u)
	for _, name := range []string{u.GetName(), ""} {
		if i := slices.IndexFunc(rules, func(r Rule) bool { return r.Kind == kind.Kind && r.Group == kind.Group && r.Name == name }); i >= 0 {
			return &rules[i]
		}
	}
	return nil
}

// Validate returns the first fault of the rule.
func (r *Rule) Validate() error {
	switch hasChecks := len(r.Ready)+len(r.Failed) > 0; {
	case r.Kind == "":
		return errors.New("it has no kind")
	case strings.ContainsAny(r.Kind, "./ ") || strings.Contains(r.Group, "/"):
		return errors.New("put the kind and the group in separate fields, without a version")
	case r.Skip && hasChecks:
		return errors.New("it cannot have both skip and checks")
	case !r.Skip && !hasChecks:
		return errors.New("it has no checks")
	}
	for _, check := range slices.Concat(r.Ready, r.Failed) {
		if err := check.validate(); err != nil {
			return err
		}
	}
	return nil
}

// judge returns false if the rule leaves the object to the built-in rules.
func (r *Rule) judge(live *unstructured.Unstructured) (Result, bool) {
	if r.Skip {
		return Result{State: Ready, Stable: true}, true
	}
	// Argo Rollouts writes the generation as a string.
	observed, err := strconv.ParseInt(fmt.Sprint(nested.Value(live.Object, "status", "observedGeneration")), 10, 64)
	if err == nil && observed < live.GetGeneration() {
		return notObserved, len(r.Ready) > 0
	}
	for _, check := range r.Failed {
		for _, found := range check.evaluate(live) {
			if found.passes {
				return Result{State: Failed, Message: found.text}, true
			}
		}
	}
	if len(r.Ready) == 0 {
		return Result{}, false
	}
	if live.GetDeletionTimestamp() != nil && !RunsOnce(KindOf(live)) {
		return pending(DeletionMessage(live)), true
	}
	for _, check := range r.Ready {
		for _, found := range check.evaluate(live) {
			if !found.passes {
				return pending(found.text), true
			}
		}
	}
	return Result{State: Ready}, true
}
