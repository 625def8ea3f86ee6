// Package consumer tests that the module works as others get it: from a module
// zip or from git, in a module of their own, with no replace directive.
package consumer
