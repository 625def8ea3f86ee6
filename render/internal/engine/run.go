package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// noValue is what printing nil gives. Helm deletes it from finished files and
// from results of tpl, but not from results of include.
const noValue = "<no value>"

// LookupFunc reads an object, or a list if name is empty. A nil map means that
// there is none.
type LookupFunc func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)

// Run is one rendering of a [Set]. It is not safe for concurrent use.
type Run struct {
	ctx    context.Context
	engine *Engine
	set    *Set
	lookup LookupFunc
	limits Limits

	out   []byte
	vars  []variable
	base  int   // the first of vars that the current template can see
	args  []any // arguments of the calls under way
	held  []any // the data of each file so far, and values that wait for a call or a turn
	calls []callSite
	local []map[string]*Template // definitions made by the tpl calls under way

	// What is being evaluated, for errors.
	tmpl   *Template
	node   parse.Node
	active *function // set only while the function's own code runs
	first  int       // index in args of its first argument

	budget
	tape       Tape
	draws      *sharedDraws // nil unless they are shared
	asked      map[string]bool
	rejections []*Error
	trace      *tracer // nil in a plain run
}

type callSite struct {
	tmpl *Template
	node parse.Node
}

type variable struct {
	name string
	value
}

// value is a template value and, in a traced run, its origin.
type value struct {
	v  any
	sh *shadow
}

// null is a nil read straight from a map or list. Unlike the nil that a
// pipeline yields, it has no fields and does not pass for an empty map: so
// .missing.key is an error, and (.missing).key is not.
type null struct{}

func plain(v any) any {
	if _, ok := v.(null); ok {
		return nil
	}
	return v
}

func element(v any) any {
	if v == nil {
		return null{}
	}
	return v
}

// NewRun starts a plain run. lookup may be nil.
func (e *Engine) NewRun(ctx context.Context, set *Set, lookup LookupFunc) *Run {
	return &Run{ctx: ctx, engine: e, set: set, lookup: lookup, limits: e.limits, asked: map[string]bool{}}
}

// Execute renders one file of the set. Its error is an [*Error]; the text is
// then what had been written so far.
func (r *Run) Execute(file string, data any) (text string, err error) {
	r.out, r.vars, r.args, r.calls, r.local = r.out[:0], r.vars[:0], r.args[:0], r.calls[:0], nil
	r.base, r.nesting, r.active = 0, 0, nil
	r.tmpl = r.set.templates[file]
	r.node = r.tmpl.root
	if r.trace != nil {
		r.trace.startFile()
	}
	defer func() {
		if p := recover(); p != nil {
			err = r.newError(p)
		}
		text = string(r.out)
		r.written += len(text)
		if r.trace != nil {
			r.trace.files[file] = withoutNoValue(text, r.trace.out)
		}
		text = strings.ReplaceAll(text, noValue, "")
	}()
	r.checkpoint()
	r.held = append(r.held, data)
	r.vars = append(r.vars, variable{"$", value{v: data}})
	r.list(value{v: data}, r.tmpl.root)
	return "", nil
}

// APIsAsked returns the sorted arguments of .Capabilities.APIVersions.Has, or
// "*" alone if a template read the list itself.
func (r *Run) APIsAsked() []string {
	if r.asked["*"] {
		return []string{"*"}
	}
	return slices.Sorted(maps.Keys(r.asked))
}

// Error is a template that does not parse, or failed while it ran.
type Error struct {
	Message string
	// Frames lead from the failing action out to the file being rendered.
	Frames []Frame
	// Expression is the source of what failed, and Func the function, if any.
	Expression, Func string
	// Raised is set if the message is the chart's own, from fail or required.
	Raised bool
	// Echoes is set if the message may repeat parts of a value.
	Echoes bool
	// Cause is the error of a function, the context or a limit.
	Cause error
	// Origin is known in a traced run.
	Origin Origin

	spans []span // of a raised message
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Cause }

// failf ends the run. Templates cannot catch errors, so a panic that Execute
// recovers spares every step of the evaluator an error check. The message must
// not hold a value.
func (r *Run) failf(subject *shadow, format string, args ...any) {
	if r.trace != nil {
		r.trace.subject = subject
	}
	panic(&Error{Message: fmt.Sprintf(format, args...)})
}

// check ends the run if a function returned an error.
func (r *Run) check(err error) {
	if err != nil {
		_, isLimit := errors.AsType[*limit.Error](err)
		panic(&Error{Message: err.Error(), Cause: err, Echoes: !isLimit})
	}
}

// checkLimit ends the run if err is about a limit, which no function passes over.
func (r *Run) checkLimit(err error) {
	if _, isLimit := errors.AsType[*limit.Error](err); isLimit {
		r.check(err)
	}
}

func (r *Run) newError(p any) *Error {
	e, ok := p.(*Error)
	if !ok {
		e = &Error{Message: fmt.Sprint(p), Echoes: true}
		e.Cause, _ = p.(error)
	}
	if r.active != nil {
		e.Func = r.active.name
	}
	switch r.node.(type) {
	case *parse.ListNode, *parse.TextNode:
	case *parse.TemplateNode:
		e.Expression = strings.Trim(canonical(r.node), "{}")
	default:
		e.Expression = r.node.String()
	}
	// Of a runaway recursion, the two ends say all there is to say.
	const kept = 8
	sites := append(slices.Clip(r.calls), callSite{r.tmpl, r.node})
	for i, site := range slices.Backward(sites) {
		if i < kept || i >= len(sites)-kept {
			e.Frames = append(e.Frames, site.tmpl.frame(site.node.Position()))
		}
	}
	if r.trace != nil {
		r.trace.describe(r, e)
	}
	return e
}

// Tape holds what the random, time, certificate and lookup functions, and the
// caller's own, returned during a run, so that a traced run can repeat it.
type Tape struct {
	takes  []take
	replay bool
}

type take struct {
	fn     *function
	result any
}

// Tape returns the record of the run so far.
func (r *Run) Tape() Tape { return Tape{takes: r.tape.takes, replay: true} }

func (r *Run) callVolatile(fn *function, args []any) any {
	if !r.tape.replay {
		r.step(16)
		result := r.draw(fn, args)
		r.tape.takes = append(r.tape.takes, take{fn, r.snapshot(result)})
		r.checkpoint() // some of these take seconds
		return result
	}
	if len(r.tape.takes) == 0 || r.tape.takes[0].fn != fn {
		// This is where the recorded run failed, or beyond. Nothing is called
		// again: it may be slow, or have effects.
		return r.standIn(fn)
	}
	result := r.tape.takes[0].result
	r.tape.takes = r.tape.takes[1:]
	return r.snapshot(result)
}

// snapshot copies what templates could change in a result.
func (r *Run) snapshot(v any) any {
	switch v.(type) {
	case map[string]any, []any:
		return r.deepCopy(v)
	}
	return v
}

// standIn lets a traced run go on past the end of its tape, to learn which
// values the remaining files put into Secrets.
func (r *Run) standIn(fn *function) any {
	if r.trace.failed {
		return fn.zero()
	}
	panic(&Error{Message: "failed when it was first called"})
}
