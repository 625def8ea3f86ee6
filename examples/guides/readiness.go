package guides

import "github.com/fairlead-sdk/fairlead/apply"

// DatabaseIsRunning makes a wait last until each Database has the phase Running.
var DatabaseIsRunning = apply.ReadinessPolicy{Rules: []apply.ReadinessRule{{
	Group: "example.test", Kind: "Database",
	Ready: []apply.Check{{Path: ".status.phase", Value: "Running"}},
}}}
