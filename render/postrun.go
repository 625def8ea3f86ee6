package render

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
)

// postRun is what this package's post-renderers know of the render that calls them.
// It travels in the context, so that a caller can wrap their Func in its own.
type postRun struct {
	input  Input
	before *Result

	mu       sync.Mutex
	warnings []string
}

type postRunKey struct{}

func postRunOf(ctx context.Context) *postRun {
	if run, ok := ctx.Value(postRunKey{}).(*postRun); ok {
		return run
	}
	return &postRun{before: &Result{}}
}

func (run *postRun) warnf(format string, args ...any) {
	run.mu.Lock()
	defer run.mu.Unlock()
	run.warnings = append(run.warnings, printable(fmt.Sprintf(format, args...)))
}

// namespaced asks the cluster for the scope of a kind, and otherwise goes by the
// built-in kinds and the source's own CRDs.
func (run *postRun) namespaced(ctx context.Context, kind schema.GroupKind) (namespaced, known bool, err error) {
	if ask := run.input.Namespaced; ask != nil {
		if namespaced, known, err = ask(ctx, kind); known || err != nil {
			return namespaced, known, err
		}
	}
	if namespaced, known = kinds.Namespaced(kind, nil); known {
		return namespaced, true, nil
	}
	objects := run.before.objectsAndHooks()
	if run.before.Chart != nil {
		crds, _ := run.before.CRDs() // if they are skipped, they need not parse
		objects = append(objects, crds...)
	}
	trees := make([]map[string]any, len(objects))
	for i, o := range objects {
		trees[i] = o.Object
	}
	namespaced, known = kinds.Namespaced(kind, trees)
	return namespaced, known, nil
}
