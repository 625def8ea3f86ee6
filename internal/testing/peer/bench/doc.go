//go:build bench

// Package bench measures fairlead beside Helm's SDK; "make bench" runs it and
// docs/performance.md gives the method. It is made of tests, so that it can use
// the test kit's control plane. The build tag keeps Helm out of "make test".
package bench
