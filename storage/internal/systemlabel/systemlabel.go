// Package systemlabel names the labels that stores set on a record themselves.
package systemlabel

import "slices"

// Is reports whether a label is one of them, and so cannot be among a release's Labels.
func Is(name string) bool {
	return slices.Contains([]string{"name", "owner", "status", "version", "createdAt", "modifiedAt"}, name)
}
