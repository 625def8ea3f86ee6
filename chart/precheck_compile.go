package chart

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// constraintKeywords lists what the drafts define, besides annotations and the
// keywords that start with "$".
const constraintKeywords = " additionalItems additionalProperties allOf anyOf const contains contentEncoding" +
	" contentMediaType contentSchema dependencies dependentRequired dependentSchemas else enum exclusiveMaximum" +
	" exclusiveMinimum format id if items maxContains maxItems maxLength maxProperties maximum minContains minItems" +
	" minLength minProperties minimum multipleOf not oneOf pattern patternProperties prefixItems properties" +
	" propertyNames required then type unevaluatedItems unevaluatedProperties uniqueItems "

const rootPointer = "#"

// ruleCompiler turns a schema into rules. It reports false at any keyword that
// rules do not cover, and at anything that the schema's own schema might refuse.
type ruleCompiler struct {
	draft7   bool
	defined  map[string]*rule // by the $ref that names it
	refs     []*rule
	patterns map[string]*regexp.Regexp
}

// compileRules returns nil for a schema that needs the full validator.
func compileRules(document any) *rule {
	c := ruleCompiler{defined: map[string]*rule{}, patterns: map[string]*regexp.Regexp{}}
	if dialect := nested.Value(document, "$schema"); dialect != nil {
		text, _ := dialect.(string)
		switch strings.Replace(strings.TrimSuffix(text, "#"), "https://", "http://", 1) {
		case "http://json-schema.org/draft-07/schema":
			c.draft7 = true
		case "http://json-schema.org/schema", "http://json-schema.org/draft/2020-12/schema":
		default:
			return nil
		}
	}
	root, ok := c.compile(document, rootPointer)
	for _, r := range c.refs {
		r.target = c.defined[r.ref]
		ok = ok && r.target != nil
	}
	if !ok {
		return nil
	}
	return root
}

// compile takes the schema's pointer if that is the root or a definition, the
// only places that a $ref may name here; otherwise "".
func (c *ruleCompiler) compile(schema any, pointer string) (*rule, bool) {
	if allows, ok := schema.(bool); ok {
		return &rule{never: !allows}, true
	}
	keywords, ok := schema.(map[string]any)
	r := &rule{}
	for name, value := range keywords {
		if known, valid := c.annotation(name, value, pointer); known {
			ok = valid
		} else {
			ok = c.constraint(r, name, value)
		}
		if !ok {
			break
		}
	}
	if c.draft7 && r.ref != "" {
		// Draft 7 ignores what stands beside a $ref. The validator makes an
		// exception of const, so that is left to it.
		_, hasConst := keywords["const"]
		*r, ok = rule{ref: r.ref}, ok && !hasConst
	}
	return r, ok
}

// annotation checks a keyword that constrains no value.
func (c *ruleCompiler) annotation(name string, value any, pointer string) (known, valid bool) {
	isRoot := pointer == rootPointer
	switch name {
	case "title", "description", "$comment":
		_, valid = value.(string)
	case "readOnly", "writeOnly", "deprecated":
		_, valid = value.(bool)
	case "examples":
		_, valid = value.([]any)
	case "$schema":
		valid = isRoot && value != nil
	case "$id":
		id, _ := value.(string)
		valid = isRoot && strings.HasPrefix(id, "https://") && isPlainName(strings.ReplaceAll(id[len("https://"):], "/", "")) &&
			!strings.Contains(id, "json-schema.org")
	case "definitions", "$defs":
		var schemas map[string]any
		schemas, valid = value.(map[string]any)
		for key, schema := range schemas {
			below := ""
			if pointer != "" && isPlainName(key) {
				below = pointer + "/" + name + "/" + key
			}
			r, ok := c.compile(schema, below)
			if valid = valid && ok; below != "" {
				c.defined[below] = r
			}
		}
	default:
		// Tools add keywords of their own, which validators pass over.
		valid = !strings.HasPrefix(name, "$") && !strings.Contains(constraintKeywords, " "+name+" ")
		return valid, valid
	}
	return true, valid
}

func isPlainName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r != '.' && notInAlias(r) })
}

func (c *ruleCompiler) constraint(r *rule, name string, value any) (ok bool) {
	switch name {
	case "type":
		if _, single := value.(string); single {
			value = []any{value}
		}
		var names []string
		names, ok = distinct[string](value)
		for _, name := range names {
			i := slices.Index([]string{"null", "boolean", "string", "array", "object", "number", "integer"}, name)
			r.types |= 1 << max(i, 0)
			ok = ok && i >= 0
		}
		return ok && len(names) > 0
	case "required":
		r.required, ok = distinct[string](value)
	case "enum":
		choices, ok := distinctScalars(value)
		r.choices = append(r.choices, choices)
		return ok && len(choices) > 0
	case "const":
		choices, ok := distinctScalars([]any{value})
		r.choices = append(r.choices, choices)
		return ok
	case "pattern":
		r.pattern, ok = c.pattern(value)
	case "format":
		r.hasFormat = c.draft7 // later drafts do not check formats
		_, ok = value.(string)
	case "uniqueItems":
		r.unique, ok = value.(bool)
	case "$ref":
		r.ref, ok = value.(string)
		c.refs = append(c.refs, r)
	case "properties":
		r.properties, ok = c.compileMap(value)
	case "patternProperties":
		rules, ok := c.compileMap(value)
		for text, sub := range rules {
			pattern, valid := c.pattern(text)
			r.patterned, ok = append(r.patterned, patternRule{pattern, sub}), ok && valid
		}
		return ok
	case "additionalProperties":
		r.additional, ok = c.compile(value, "")
	case "items":
		r.items, ok = c.compile(value, "")
	case "not":
		r.not, ok = c.compile(value, "")
	case "if":
		r.when, ok = c.compile(value, "")
	case "then":
		r.then, ok = c.compile(value, "")
	case "else":
		r.otherwise, ok = c.compile(value, "")
	case "allOf":
		r.allOf, ok = c.compileList(value)
	case "anyOf":
		r.anyOf, ok = c.compileList(value)
	case "oneOf":
		r.oneOf, ok = c.compileList(value)
	default:
		return r.addBound(name, value)
	}
	return ok
}

func (r *rule) addBound(name string, value any) bool {
	limit, ok := exactNumber(value)
	b := bound{of: numberType, limit: limit, isMax: strings.Contains(strings.ToLower(name), "max")}
	switch name {
	case "minimum", "maximum":
	case "exclusiveMinimum", "exclusiveMaximum":
		b.exclusive = true
	case "minLength", "maxLength":
		b.of = stringType
	case "minItems", "maxItems":
		b.of = arrayType
	case "minProperties", "maxProperties":
		b.of = objectType
	default:
		return false
	}
	r.bounds = append(r.bounds, b)
	return ok && (b.of == numberType || limit == float64(uint16(limit)))
}

// exactNumber reads a number so short that it compares the same as a float64.
func exactNumber(value any) (float64, bool) {
	number, _ := value.(json.Number)
	f, err := number.Float64()
	return f, err == nil && len(number) < 15 && !strings.ContainsAny(string(number), "eE")
}

func (c *ruleCompiler) pattern(value any) (*regexp.Regexp, bool) {
	text, ok := value.(string)
	if c.patterns[text] == nil {
		c.patterns[text], _ = regexp.Compile(text)
	}
	return c.patterns[text], ok && c.patterns[text] != nil
}

func (c *ruleCompiler) compileMap(value any) (map[string]*rule, bool) {
	schemas, ok := value.(map[string]any)
	rules := make(map[string]*rule, len(schemas))
	for key, schema := range schemas {
		if rules[key], ok = c.compile(schema, ""); !ok {
			break
		}
	}
	return rules, ok
}

func (c *ruleCompiler) compileList(value any) (rules []*rule, ok bool) {
	schemas, _ := value.([]any)
	rules = make([]*rule, len(schemas))
	for i, schema := range schemas {
		if rules[i], ok = c.compile(schema, ""); !ok {
			break
		}
	}
	return rules, ok
}

// distinct reads a list whose items are all of one type and all differ.
func distinct[T comparable](value any) ([]T, bool) {
	list, ok := value.([]any)
	items, seen := make([]T, len(list)), map[T]bool{}
	for i := 0; i < len(list) && ok; i++ {
		items[i], ok = list[i].(T)
		ok = ok && !seen[items[i]]
		seen[items[i]] = true
	}
	return items, ok
}

// distinctScalars reads a list of scalars that all differ, as a set.
func distinctScalars(value any) (map[any]bool, bool) {
	list, ok := value.([]any)
	set := make(map[any]bool, len(list))
	for i := 0; i < len(list) && ok; i++ {
		var key any
		key, ok = scalarKey(list[i])
		set[key] = true
	}
	return set, ok && len(set) == len(list)
}

// scalarKey gives a scalar in a form that == compares as JSON Schema does.
func scalarKey(value any) (any, bool) {
	switch t := value.(type) {
	case nil, bool, string, float64:
		return value, true
	case int64:
		return float64(t), true
	}
	return exactNumber(value)
}
