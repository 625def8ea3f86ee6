package apply

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply/internal/readiness"
)

// State is how far an object is from being usable.
type State string

// The states of an object.
const (
	Ready   State = readiness.Ready   // usable; for a Job or a hook, finished with success
	Pending State = readiness.Pending // not ready, but may still become so
	Failed  State = readiness.Failed  // will not become ready without a change
	Missing State = readiness.Missing // not in the cluster
)

// Rule is a custom readiness check for one kind. It returns an object's state and
// a short reason. It must not change the object. Failed ends a wait at once. An
// empty State leaves the object to the built-in rules.
type Rule func(live *unstructured.Unstructured) (state State, message string)

// RuleSet names the built-in rules for objects that the caller's rules do not cover.
type RuleSet string

// The sets of built-in rules.
const (
	// StandardRules check every object. They are the default.
	StandardRules RuleSet = "standard"
	// LegacyRules wait for the same kinds as Helm 3's --wait and Helm 4's
	// --wait=legacy: workloads, claims, Services and CRDs. Other kinds are ready at
	// once.
	LegacyRules RuleSet = "legacy"
)

// ReadinessPolicy says when objects are ready and when they have failed. It is plain
// data that can be stored as JSON or YAML, and its zero value is the default.
type ReadinessPolicy struct {
	RuleSet RuleSet `json:"ruleSet,omitempty"`
	// Rules replace the built-in rules for the objects that they match.
	Rules []ReadinessRule `json:"rules,omitempty"`
	// FailFast ends a wait when a pod of the latest revision is in a crash loop
	// or cannot pull its image, though either might still recover.
	FailFast bool `json:"failFast,omitempty"`
}

// ReadinessRule says when the objects of a kind are ready or have failed. An object is
// pending while its status.observedGeneration is out of date.
type ReadinessRule struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	// Name limits the rule to one object, and gives it precedence over a rule for the kind.
	Name string `json:"name,omitempty"`
	// Skip leaves the objects out of the wait.
	Skip bool `json:"skip,omitempty"`
	// Ready holds checks that must all pass, for every value that they find.
	// With none, the built-in rules say when an object is ready.
	Ready []Check `json:"ready,omitempty"`
	// Failed holds checks for failure. If any passes, for any value, the wait ends.
	Failed []Check `json:"failed,omitempty"`
}

// Check tests a condition or a field of an object.
type Check struct {
	// Condition is the type of a condition, whose status is compared with Value, or with
	// "True" if that is empty. A missing condition counts as "Unknown". A condition from
	// an older generation passes no check.
	Condition string `json:"condition,omitempty"`
	// Path is a JSONPath as kubectl takes it, such as .status.phase. Together with a
	// Condition, it selects the lists to look in, in place of .status.conditions.
	Path string `json:"path,omitempty"`
	// Operator is == (the default) or != for text; <, <=, > or >= for numbers;
	// or exists or absent. A field that is not there passes only absent.
	Operator string `json:"operator,omitempty"`
	Value    string `json:"value,omitempty"`
	// ValuePath compares with another field, in place of Value.
	ValuePath string `json:"valuePath,omitempty"`
}

// PolicyError reports a ReadinessPolicy that cannot be used.
type PolicyError struct {
	// Rule is the index of the rule at fault, or -1 if the fault is elsewhere.
	Rule   int
	Reason string
}

func (e *PolicyError) Error() string {
	if e.Rule < 0 {
		return "the readiness policy is invalid: " + e.Reason
	}
	return fmt.Sprintf("readiness rule %d is invalid: %s", e.Rule+1, e.Reason)
}

// Validate gives a *PolicyError for a bad path, an unknown operator or any other
// fault. Every wait calls it; call it yourself before you write anything.
func (p ReadinessPolicy) Validate() error {
	if p.RuleSet != "" && p.RuleSet != StandardRules && p.RuleSet != LegacyRules {
		return &PolicyError{Rule: -1, Reason: fmt.Sprintf("the rule set %q is neither %s nor %s", p.RuleSet, StandardRules, LegacyRules)}
	}
	seen := map[Ref]int{}
	for i, rule := range p.internalRules() {
		if err := rule.Validate(); err != nil {
			return &PolicyError{Rule: i, Reason: err.Error()}
		}
		objects := Ref{Group: rule.Group, Kind: rule.Kind, Name: rule.Name}
		if earlier, ok := seen[objects]; ok {
			return &PolicyError{Rule: i, Reason: fmt.Sprintf("rule %d is for the same objects", earlier+1)}
		}
		seen[objects] = i
	}
	return nil
}

func (p ReadinessPolicy) internalRules() (rules []readiness.Rule) {
	convert := func(checks []Check) (converted []readiness.Check) {
		for _, check := range checks {
			converted = append(converted, readiness.Check(check))
		}
		return converted
	}
	for _, r := range p.Rules {
		rules = append(rules, readiness.Rule{Group: r.Group, Kind: r.Kind, Name: r.Name, Skip: r.Skip, Ready: convert(r.Ready), Failed: convert(r.Failed)})
	}
	return rules
}

// newJudge puts a call's rules before the client's.
func (c *Client) newJudge(opts WaitOptions) (*readiness.Judge, error) {
	if err := opts.Policy.Validate(); err != nil {
		return nil, err
	}
	judge := &readiness.Judge{
		Rules: opts.Policy.internalRules(), ClientRules: c.policy.internalRules(), Funcs: map[schema.GroupKind]readiness.Func{},
		Legacy: cmp.Or(opts.Policy.RuleSet, c.policy.RuleSet) == LegacyRules, Jobs: opts.Jobs,
	}
	for kind, rule := range opts.Readiness {
		if rule != nil {
			judge.Funcs[kind] = func(live *unstructured.Unstructured) (string, string) {
				state, message := rule(live)
				return string(state), message
			}
		}
	}
	return judge, nil
}
