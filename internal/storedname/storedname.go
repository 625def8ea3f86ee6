// Package storedname gives the names of the objects or rows that a store keeps for
// a release. They are part of the stored format, and must not change.
package storedname

import (
	"cmp"
	"regexp"
	"strconv"
	"sync"
)

// RecordType is the type of a Secret or row that holds a record.
const RecordType = "helm.sh/release.v1"

// Record names one revision's record, as Helm does.
func Record(release string, revision int) string {
	return "sh.helm.release.v1." + release + ".v" + strconv.Itoa(revision)
}

// Part names one part of a large record.
func Part(release, part string) string { return "fairlead.part.v1." + release + "." + part }

// Lock names the release's lock.
func Lock(release string) string { return "fairlead.lock.v1." + release }

// Failures names the release's count of failures.
func Failures(release string) string { return "fairlead.failures.v1." + release }

var pattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:sh\.helm\.release\.v1\.(.+)\.v\d+|fairlead\.part\.v1\.(.+)\.[0-9a-f]+-\d+\.\d+|fairlead\.(?:lock|failures)\.v1\.(.+))$`)
})

// Release returns the release that one of those names is for, or "" for any other name.
func Release(name string) string {
	if groups := pattern().FindStringSubmatch(name); groups != nil {
		return cmp.Or(groups[1:]...)
	}
	return ""
}
