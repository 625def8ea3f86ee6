package deps

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// digest hashes JSON exactly as encoding/json writes it, which is what Helm
// compares. Named repositories must have been replaced by their URLs.
func digest(content any) (string, error) {
	data, err := json.Marshal(content)
	return transfer.Digest(data), err
}

// publishable returns the expanded dependencies as a lock file may show them: the
// URL of a named repository goes without its password and query.
func publishable(m chart.Metadata, expanded []chart.Dependency) []chart.Dependency {
	public := slices.Clone(expanded)
	for i, d := range expanded {
		if d.Repository != m.Dependencies[i].Repository {
			public[i].Repository = remote.Redact(d.Repository)
		}
	}
	return public
}

// inStep reports whether a lock file was made from the declared dependencies.
func inStep(m chart.Metadata, declared []chart.Dependency, lock *chart.Lock) bool {
	hashed := []any{
		[2][]chart.Dependency{publishable(m, declared), lock.Dependencies},
		[2][]chart.Dependency{declared, lock.Dependencies}, // Helm writes a password into the lock file
	}
	if m.APIVersion != chart.APIVersionV2 {
		hashed = append(hashed, map[string][]chart.Dependency{"dependencies": declared}) // Helm 2
	}
	return len(declared) == len(lock.Dependencies) && slices.ContainsFunc(hashed, func(content any) bool {
		sum, err := digest(content)
		return err == nil && sum == lock.Digest
	})
}

// pinned returns the locked form of each declared dependency.
func pinned(m chart.Metadata, declared []chart.Dependency, lock *chart.Lock) ([]chart.Dependency, error) {
	if !inStep(m, declared, lock) {
		return nil, ErrStaleLock
	}
	locked := slices.Clone(lock.Dependencies)
	for i, d := range declared {
		if locked[i].Name != d.Name {
			return nil, fmt.Errorf("%w: it has %s in place of %s", ErrStaleLock, locked[i].Name, d.Name)
		}
		if locked[i].Repository == remote.Redact(d.Repository) {
			locked[i].Repository = d.Repository
		}
	}
	return locked, nil
}

// stillPinned takes from a stale lock file the versions that are still in range.
func stillPinned(declared []chart.Dependency, lock *chart.Lock) []chart.Dependency {
	lockedByName := map[string][]chart.Dependency{}
	for _, locked := range lock.Dependencies {
		lockedByName[locked.Name] = append(lockedByName[locked.Name], locked)
	}
	wanted := slices.Clone(declared)
	for i, d := range declared {
		for _, locked := range lockedByName[d.Name] {
			if remote.Redact(locked.Repository) == remote.Redact(d.Repository) && !strings.HasPrefix(d.Repository, "file://") &&
				satisfies(chart.Metadata{Name: locked.Name, Version: locked.Version}, d) {
				wanted[i].Version = locked.Version
				break
			}
		}
	}
	return wanted
}

func satisfies(m chart.Metadata, d chart.Dependency) bool {
	if m.Name != d.Name {
		return false
	}
	within, err := versions.Parse(d.Version)
	return d.Version == "" || d.Version == m.Version || err == nil && within.Contains(m.Version)
}
