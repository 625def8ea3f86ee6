package render

import (
	"context"

	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// Rejections returns the first 100 errors of fail and required that
// [ChartOptions.Lenient] ignored. If there are any, it runs the templates once
// more, like [Result.Explain].
func (r *Result) Rejections(ctx context.Context) ([]*Error, error) {
	if r == nil {
		return nil, errNoResult
	} else if r.rendering == nil || !r.rendering.rejected {
		return nil, nil
	}
	t, err := r.rendering.trace(ctx)
	if err != nil {
		return nil, err
	}
	var all []*Error
	for _, shared := range t.run.Rejections() {
		// Each is masked as if it had ended its file.
		cause, failed := *shared, *t
		f := templateFile{name: cause.Frames[len(cause.Frames)-1].File}
		failed.failures = map[string]*engine.Error{f.name: shared}
		all = append(all, failed.templateError(ctx, f, &cause))
	}
	return all, ctx.Err()
}
