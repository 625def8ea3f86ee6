// Package guides holds the code that the pages in docs/guides show, so that it
// is compiled and tested.
package guides
