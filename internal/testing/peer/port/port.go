// Package port holds one deploy helper written twice: in withhelm against Helm's
// SDK, and in withfairlead. Its test runs both and compares the cluster.
// docs/from-helm-sdk.md quotes them.
package port

import "time"

// Request is what to deploy.
type Request struct {
	Name                       string
	Repository, Chart, Version string
	ValuesFiles, Set           []string
	// Registry replaces the placeholder ###REGISTRY### in the rendered text.
	Registry string
	Timeout  time.Duration
}

// Status is what a helper reports of a release.
type Status struct {
	Revision      int
	Status, Notes string
}
