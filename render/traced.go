package render

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// tracedRendering is a rendering done again, with origins. It is read-only.
type tracedRendering struct {
	plain    *rendering
	run      *engine.Run
	root     *engine.Input // .Values of the outermost chart
	outputs  map[string]string
	failures map[string]*engine.Error
	secrets  *secrets
}

// trace runs the templates again from fresh values, once. It goes on past a
// failure, since a later file may show that a value belongs in a Secret.
func (r *rendering) trace(ctx context.Context) (*tracedRendering, error) {
	return parallel.Detach(ctx, func() (*tracedRendering, error) { return r.traceOnce(ctx) })
}

func (r *rendering) traceOnce(ctx context.Context) (*tracedRendering, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.traced != nil {
		return r.traced, nil
	}
	fresh, err := r.resolved.Chart.Resolve(r.input.Values)
	if err != nil {
		return nil, err
	}
	t := &tracedRendering{plain: r, outputs: map[string]string{}, failures: map[string]*engine.Error{}}
	t.run = r.engine.NewTracedRun(ctx, &r.templates.set, r.tape)
	t.root = t.run.Watch(valuesRoot, fresh.Values)
	scopes := r.scopes(fresh, func(name string, object map[string]any) { t.run.Watch(name, object) })
	for _, f := range r.templates.files {
		text, err := t.run.Execute(f.name, scopes.enter(f))
		t.outputs[f.name] = text
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if isLimit(err) && len(t.failures) > 0 {
			break // this is beyond the failure that is to be explained
		} else if isLimit(err) {
			return nil, fmt.Errorf("%w: %w", ErrNoOrigin, errors.Unwrap(err))
		} else if failure := (*engine.Error)(nil); errors.As(err, &failure) {
			t.failures[f.name] = failure
		}
	}
	t.secrets = t.findSecrets()
	r.traced = t
	return t, nil
}

// matches reports whether a file's trace is that of the real output.
func (t *tracedRendering) matches(file string) bool { return t.outputs[file] == t.plain.outputs[file] }

const valuesRoot = ".Values"

func pathOf(in *engine.Input) (root string, path []string) {
	for ; in.Parent() != nil; in = in.Parent() {
		key, isIndex := in.Key()
		if isIndex {
			key = "[" + key + "]"
		}
		path = append(path, key)
	}
	slices.Reverse(path)
	root, _ = in.Key()
	return root, path
}

// globalPaths returns path, after the same global of each chart above it if it
// is a subchart's global.
func (t *tracedRendering) globalPaths(path []string) [][]string {
	depth := 0
	for c := t.plain.resolved; depth < len(path); depth++ {
		i := slices.IndexFunc(c.Subcharts, func(sub *chart.Resolved) bool { return sub.Metadata.Name == path[depth] })
		if i < 0 {
			break
		}
		c = c.Subcharts[i]
	}
	var paths [][]string
	if depth < len(path) && path[depth] == "global" {
		for level := range depth {
			paths = append(paths, slices.Concat(path[:level], path[depth:]))
		}
	}
	return append(paths, path)
}

// values describes the inputs of an origin. A map is left out if one of its
// entries is listed.
func (t *tracedRendering) values(ctx context.Context, o engine.Origin) (used, conditions []Value) {
	above := map[*engine.Input]bool{}
	listed := map[string]bool{}
	describe := func(inputs []*engine.Input) (list []Value) {
		for _, in := range inputs {
			for p := in.Parent(); p != nil && !above[p]; p = p.Parent() {
				above[p] = true
			}
		}
		for _, in := range inputs {
			if above[in] || in == t.root || ctx.Err() != nil {
				continue
			}
			if v := t.value(in); !listed[v.Name] {
				listed[v.Name], list = true, append(list, v)
			}
		}
		return list
	}
	used = describe(o.Inputs)
	return used, describe(o.Conditions)
}

func (t *tracedRendering) value(in *engine.Input) Value {
	root, path := pathOf(in)
	v := Value{Secret: t.secrets.has(in)}
	shown := func(value any) any {
		if text, isScalar := engine.ScalarText(value); !isScalar || v.Secret {
			return nil
		} else if scrubbed := t.secrets.texts.Text(text); scrubbed != text {
			return scrubbed
		}
		return value
	}
	switch {
	case root == valuesRoot:
		resolved := t.plain.resolved
		v.Origins = resolved.Origins(path)
		// Name a global where it was set, which is where it can be changed.
		paths := t.globalPaths(path)
		if i := slices.IndexFunc(paths[:len(paths)-1], func(p []string) bool { return len(resolved.Origins(p)) > 0 }); i >= 0 {
			path = paths[i]
		}
		v.Name, v.Path = valuepath.Format(path), path
		for i := range v.Origins {
			// An overridden secret may be in use elsewhere, even if the winner is empty.
			v.Secret = v.Secret || t.secrets.at(in) && isSecretKind(v.Origins[i].Value)
		}
		for i := range v.Origins {
			v.Origins[i].Value = shown(v.Origins[i].Value)
		}
	case root == ".Files" && len(path) == 1:
		v.Name = fmt.Sprintf(".Files %q", path[0])
	case strings.HasPrefix(root, "."):
		v.Name = root + below(path)
	default:
		v.Name = root + "()" + below(path)
	}
	v.Value = shown(in.Value)
	return v
}

// maxMaskWork bounds the bytes that are searched for the secrets in a text.
const maxMaskWork = 64 << 20

// masked returns output[start:end] without its secrets, or only a mask if it
// holds too many to pick out.
func (t *tracedRendering) masked(m engine.SourceMap, output string, start, end int) string {
	work := 0
	for _, p := range m.Pieces(start, end) {
		for _, in := range p.Inputs {
			if t.secrets.has(in) {
				work += p.End - p.Start
			}
		}
	}
	if work > maxMaskWork {
		return redact.Marker
	}
	return t.secrets.text(m, output, start, end)
}

// below spells a path as it follows the name of a built-in object or a call.
func below(path []string) string { return valuepath.Format(append([]string{""}, path...)) }
