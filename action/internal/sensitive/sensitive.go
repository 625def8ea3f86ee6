// Package sensitive works out which of a release's texts are secret, from its
// records alone, and masks changes.
package sensitive

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/valuepath"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// Sources are what the secrets of an operation are learnt from.
type Sources struct {
	// Records are the revisions involved. Nil ones are passed over.
	Records []*release.Release
	// Objects are those at hand, live or wanted. Their names are public.
	Objects []*unstructured.Unstructured
	// Defaults are the chart's values, if they are known.
	Defaults map[string]any
}

// Set returns the values of the Secrets, the chart's values that reach one or are
// marked as sensitive, what is named like a credential, and what lookup read from
// a Secret.
func (from Sources) Set() *redact.Set {
	records := slices.DeleteFunc(slices.Clone(from.Records), func(r *release.Release) bool { return r == nil })
	var c contents
	var paths []string
	for _, r := range records {
		c.addManifest(r.Manifest)
		for _, h := range r.Hooks {
			c.addManifest(h.Manifest)
		}
		c.values = append(c.values, r.Sensitive.LookedUp...)
		paths = append(paths, r.Sensitive.Paths...)
	}
	var named []string
	for _, o := range from.Objects {
		if o != nil && !c.addObject(o.Object) {
			named = append(named, redact.CredentialsInObject(o.Object)...)
		}
	}
	for _, r := range records {
		named = append(named, redact.CredentialsInValues(r.Values)...)
	}
	set := &redact.Set{}
	if len(c.values)+len(c.documents)+len(paths)+len(named) == 0 {
		return set
	}
	from.addNames(set, records)
	for _, value := range slices.Concat(c.values, named) {
		set.Add(value)
	}
	var given []string
	for _, r := range records {
		eachText(r.Values, nil, func(_ []string, text string) { given = append(given, text) })
		addMarked(set, r.Values, paths)
	}
	// Most defaults in a Secret are settings, such as a log format.
	eachText(from.Defaults, nil, func(path []string, text string) {
		if redact.NamedLikeCredential(path[len(path)-1]) || strings.ContainsAny(text, "0123456789") && !strings.ContainsAny(text, "/ ") {
			given = append(given, text)
		}
	})
	addMarked(set, from.Defaults, paths)
	c.addThoseWithin(set, given)
	return set
}

func (from Sources) addNames(set *redact.Set, records []*release.Release) {
	for _, r := range records {
		set.Public(r.Name)
		set.Public(r.Namespace)
		set.Public(r.Chart.Metadata.Name)
	}
	for _, o := range from.Objects {
		if o != nil {
			set.Public(o.GetName())
			set.Public(o.GetNamespace())
			set.Public(o.GetKind())
		}
	}
}

// Used returns what the objects, hooks and notes hold of some secrets, and so
// nothing that their record does not hold already.
func Used(secrets []string, rendered *render.Result) []string {
	if len(secrets) == 0 {
		return nil
	}
	var set redact.Set
	for _, secret := range secrets {
		set.Add(secret)
	}
	texts := []string{rendered.Manifest, rendered.Notes} // the manifest for its comments
	for _, o := range rendered.Objects {
		texts = append(texts, redact.Scalars(o.Object)...)
	}
	for _, h := range rendered.Hooks {
		texts = append(append(texts, h.Text), redact.Scalars(h.Object.Object)...)
	}
	return set.Found(texts...)
}

// addMarked adds all values at or below the paths, which are as --set takes them.
func addMarked(set *redact.Set, values map[string]any, paths []string) {
	if len(paths) == 0 {
		return
	}
	eachText(values, nil, func(path []string, text string) {
		if valuepath.Within(path, paths) {
			set.AddPieces(text)
			set.Force(text)
		}
	})
}

// eachText visits the strings and numbers of a tree. The path is reused.
func eachText(tree any, path []string, visit func(path []string, text string)) {
	switch v := tree.(type) {
	case nil, bool:
	case map[string]any:
		for key, item := range v {
			eachText(item, append(path, key), visit)
		}
	case []any:
		for i, item := range v {
			eachText(item, append(path, "["+strconv.Itoa(i)+"]"), visit)
		}
	default:
		for _, text := range redact.Scalars(v) {
			visit(path, text)
		}
	}
}

// contents is what some Secrets hold.
type contents struct {
	values []string
	// documents are the Secrets as they were written, and metadata is their public part.
	documents, metadata []string
	seen                map[string]bool
}

func (c *contents) addManifest(manifest string) {
	if c.seen == nil {
		c.seen = map[string]bool{}
	}
	for _, text := range yamltree.Split(manifest, func(line string) (int, bool) { return len("---"), strings.HasPrefix(line, "---") }) {
		if !redact.MayHoldSecret(text) || c.seen[text] {
			continue
		}
		c.seen[text] = true
		tree, err := yamltree.Decode([]byte(text), yamltree.Integers)
		if object, _ := tree.(map[string]any); c.addObject(object) || err != nil {
			c.documents = append(c.documents, text)
		}
	}
}

func (c *contents) addObject(object map[string]any) (isSecret bool) {
	secrets := redact.Secrets(object)
	for _, secret := range secrets {
		c.values = append(c.values, redact.Values(secret)...)
		c.metadata = append(c.metadata, redact.Scalars(nested.Value(secret, "metadata", "labels"))...)
		c.metadata = append(c.metadata, redact.Scalars(nested.Value(secret, "metadata", "annotations"))...)
	}
	return len(secrets) > 0
}

// addThoseWithin adds the candidates that are part of a Secret's value, and those
// that were written into a Secret and did not come out as one value.
func (c *contents) addThoseWithin(set *redact.Set, candidates []string) {
	if len(c.values)+len(c.documents) == 0 {
		return
	}
	values, documents, metadata := strings.Join(c.values, "\x00"), strings.Join(c.documents, "\x00"), strings.Join(c.metadata, "\x00")
	inValues := redact.Within(values, candidates)
	var unquoted []string
	for _, text := range candidates {
		if inValues[text] {
			set.Add(text)
		} else if redact.BreaksYAML(text) {
			unquoted = append(unquoted, text)
		}
	}
	inMetadata := redact.Within(metadata, unquoted)
	for text := range redact.Within(documents, unquoted) {
		if !inMetadata[text] {
			set.AddPieces(text)
		}
	}
}
