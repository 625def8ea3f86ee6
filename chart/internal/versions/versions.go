// Package versions chooses among the versions of a chart as Helm does.
package versions

import (
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// Range is an exact version or a constraint such as "^1.2".
type Range struct {
	text        string
	constraints *semver.Constraints
}

// Parse reads a range. The empty one holds every version but prereleases.
func Parse(text string) (Range, error) {
	text = strings.TrimSpace(text)
	expression := text
	if expression == "" {
		expression = "*"
	}
	constraints, err := semver.NewConstraint(expression)
	if err != nil {
		return Range{}, &remote.ReferenceError{Reference: text, Reason: "not a version or a version range"}
	}
	return Range{text, constraints}, nil
}

// Contains reports whether version is in the range. Semantic versioning
// ignores build metadata, but one who asks for 1.0.0+a does not want 1.0.0+b.
func (r Range) Contains(version string) bool {
	v, err := semver.NewVersion(version)
	if err != nil {
		return false
	}
	if strings.Contains(r.text, "+") {
		if exact, err := semver.NewVersion(r.text); err == nil && exact.Metadata() != v.Metadata() {
			return false
		}
	}
	return r.constraints.Check(v)
}

// Exact reports whether text names one version in full.
func Exact(text string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	return err == nil
}

// Valid reports whether Helm would accept text as a chart's version.
func Valid(text string) bool {
	_, err := semver.NewVersion(text)
	return err == nil
}

// Covers reports whether a chart of this version may be published as tag: the
// two are the same however they are spelled, or tag is a prefix such as 2.1.
func Covers(tag, version string) bool {
	x, errX := semver.NewVersion(tag)
	y, errY := semver.NewVersion(version)
	return errX == nil && errY == nil && (x.String() == y.String() || !Exact(tag) && strings.HasPrefix(y.String(), strings.TrimPrefix(tag, "v")+"."))
}

// Sort puts the newest item first, and those with no valid version last.
func Sort[T any](items []T, version func(T) string) {
	parsed := make(map[string]*semver.Version, len(items))
	for _, item := range items {
		parsed[version(item)], _ = semver.NewVersion(version(item))
	}
	slices.SortStableFunc(items, func(a, b T) int {
		switch x, y := parsed[version(a)], parsed[version(b)]; {
		case x == y:
			return 0
		case x == nil:
			return 1
		case y == nil:
			return -1
		default:
			return y.Compare(x)
		}
	})
}

// Pick returns the version that is spelled like want, or else the newest in
// that range.
func Pick(chart string, available []string, want string) (string, error) {
	if want != "" && slices.Contains(available, want) {
		return want, nil
	}
	r, err := Parse(want)
	if err != nil {
		return "", err
	}
	sorted := slices.DeleteFunc(slices.Clone(available), func(v string) bool { return !Valid(v) })
	Sort(sorted, func(v string) string { return v })
	if i := slices.IndexFunc(sorted, r.Contains); i >= 0 {
		return sorted[i], nil
	}
	return "", &remote.VersionNotFoundError{Chart: chart, Version: want, Nearest: nearest(slices.Compact(sorted), want)}
}

// nearest returns a few of the sorted versions around the first one in want.
func nearest(sorted []string, want string) []string {
	const count = 5
	start := 0
	words := strings.FieldsFunc(want, func(r rune) bool { return strings.ContainsRune("^~<>=!|, ", r) })
	if len(words) > 0 {
		if target, err := semver.NewVersion(strings.TrimRight(words[0], ".xX*")); err == nil {
			for start < len(sorted) && semver.MustParse(sorted[start]).GreaterThan(target) {
				start++
			}
		}
	}
	start = max(0, min(start-count/2, len(sorted)-count))
	return sorted[start:min(start+count, len(sorted))]
}
