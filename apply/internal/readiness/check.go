package readiness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// Check is apply.Check, which documents it.
type Check struct {
	Condition, Path, Operator, Value, ValuePath string
}

var (
	equalities = []string{"==", "!="}
	orderings  = []string{"<", "<=", ">", ">="}
	presences  = []string{"exists", "absent"}
)

func (c Check) operator() string { return cmp.Or(c.Operator, "==") }

func (c Check) validate() error {
	operator, operators := c.operator(), slices.Concat(equalities, orderings, presences)
	switch {
	case c.Condition == "" && c.Path == "":
		return errors.New("a check needs a condition or a path")
	case !slices.Contains(operators, operator):
		return fmt.Errorf("the operator %q is not one of %s", operator, strings.Join(operators, " "))
	case c.Condition != "":
		if !slices.Contains(equalities, operator) || c.ValuePath != "" {
			return fmt.Errorf("the condition %s can only be compared with a value, by == or !=", c.Condition)
		}
	case slices.Contains(presences, operator):
		if c.Value != "" || c.ValuePath != "" {
			return fmt.Errorf("the operator %q takes no value", operator)
		}
	case (c.Value == "") == (c.ValuePath == ""):
		return fmt.Errorf("the check of %s needs either a value or a valuePath", c.Path)
	case slices.Contains(orderings, operator) && c.Value != "":
		if _, err := strconv.ParseFloat(c.Value, 64); err != nil {
			return fmt.Errorf("the operator %q needs a number, not %q", operator, c.Value)
		}
	}
	return cmp.Or(validatePath(c.Path), validatePath(c.ValuePath))
}

// template accepts what kubectl wait does: braces and the first dot are optional.
func template(path string) string {
	if strings.HasPrefix(path, "{") {
		return path
	}
	return "{." + strings.TrimPrefix(strings.TrimPrefix(path, "$"), ".") + "}"
}

func validatePath(path string) error {
	if path == "" {
		return nil
	}
	parsed, err := jsonpath.Parse("", template(path))
	if err == nil && len(parsed.Root.Nodes) != 1 {
		err = errors.New("it must be one expression")
	}
	if err == nil {
		err = validateNode(parsed.Root)
	}
	if err != nil {
		return fmt.Errorf("%q is not a JSONPath: %w", path, err)
	}
	return nil
}

// validateNode finds what the parser accepts, but could never match.
func validateNode(node jsonpath.Node) error {
	switch node := node.(type) {
	case *jsonpath.ListNode:
		if len(node.Nodes) == 0 {
			return errors.New("an expression is empty")
		}
		for _, inner := range node.Nodes {
			if err := validateNode(inner); err != nil {
				return err
			}
		}
	case *jsonpath.FieldNode:
		if node.Value == "" || strings.ContainsAny(node.Value, `="'()`) {
			return fmt.Errorf("%q is not a field name", node.Value)
		}
	case *jsonpath.IdentifierNode:
		return fmt.Errorf("unexpected %q", node.Name)
	case *jsonpath.FilterNode:
		if node.Operator == "exists" {
			return validateNode(node.Left)
		}
		if !slices.Contains(equalities, node.Operator) && !slices.Contains(orderings, node.Operator) {
			return fmt.Errorf("a filter has the unknown operator %q", node.Operator)
		}
		return cmp.Or(validateNode(node.Left), validateNode(node.Right))
	}
	return nil
}

// find returns the values at a path. A JSONPath keeps state as it runs, so each
// use parses its own.
func find(live *unstructured.Unstructured, path string) (values []any) {
	query := jsonpath.New("").AllowMissingKeys(true)
	if query.Parse(template(path)) != nil {
		return nil
	}
	results, _ := query.FindResults(live.Object) // a field of another shape is not there
	for _, value := range slices.Concat(results...) {
		if value.IsValid() && value.Interface() != nil {
			values = append(values, value.Interface())
		}
	}
	return values
}

// outcome is how one value fared in a check.
type outcome struct {
	passes bool
	text   string
}

// evaluate returns an outcome for each value that the check finds, and at least one.
func (c Check) evaluate(live *unstructured.Unstructured) (outcomes []outcome) {
	if c.Condition != "" {
		return c.evaluateCondition(live)
	}
	operator, want := c.operator(), c.Value
	values := find(live, c.Path)
	if len(values) == 0 {
		return []outcome{{operator == "absent", c.Path + " is not set"}}
	}
	if slices.Contains(presences, operator) {
		return []outcome{{operator == "exists", c.Path + " is set"}}
	}
	if c.ValuePath != "" {
		others := find(live, c.ValuePath)
		if len(others) != 1 {
			return []outcome{{false, fmt.Sprintf("%s has %d values", c.ValuePath, len(others))}}
		}
		want = fmt.Sprint(others[0])
	}
	for _, value := range values {
		have := fmt.Sprint(value)
		passes := compare(have, operator, want)
		if KindOf(live) == kinds.Secret {
			have = "(hidden)"
		}
		outcomes = append(outcomes, outcome{passes, c.Path + " is " + have})
	}
	return outcomes
}

func (c Check) evaluateCondition(live *unstructured.Unstructured) (outcomes []outcome) {
	lists := find(live, cmp.Or(c.Path, ".status.conditions"))
	if len(lists) == 0 {
		lists = []any{nil}
	}
	for _, list := range lists {
		condition := conditionIn(list, c.Condition)
		if condition.isStale(live) {
			outcomes = append(outcomes, outcome{false, notObserved.Message})
			continue
		}
		status := cmp.Or(condition.Status, "Unknown")
		text := c.Condition + " is " + status
		if condition.Text() != "" {
			text += ": " + condition.Text()
		}
		outcomes = append(outcomes, outcome{strings.EqualFold(status, cmp.Or(c.Value, "True")) == (c.operator() == "=="), text})
	}
	return outcomes
}

// compare tests equality on text, since "1.10" and "1.1" may be versions, and
// order on numbers.
func compare(have, operator, want string) bool {
	if slices.Contains(equalities, operator) {
		return (have == want) == (operator == "==")
	}
	a, errA := strconv.ParseFloat(have, 64)
	b, errB := strconv.ParseFloat(want, 64)
	switch {
	case errA != nil || errB != nil:
		return false
	case a == b:
		return strings.HasSuffix(operator, "=")
	}
	return (a < b) == strings.HasPrefix(operator, "<")
}
