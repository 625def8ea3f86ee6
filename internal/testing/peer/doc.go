// Package peer compares fairlead with Helm's own Go libraries. It is a module
// of its own, so that the SDK does not depend on them.
package peer
