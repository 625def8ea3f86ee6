// Package merge computes what a change does to a Kubernetes object that
// several parties share. It does no I/O: objects go in, as trees of JSON
// types, and objects, differences and owners come out. No function modifies
// its arguments.
//
//   - [ThreeWay] is client-side apply, and [TwoWay] is Helm 2's merge.
//   - [ServerSide] and [Conflicts] predict a server-side apply, and
//     [Unchanged] proves that one would do nothing.
//   - [Diff] compares two objects. [Drift] and [Additions] compare a live
//     object with a manifest.
//   - [Keep] rewrites a manifest so that it leaves chosen fields alone. A
//     [Pattern] and [Placeholders] find such fields.
//   - [Ownership] reads and edits metadata.managedFields.
//
// The package knows the built-in kinds: the keys of their lists, which values
// are replaced whole, and how the API server rewrites what it is sent
// (quantities, zero values, defaults). A [Schema] tells it the same of a custom
// resource. Without one, maps merge and lists are replaced.
package merge

// Options says how to read the objects. The zero value is ready to use.
type Options struct {
	// Schema describes a custom resource. Built-in kinds need none, and
	// ignore it.
	Schema *Schema

	// Manager is the field manager under which the results of [ThreeWay] and
	// [TwoWay] are written. When a manifest drops a whole block of a custom
	// resource, it lets them tell the server's defaults in that block, which
	// go with it, from others' fields, which stay. If it is empty, both stay.
	Manager string
}

// InvalidError reports input that cannot be merged. It quotes no value other
// than the list keys in Path, so it is safe to show for a Secret.
type InvalidError struct {
	Input  string // "desired object", "live object", "schema", "path" and so on
	Path   Path   // where in the input; zero for the whole
	Reason string
}

// Error names the input, the field and the cause.
func (e *InvalidError) Error() string {
	if e.Path.IsZero() {
		return "invalid " + e.Input + ": " + e.Reason
	}
	return "invalid " + e.Input + ": " + e.Path.String() + ": " + e.Reason
}

const (
	desiredInput = "desired object"
	liveInput    = "live object"
)
