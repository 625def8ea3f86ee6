// Package engine evaluates chart templates.
//
// It walks the trees of text/template/parse itself instead of handing them to
// text/template. That makes a render faster, lets it be cancelled and bounded,
// and lets a second, traced run tell where every byte of output came from.
// A parser of its own builds those trees, faster and within limits.
// Tests hold the trees and the results equal to those of text/template with Sprig.
package engine

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// Engine holds the functions that templates may call, and what can be reused
// from one run to the next. It is safe for concurrent use.
type Engine struct {
	funcs   map[string]*function
	limits  Limits
	dns     bool
	lenient bool

	syntax atomic.Int64 // bytes in the trees of the files that it has parsed

	snippets cache[string, *Parsed] // arguments of tpl
	patterns cache[string, *limit.Regexp]
	versions cache[[2]string, bool] // results of semverCompare
}

// Options configure an [Engine].
type Options struct {
	// Funcs add to, or replace, the standard functions.
	Funcs     map[string]any
	Limits    Limits
	EnableDNS bool
	// Lenient makes fail and required give "" instead of ending the run.
	Lenient bool
}

// New returns an Engine, or an error if one of opts.Funcs cannot be called
// from a template.
func New(opts Options) (*Engine, error) {
	e := &Engine{limits: opts.Limits.withDefaults(), dns: opts.EnableDNS, lenient: opts.Lenient}
	e.funcs = standardFuncs()
	if len(opts.Funcs) > 0 {
		e.funcs = maps.Clone(e.funcs)
	}
	for name, impl := range opts.Funcs {
		fn, err := newFunction(name, impl)
		if err != nil {
			return nil, fmt.Errorf("template function %q: %w", name, err)
		}
		fn.traits = volatile
		e.funcs[name] = fn
	}
	return e, nil
}

// Limits returns the limits in force, with defaults filled in.
func (e *Engine) Limits() Limits { return e.limits }

// cacheBudget bounds the total weight of a cache. An Engine may live as long
// as its process and see ever new values.
const cacheBudget = 1 << 20

// cache is a memo that starts afresh when it is full.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
	weight  int
}

// get calls compute for a value that it lacks, and for that value's weight.
func (c *cache[K, V]) get(key K, compute func() (V, int, error)) (V, error) {
	c.mu.RLock()
	v, ok := c.entries[key]
	c.mu.RUnlock()
	if ok {
		return v, nil
	}
	v, weight, err := compute()
	weight += 256
	if err != nil || weight > cacheBudget {
		return v, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.weight += weight; c.entries == nil || c.weight > cacheBudget {
		c.entries, c.weight = map[K]V{}, weight
	}
	c.entries[key] = v
	return v, nil
}
