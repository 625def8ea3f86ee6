package desired

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// unknownSource stands in a record of ours for a source that has no digest.
const unknownSource = "none"

// digestInputs is all that a render depended on, but for the release's own objects.
type digestInputs struct {
	source  string
	values  []byte
	ownCRDs bool
	apis    []string
	lookups []byte
}

// inputsOf returns what r would depend on if it were rendered now. The cache must
// have the answers to its lookups.
func inputsOf(r *release.Release, in render.Input, own *ownObjects, cache *lookupCache) (d digestInputs, err error) {
	d = digestInputs{source: r.Inputs.Source, ownCRDs: in.OwnCRDs, apis: answers(in.Capabilities.APIVersions, r.Inputs.APIs, r.Inputs.CRDs)}
	if len(r.Values) > 0 {
		if d.values, err = json.Marshal(r.Values); err != nil {
			return d, fmt.Errorf("values: %w", err)
		}
	}
	for _, q := range r.Inputs.Lookups {
		others, _ := own.split(q, cache.answer(q))
		text, err := stableJSON(others)
		if err != nil {
			return d, fmt.Errorf("lookup of %s: %w", q.Kind, err)
		}
		d.lookups = fmt.Appendf(d.lookups, "%q %q", q, text)
	}
	return d, nil
}

// digest must stay as it is, since records hold its results.
func (d digestInputs) digest(kubeVersion string) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %v %q", d.source, d.values, kubeVersion, d.ownCRDs, d.apis)
	sum.Write(d.lookups)
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}

var versionNumbers = regexp.MustCompile(`^v1\.(\d+)\.\d+(.*)$`)

// recordedVersion returns the Kubernetes version with which the inputs give the
// recorded digest. There is none if anything else has changed.
func (d digestInputs) recordedVersion(was release.Inputs, today string) (version string, found bool) {
	candidates := []string{was.KubeVersion}
	if was.KubeVersion == "" { // an older record holds it only within the digest
		candidates = append([]string{today}, nearbyVersions(today)...)
	}
	for _, version := range candidates {
		if d.digest(version) == was.Digest {
			return version, true
		}
	}
	return "", false
}

// nearbyVersions lists the patch releases of a minor version, and of the one before.
func nearbyVersions(version string) (nearby []string) {
	const patches = 20 // more than a minor version gets in its year of support
	parts := versionNumbers.FindStringSubmatch(version)
	if parts == nil {
		return nil
	}
	minor, _ := strconv.Atoi(parts[1])
	for i := range 2 * patches {
		nearby = append(nearby, fmt.Sprintf("v1.%d.%d%s", minor-i/patches, i%patches, parts[2]))
	}
	return nearby
}

// stableJSON encodes objects without what changes with every write.
func stableJSON(objects []*unstructured.Unstructured) ([]byte, error) {
	var trees []map[string]any
	for _, u := range objects {
		u = ownership.Editable(u)
		u.SetResourceVersion("")
		u.SetManagedFields(nil)
		trees = append(trees, u.Object)
	}
	return json.Marshal(trees)
}

// digestObjects returns "" for objects that have no JSON form.
func digestObjects(objects []*unstructured.Unstructured) string {
	text, err := stableJSON(objects)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

func liveObjects(matches []match) (live []*unstructured.Unstructured) {
	for _, m := range matches {
		if m.live != nil {
			live = append(live, m.live)
		}
	}
	return live
}

// answers returns the served APIs that the templates asked about. Others may
// come and go, and the groups of the chart's own CRDs come with the release.
func answers(served, asked, crds []string) []string {
	all := slices.Contains(asked, "*")
	var found []string
	for _, api := range served {
		group, _, _ := strings.Cut(api, "/")
		if (all || slices.Contains(asked, api)) && !slices.ContainsFunc(crds, func(kind string) bool { return schema.ParseGroupKind(kind).Group == group }) {
			found = append(found, api)
		}
	}
	slices.Sort(found)
	return found
}
