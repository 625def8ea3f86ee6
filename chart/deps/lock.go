package deps

import (
	"encoding/json"
	"fmt"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
)

// digest hashes JSON exactly as encoding/json writes it, which is what Helm
// compares. Named repositories must have been replaced by their URLs.
func digest(content any) (string, error) {
	data, err := json.Marshal(content)
	return transfer.Digest(data), err
}

// pinned returns the locked form of each declared dependency.
func pinned(m chart.Metadata, declared []chart.Dependency, lock *chart.Lock) ([]chart.Dependency, error) {
	current, err := digest([2][]chart.Dependency{declared, lock.Dependencies})
	if err == nil && current != lock.Digest && m.APIVersion != chart.APIVersionV2 {
		// Helm 2 hashed only what is declared.
		current, err = digest(map[string][]chart.Dependency{"dependencies": declared})
	}
	if err != nil {
		return nil, err
	}
	if current != lock.Digest || len(declared) != len(lock.Dependencies) {
		return nil, ErrStaleLock
	}
	for i, d := range declared {
		if locked := lock.Dependencies[i]; locked.Name != d.Name {
			return nil, fmt.Errorf("%w: it has %s in place of %s", ErrStaleLock, locked.Name, d.Name)
		}
	}
	return lock.Dependencies, nil
}

func satisfies(m chart.Metadata, d chart.Dependency) bool {
	if m.Name != d.Name {
		return false
	}
	within, err := versions.Parse(d.Version)
	return d.Version == "" || d.Version == m.Version || err == nil && within.Contains(m.Version)
}
