package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Masked returns a copy that is safe to show, and cannot be committed. In a Secret
// every value is hidden, in the last-applied annotation too; a value that changes gets
// different placeholders in Live and in Result, so that a diff of the two still shows
// its key.
func (c *Change) Masked() *Change {
	if c == nil {
		return nil
	}
	masked := *c
	masked.steps = nil
	if !c.Object.isSecret() {
		return &masked
	}
	hidden := secretsOf(c.Live, c.Result)
	masked.Fields = slices.Clone(c.Fields)
	for i, field := range c.Fields {
		masked.Fields[i].Before = maskField(field.Path, field.Before, redact.Before, hidden)
		masked.Fields[i].After = maskField(field.Path, field.After, redact.After, hidden)
	}
	masked.Conflicts = slices.Clone(c.Conflicts)
	for i, conflict := range c.Conflicts {
		masked.Conflicts[i] = conflict.masked(hidden)
	}
	masked.Live = maskSecret(c.Live, c.Result, redact.Before, hidden)
	masked.Result = maskSecret(c.Result, c.Live, redact.After, hidden)
	return &masked
}

func (c Conflict) masked(hidden *redact.Set) Conflict {
	if c.Object.isSecret() {
		c.Live = maskField(c.Path, c.Live, redact.Before, hidden)
		c.Desired = maskField(c.Path, c.Desired, redact.After, hidden)
	}
	return c
}

// maskField hides the value at a path of a Secret, unless the path is known to
// be harmless. So a value under a mistyped "stringdata" is hidden too.
func maskField(path merge.Path, value any, marker string, hidden *redact.Set) any {
	under := func(names ...string) bool { return path.HasPrefix(merge.FieldPath(names...)) }
	text, isText := value.(string)
	switch {
	case value == nil:
		return nil
	case under("metadata", "annotations") && isText && !under("metadata", "annotations", LastAppliedAnnotation):
		// Other tools also keep a copy of the object in an annotation.
		if hidden.Key(text) != text || containsAny(text, `"data":`, `"stringData":`) {
			return marker
		}
		return value
	case under("metadata", "annotations"):
		return marker
	case under("metadata"), under("type"), under("immutable"), under("apiVersion"), under("kind"):
		return value
	}
	return marker
}

// maskSecret hides the values of one side of a change to a Secret.
func maskSecret(secret, other *unstructured.Unstructured, marker string, hidden *redact.Set) *unstructured.Unstructured {
	if secret == nil {
		return nil
	}
	var mask func(value any, keys ...string) any
	mask = func(value any, keys ...string) any {
		if fields, ok := value.(map[string]any); ok && (len(keys) < 2 || len(keys) == 2 && keys[0] == "metadata") {
			masked := make(map[string]any, len(fields))
			for key, item := range fields {
				masked[key] = mask(item, append(slices.Clip(keys), key)...)
			}
			return masked
		}
		if other == nil || sameValue(value, nested.Value(other.Object, keys...)) {
			return maskField(merge.FieldPath(keys...), value, redact.Marker, hidden)
		}
		return maskField(merge.FieldPath(keys...), value, marker, hidden)
	}
	return &unstructured.Unstructured{Object: mask(secret.Object).(map[string]any)}
}
