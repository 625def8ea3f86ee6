package desired

import (
	"context"

	"github.com/fairlead-sdk/fairlead/apply"
)

type inUseKey struct{}

// WithInUse returns a context for planning one release of a stack. The plan leaves
// the selected objects exactly as they are, since other releases use them.
func WithInUse(ctx context.Context, objects []apply.Selector) context.Context {
	return context.WithValue(ctx, inUseKey{}, objects)
}

// InUse returns the objects that were given to [WithInUse].
func InUse(ctx context.Context) []apply.Selector {
	objects, _ := ctx.Value(inUseKey{}).([]apply.Selector)
	return objects
}
