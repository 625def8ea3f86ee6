package main

import (
	"bytes"
	"errors"
	"os"

	"github.com/spf13/pflag"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/apply"
)

// readinessFlags say when objects are ready.
type readinessFlags struct {
	fromFile        apply.ReadinessPolicy
	given, failFast bool
}

func (f *readinessFlags) register(flags *pflag.FlagSet) {
	flags.Func("readiness", "YAML `file` of rules that say when objects are ready", f.read)
	flags.BoolVar(&f.failFast, "fail-fast", false, "stop waiting at a crash loop or an image that cannot be pulled")
}

func (f *readinessFlags) read(path string) error {
	if f.given {
		return errors.New("only one file can be given")
	}
	f.given = true
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// UnmarshalStrict would pass over a second document.
	for documents, found := yamlv3.NewDecoder(bytes.NewReader(data)), false; ; {
		var tree any
		if documents.Decode(&tree) != nil {
			break
		}
		if found && tree != nil {
			return errors.New("the file has more than one document; put all rules in one list")
		}
		found = true
	}
	if err := yaml.UnmarshalStrict(data, &f.fromFile); err != nil {
		return err
	}
	return f.fromFile.Validate()
}

// policy takes the word that was given to --wait.
func (f *readinessFlags) policy(wait string) apply.ReadinessPolicy {
	policy := f.fromFile
	policy.FailFast = policy.FailFast || f.failFast
	if wait == "legacy" {
		policy.RuleSet = apply.LegacyRules
	}
	return policy
}
