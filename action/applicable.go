package action

import (
	"fmt"
	"slices"
	"strings"
)

// runOption is a field of [RunOptions] that only some operations take.
type runOption struct {
	name    string
	takenBy []Operation
	// clear resets the field, and reports whether it was set.
	clear func(*RunOptions) bool
}

// limitedRunOptions lists those fields. Every operation takes the others.
var limitedRunOptions = []runOption{
	{"OnFailure", []Operation{OpInstall, OpUpgrade, OpRollback}, func(r *RunOptions) bool { return reset(&r.OnFailure) }},
	{"MaxHistory", []Operation{OpInstall, OpUpgrade, OpRollback}, func(r *RunOptions) bool { return reset(&r.MaxHistory) }},
	{"Description", []Operation{OpInstall, OpUpgrade, OpRollback, OpUninstall}, func(r *RunOptions) bool { return reset(&r.Description) }},
}

func reset[T comparable](field *T) (wasSet bool) {
	var zero T
	wasSet, *field = *field != zero, zero
	return wasSet
}

// For returns the options without those that op would refuse, so that one value
// can serve all operations. An uninstall refuses OnFailure and MaxHistory, and a
// repair refuses Description too.
func (r RunOptions) For(op Operation) RunOptions {
	for _, option := range limitedRunOptions {
		if !slices.Contains(option.takenBy, op) {
			option.clear(&r)
		}
	}
	return r
}

// checkFor refuses an option that op would ignore. Saved plans are not checked:
// older ones may hold such options.
func (r RunOptions) checkFor(op Operation) error {
	var ignored []string
	for _, option := range limitedRunOptions {
		if !slices.Contains(option.takenBy, op) && option.clear(&r) {
			ignored = append(ignored, "Run."+option.name)
		}
	}
	if len(ignored) > 0 {
		return fmt.Errorf("%w: these have no effect on %s: %s; RunOptions.For drops them", ErrInvalidOptions, op, strings.Join(ignored, ", "))
	}
	return nil
}

// checkFor refuses an option that Install or Upgrade would ignore. Deploy, for
// which only is empty, takes them all.
func (o DeployOptions) checkFor(only Operation) error {
	switch {
	case only == OpUpgrade && o.Replace:
		return fmt.Errorf("%w: Replace has no effect on an upgrade; leave it unset, or call Deploy", ErrInvalidOptions)
	case only != "" && (o.MaxFailures > 0 || o.RetryToken != ""):
		return fmt.Errorf("%w: MaxFailures and RetryToken have no effect on %s; only Deploy limits failures", ErrInvalidOptions, only)
	}
	return nil
}
