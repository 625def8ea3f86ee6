package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"runtime"
	"slices"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// The validator takes no context and has no limits, and a few lines of schema
// can keep it busy for ever. But it calls a subschema's format before it goes
// deeper, so each subschema is given a format that counts the work, and ends
// the validation with a panic when there has been too much.
const (
	// A step is about 16 bytes of the validator's report, or 50 ns.
	maxSchemaSteps  = 40_000_000
	subschemaSteps  = 8
	regexpFactor    = 10 // for each step that package limit counts
	maxStackFrames  = 4096
	usualFrames     = 64
	visitsPerSample = 64
)

// checker is a compiled schema. It runs one validation at a time.
type checker struct {
	schema *jsonschema.Schema
	// namesGlobal says that the schema has rules for the top-level key "global".
	namesGlobal bool
	patterns    map[string]*limit.Regexp

	mu            sync.Mutex
	ctx           context.Context
	steps, visits int
}

// halt is the panic that ends a compilation or validation.
type halt struct{ err error }

// run calls the library, and returns the cause if that was halted or panicked.
func (c *checker) run(ctx context.Context, call func() error) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ctx, c.steps, c.visits = ctx, 0, 0
	defer func() {
		c.ctx = nil
		switch value := recover().(type) {
		case nil:
		case halt:
			err = value.err
		default:
			err = fmt.Errorf("the schema is malformed: %v", value)
		}
	}()
	return call()
}

// validate returns how the values fail the schema, or nil.
func (c *checker) validate(ctx context.Context, tree map[string]any) (*jsonschema.ValidationError, error) {
	err := c.run(ctx, func() error { return c.schema.Validate(tree) })
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return failure, nil
	}
	return nil, err
}

func (c *checker) spend(steps int) {
	if c.steps += steps; c.steps > maxSchemaSteps {
		panic(halt{limit.Exceeded("the number of steps in checking a schema", maxSchemaSteps)})
	}
}

func (c *checker) visit(steps int) {
	c.spend(steps)
	if c.visits++; c.visits%visitsPerSample != 0 {
		return
	}
	if err := c.ctx.Err(); err != nil {
		panic(halt{err})
	}
	// At each level the validator copies its path, and searches it for a cycle.
	var frames [maxStackFrames]uintptr
	depth := runtime.Callers(usualFrames, frames[:])
	if depth == len(frames) {
		panic(halt{limit.Exceeded("the depth of calls in checking a schema", maxStackFrames)})
	}
	c.spend(visitsPerSample * (depth/4 + depth*depth/256))
}

// meter gives a counting format to the schemas and to all that they lead to.
func (c *checker) meter(roots []*jsonschema.Schema) {
	entry := map[*jsonschema.Schema]int{}
	all := reachable(roots, func(s *jsonschema.Schema) []*jsonschema.Schema {
		entry[s] = entrySteps(s)
		return slices.AppendSeq(append(sameValueSchemas(s), memberSchemas(s)...), maps.Values(s.Properties))
	})
	for _, s := range all {
		cost := stepCounter(s, entry)
		format := jsonschema.Format{Validate: func(any) error { return nil }}
		if s.Format != nil {
			format = *s.Format
		}
		s.Format = &jsonschema.Format{Name: format.Name, Validate: func(v any) error {
			c.visit(cost(v))
			return format.Validate(v)
		}}
	}
}

// entrySteps is the cost of a subschema up to the call of its format. It may
// refuse a value before that, so the schema above it pays.
func entrySteps(s *jsonschema.Schema) int {
	var constants []any
	if s.Enum != nil {
		constants = s.Enum.Values
	}
	steps := subschemaSteps + treeSteps(constants)/4
	if s.Const != nil {
		steps += treeSteps(*s.Const) / 4
	}
	return steps
}

// stepCounter returns the cost of applying s to a value, from its format on.
func stepCounter(s *jsonschema.Schema, entry map[*jsonschema.Schema]int) func(any) int {
	own, perMember := 1+len(s.Required)+len(s.Dependencies)+len(s.DependentRequired), 1
	for _, names := range s.DependentRequired {
		own += len(names)
	}
	for _, dependency := range s.Dependencies {
		names, _ := dependency.([]string)
		own += len(names)
	}
	for _, sub := range sameValueSchemas(s) {
		own += entry[sub]
	}
	for _, sub := range memberSchemas(s) {
		perMember += entry[sub]
	}
	bounds := len(slices.DeleteFunc([]*big.Rat{s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf},
		func(bound *big.Rat) bool { return bound == nil }))
	return func(value any) int {
		steps := own
		switch v := value.(type) {
		case string:
			if steps += len(v) / 256; s.Format.Name != "" {
				steps += len(v)
			}
		case []any:
			if steps += perMember * len(v); s.UniqueItems {
				steps += min(len(v), 20) * treeSteps(v)
			}
		case map[string]any:
			for key := range v {
				steps += perMember + entry[s.Properties[key]] + len(key)/256
			}
		default:
			steps += 2 * subschemaSteps * bounds
		}
		return steps
	}
}

func treeSteps(tree any) int {
	size, _ := yamltree.Limits{}.Size(tree) // what passes its limits costs too much already
	return int(size / 16)
}

// reachable returns the roots and all that next leads to, each once.
func reachable(roots []*jsonschema.Schema, next func(*jsonschema.Schema) []*jsonschema.Schema) []*jsonschema.Schema {
	var all []*jsonschema.Schema
	seen := map[*jsonschema.Schema]bool{}
	for pending := slices.Clone(roots); len(pending) > 0; pending = pending[1:] {
		if s := pending[0]; !seen[s] {
			seen[s], all, pending = true, append(all, s), append(pending, next(s)...)
		}
	}
	return all
}

// sameValueSchemas returns the subschemas that apply to the same value as s.
func sameValueSchemas(s *jsonschema.Schema) []*jsonschema.Schema {
	fields := []any{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else, s.AllOf, s.AnyOf, s.OneOf, s.ContentSchema}
	if s.DynamicRef != nil {
		fields = append(fields, s.DynamicRef.Ref)
	}
	return slices.AppendSeq(schemasIn(slices.AppendSeq(fields, maps.Values(s.Dependencies))), maps.Values(s.DependentSchemas))
}

// memberSchemas returns those that may apply to any entry or item of the value.
func memberSchemas(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.AppendSeq(schemasIn([]any{s.PropertyNames, s.AdditionalProperties, s.UnevaluatedProperties,
		s.Contains, s.Items, s.AdditionalItems, s.PrefixItems, s.Items2020, s.UnevaluatedItems}), maps.Values(s.PatternProperties))
}

func schemasIn(fields []any) []*jsonschema.Schema {
	var found []*jsonschema.Schema
	for _, field := range fields {
		if s, _ := field.(*jsonschema.Schema); s != nil {
			found = append(found, s)
		} else if list, ok := field.([]*jsonschema.Schema); ok {
			found = append(found, list...)
		}
	}
	return found
}

// compilePattern is the compiler's engine for regular expressions.
func (c *checker) compilePattern(text string) (jsonschema.Regexp, error) {
	re := c.patterns[text]
	if re == nil {
		var err error
		re, err = limit.CompileRegexp(text, func(steps int) { c.spend(steps * regexpFactor) })
		if _, tooLarge := errors.AsType[*limit.Error](err); tooLarge {
			panic(halt{err})
		} else if err != nil {
			return nil, err
		}
		if c.schema == nil { // later texts are values with the format "regex"
			c.patterns[text] = re
		}
	}
	return &pattern{re, c}, nil
}

type pattern struct {
	*limit.Regexp
	checker *checker
}

func (p *pattern) MatchString(text string) bool {
	if err := p.Trial(text, func(steps int) { p.checker.visit(steps * regexpFactor) }, limit.First); err != nil {
		panic(halt{err})
	}
	return p.Regexp.MatchString(text)
}
