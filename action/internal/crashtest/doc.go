// Package crashtest holds the tests that kill, starve and race operations on a
// real control plane, and then check what the next operation makes of it.
package crashtest
