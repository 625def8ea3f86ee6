// Package fairlead is a Go SDK for deploying Helm charts and plain manifests to
// Kubernetes. It can work on the same releases as Helm 3 and 4.
//
// This package holds no code. Start with
// [github.com/fairlead-sdk/fairlead/action], which composes the others:
//
//   - chart loads a chart, and chart/values its values; chart/fetch finds one in
//     a repository or registry.
//   - render turns a chart, manifests or Go objects into objects, and traces each
//     field to its source.
//   - merge compares and merges objects, and tells who owns which field.
//   - apply reads, writes and waits for objects; apply/memcluster is a cluster in
//     memory for tests.
//   - release is the record of a revision, and storage keeps and locks records.
package fairlead
