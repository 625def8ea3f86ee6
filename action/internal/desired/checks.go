package desired

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/fairlead-sdk/fairlead/release"
)

// maxChecks bounds the releases that a [Checks] remembers.
const maxChecks = 10_000

// Checks remembers, for each release, the last comparison of renders that found
// no change. The record cannot, since an unchanged release is not written to.
// The zero value is empty, and it is safe for concurrent use.
type Checks struct {
	mu        sync.Mutex
	byRelease map[release.Key]check
}

// check is one such comparison.
type check struct {
	record      string           // identifies the revision
	lookups     []release.Lookup // all that the renders asked
	digest      string           // of their answers, and the rest of what the renders depended on
	installOnly []release.InstallOnly
}

func identify(r *release.Release) string {
	return fmt.Sprintln(r.Revision, r.LastDeployed.UnixNano(), r.Inputs.Digest)
}

// last returns the check of a revision, or zero.
func (c *Checks) last(r *release.Release) check {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.byRelease[r.Key]; found.record == identify(r) {
		return found
	}
	return check{}
}

func (c *Checks) add(r *release.Release, done check) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byRelease == nil || len(c.byRelease) >= maxChecks {
		c.byRelease = map[release.Key]check{}
	}
	done.record = identify(r)
	c.byRelease[r.Key] = done
}

// digest identifies what a comparison that asks these lookups depends on, beside
// the record. It is empty if that cannot be told.
func (c *changeCheck) digest(lookups []release.Lookup) string {
	sum := sha256.New()
	fmt.Fprintln(sum, c.in.Capabilities.KubeVersion, slices.Sorted(slices.Values(c.in.Capabilities.APIVersions)), c.options.NoHooks)
	for _, q := range lookups {
		others, matches := c.own.split(q, c.cache.answer(q))
		found := digestObjects(append(others, liveObjects(matches)...))
		if found == "" {
			return ""
		}
		fmt.Fprintln(sum, found)
	}
	return string(sum.Sum(nil))
}
