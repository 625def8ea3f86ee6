package chart

import (
	"math"
	"regexp"
	"unicode/utf8"
)

// Compiling a schema with the full validator takes longer than loading its
// chart. Nearly all schemas use a few plain keywords, and nearly all values
// meet them, so a precheck tries to prove just that. It never refuses anything:
// where it proves nothing, the full validator decides and words the error.

// Bounds on a precheck, which end it in a schema that refers to itself.
const (
	precheckSteps = 1 << 20
	precheckDepth = 200
)

// jsonTypes is a set, in the order of the names in ruleCompiler.constraint.
type jsonTypes uint8

const (
	nullType jsonTypes = 1 << iota
	booleanType
	stringType
	arrayType
	objectType
	numberType
	integerType
)

// rule is a schema that uses only the keywords below.
type rule struct {
	never, unique, hasFormat bool

	types    jsonTypes      // none means any
	choices  []map[any]bool // enum and const
	bounds   []bound
	pattern  *regexp.Regexp
	required []string

	properties             map[string]*rule
	patterned              []patternRule
	additional, items, not *rule
	when, then, otherwise  *rule // if, then and else
	allOf, anyOf, oneOf    []*rule

	ref    string
	target *rule
}

type patternRule struct {
	keys *regexp.Regexp
	rule *rule
}

// bound limits a number, or the length of a string, list or map.
type bound struct {
	of               jsonTypes
	limit            float64
	isMax, exclusive bool
}

// proves reports whether value certainly meets the schema. A nil rule proves nothing.
func (r *rule) proves(value any) bool {
	var p precheck
	return r != nil && p.meets(r, value) && !p.unsure
}

type precheck struct {
	steps, depth int
	unsure       bool
}

// meets is exact, so that it can be negated, unless it sets p.unsure.
func (p *precheck) meets(r *rule, value any) bool {
	if r == nil {
		return true
	}
	if p.steps++; p.unsure || p.steps > precheckSteps || p.depth > precheckDepth {
		p.unsure = true
		return false
	}
	p.depth++
	ok := !r.never && r.allowsItself(value) && p.meetsInside(r, value) && p.meets(r.target, value) &&
		(r.not == nil || !p.meets(r.not, value)) && p.count(r.allOf, value) == len(r.allOf) &&
		(r.anyOf == nil || p.count(r.anyOf, value) > 0) && (r.oneOf == nil || p.count(r.oneOf, value) == 1)
	switch {
	case !ok || r.when == nil:
	case p.meets(r.when, value):
		ok = p.meets(r.then, value)
	default:
		ok = p.meets(r.otherwise, value)
	}
	p.depth--
	return ok
}

func (p *precheck) count(rules []*rule, value any) (met int) {
	for _, r := range rules {
		if p.meets(r, value) {
			met++
		}
	}
	return met
}

// measure returns a value's types, and what a bound on it limits.
func measure(value any) (jsonTypes, float64) {
	switch t := value.(type) {
	case bool:
		return booleanType, 0
	case string:
		return stringType, float64(utf8.RuneCountInString(t))
	case []any:
		return arrayType, float64(len(t))
	case map[string]any:
		return objectType, float64(len(t))
	case int64:
		return numberType | integerType, float64(t)
	case float64:
		if t == math.Trunc(t) {
			return numberType | integerType, t
		}
		return numberType, t
	}
	return nullType, 0
}

func (r *rule) allowsItself(value any) bool {
	types, size := measure(value)
	if r.types != 0 && r.types&types == 0 {
		return false
	}
	for _, b := range r.bounds {
		if b.of&types != 0 && (size == b.limit && b.exclusive || size != b.limit && size > b.limit == b.isMax) {
			return false
		}
	}
	for _, choices := range r.choices {
		if key, ok := scalarKey(value); !ok || !choices[key] {
			return false
		}
	}
	return true
}

func (p *precheck) meetsInside(r *rule, value any) bool {
	switch t := value.(type) {
	case string:
		p.unsure = p.unsure || r.hasFormat
		return r.pattern == nil || r.pattern.MatchString(t)
	case []any:
		if r.unique && len(t) > 1 {
			_, differ := distinctScalars(t)
			p.unsure = p.unsure || !differ
		}
		for _, item := range t {
			if !p.meets(r.items, item) {
				return false
			}
		}
	case map[string]any:
		return p.meetsEntries(r, t)
	}
	return true
}

func (p *precheck) meetsEntries(r *rule, entries map[string]any) bool {
	for _, key := range r.required {
		if _, ok := entries[key]; !ok {
			return false
		}
	}
	for key, value := range entries {
		sub, named := r.properties[key]
		ok := p.meets(sub, value)
		for _, pattern := range r.patterned {
			if pattern.keys.MatchString(key) {
				named, ok = true, ok && p.meets(pattern.rule, value)
			}
		}
		if !ok || !named && !p.meets(r.additional, value) {
			return false
		}
	}
	return true
}
