package report

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

var versionsPath = merge.FieldPath("spec", "versions")

// crdSummary says how the versions of a CRD change, in a few lines for each.
func crdSummary(before, after map[string]any) field {
	const most = 6
	f := field{Path: versionsPath.String()}
	addf := func(sign string, words ...string) {
		f.Lines = append(f.Lines, line{sign, oneLine(strings.Join(words, " "))})
	}
	old := map[string]map[string]any{}
	for _, version := range nested.Maps(before, "spec", "versions") {
		old[nested.Text(version, "name")] = version
	}
	for _, version := range nested.Maps(after, "spec", "versions") {
		name := nested.Text(version, "name")
		was := old[name]
		if delete(old, name); was == nil {
			addf("+", "version", name, "(served:", brief(version["served"])+", storage:", brief(version["storage"])+")")
			continue
		}
		for _, key := range changedKeys(was, version, "schema") {
			addf("-", name, key+":", brief(was[key]))
			addf("+", name, key+":", brief(version[key]))
		}
		var d schemaDiff
		d.compare("", nested.Map(was, "schema", "openAPIV3Schema"), nested.Map(version, "schema", "openAPIV3Schema"))
		for _, part := range []struct {
			sign, what string
			paths      []string
		}{{"-", "loses", d.removed}, {"+", "gains", d.added}, {"~", "validates or defaults differently", d.changed}} {
			if len(part.paths) > 0 {
				addf(part.sign, name, part.what, some(part.paths, most))
			}
		}
		if d.described > 0 {
			addf("~", name, "changes", plural(d.described, "description"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		addf("-", "version", name)
	}
	if len(f.Lines) == 0 {
		addf("~", "the order of the versions changes")
	}
	return f
}

// schemaDiff holds the paths of the properties that differ between two schemas.
type schemaDiff struct {
	added, removed, changed []string
	described               int
}

func (d *schemaDiff) compare(path string, before, after map[string]any) {
	if nested.Text(before, "description") != nested.Text(after, "description") {
		d.described++
	}
	skipped := []string{"description", "properties"}
	for _, key := range []string{"items", "additionalProperties"} {
		if was, is := nested.Map(before, key), nested.Map(after, key); was != nil && is != nil {
			skipped = append(skipped, key)
			d.compare(path+"[]", was, is)
		}
	}
	if keys := changedKeys(before, after, skipped...); len(keys) > 0 {
		d.changed = append(d.changed, strings.TrimSpace(strings.TrimPrefix(path, ".")+" ("+strings.Join(keys, ", ")+")"))
	}
	was, is := nested.Map(before, "properties"), nested.Map(after, "properties")
	for _, name := range keysOfBoth(was, is) {
		switch at := path + "." + name; {
		case was[name] == nil:
			d.added = append(d.added, at[1:])
		case is[name] == nil:
			d.removed = append(d.removed, at[1:])
		default:
			d.compare(at, nested.Map(was, name), nested.Map(is, name))
		}
	}
}

func keysOfBoth(a, b map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func changedKeys(before, after map[string]any, except ...string) []string {
	return slices.DeleteFunc(keysOfBoth(before, after), func(key string) bool {
		return slices.Contains(except, key) || reflect.DeepEqual(before[key], after[key])
	})
}
