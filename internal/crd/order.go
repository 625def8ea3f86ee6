package crd

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/version"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// generatorVersion is the version of the tool that wrote a CRD, not of its API.
const generatorVersion = "controller-gen.kubebuilder.io/version"

// SameSpec reports whether writing desired would leave live's API as it is.
// Conversion is left out, as a controller often completes it.
func SameSpec(live, desired map[string]any) bool {
	only := func(crd map[string]any) map[string]any {
		spec := maps.Clone(nested.Map(crd, "spec"))
		delete(spec, "conversion")
		if reflect.DeepEqual(nested.Value(live, "spec", "versions"), nested.Value(desired, "spec", "versions")) {
			delete(spec, "versions") // which is nearly all of it
		}
		return map[string]any{"apiVersion": live["apiVersion"], "kind": live["kind"], "spec": spec}
	}
	drift, err := merge.Drift(only(live), only(desired), merge.Options{})
	return err == nil && len(drift) == 0
}

// CompareVersions is positive if a is the later semantic version, negative if b
// is, and zero if they are equal or either is no version.
func CompareVersions(a, b string) int {
	x, errA := semver.NewVersion(a)
	y, errB := semver.NewVersion(b)
	if errA != nil || errB != nil || !strings.Contains(a, ".") || !strings.Contains(b, ".") {
		return 0
	}
	return x.Compare(y)
}

// CompareStated compares the versions that two CRDs state in their labels and
// annotations, such as operator.prometheus.io/version. It is positive if desired
// is newer, negative if it is older, and zero if they state none or disagree.
func CompareStated(live, desired map[string]any) int {
	var newer, older int
	for _, block := range []string{"labels", "annotations"} {
		for key := range nested.Map(desired, "metadata", block) {
			if key != generatorVersion && strings.HasSuffix(strings.ToLower(key), "version") {
				order := CompareVersions(nested.Text(desired, "metadata", block, key), nested.Text(live, "metadata", block, key))
				newer, older = max(newer, order), min(older, order)
			}
		}
	}
	return newer + older
}

// CompareContent is [CompareStated] by what the CRDs define. APIs grow, so the
// newer one has the later API version, or else more properties, or else comes
// from a later generator.
func CompareContent(live, desired map[string]any) int {
	before, after := schemas(live), schemas(desired)
	if len(before) == 0 || len(after) == 0 {
		return 0
	}
	latest := func(all map[string]map[string]any) string {
		return slices.MaxFunc(slices.Collect(maps.Keys(all)), version.CompareKubeAwareVersionStrings)
	}
	gained := 0
	for name, was := range before {
		if now := after[name]; now != nil {
			gained += missing(now, was) - missing(was, now)
		}
	}
	generator := func(crd map[string]any) string { return nested.Text(crd, "metadata", "annotations", generatorVersion) }
	return cmp.Or(version.CompareKubeAwareVersionStrings(latest(after), latest(before)), gained, CompareVersions(generator(desired), generator(live)))
}

// NeedsConversion reports whether desired adds a version that only its
// conversion webhook can serve, where live has no such webhook.
func NeedsConversion(live, desired map[string]any) bool {
	converts := func(crd map[string]any) bool { return nested.Text(crd, "spec", "conversion", "strategy") == "Webhook" }
	before := schemas(live)
	return converts(desired) && !converts(live) && slices.ContainsFunc(nested.Maps(desired, "spec", "versions"), func(v map[string]any) bool {
		_, known := before[nested.Text(v, "name")]
		return !known
	})
}
