package render

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// Labels returns a post-renderer that adds labels to the metadata of every object
// and hook. It changes no selector and no pod template, so it restarts no pod. An
// object that sets one of the labels keeps its own value, on which a selector may
// depend, and the result has a warning.
func Labels(labels map[string]string) PostRenderer {
	return addMetadata("labels", labels, func(key, value string) []string {
		return append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...)
	})
}

// Annotations is [Labels] for annotations.
func Annotations(annotations map[string]string) PostRenderer {
	return addMetadata("annotations", annotations, func(key, _ string) []string {
		if key == hookAnnotation {
			return []string{"it would turn every object into a hook"}
		}
		return validation.IsQualifiedName(strings.ToLower(key))
	})
}

func addMetadata(field string, entries map[string]string, validate func(key, value string) []string) PostRenderer {
	entries = maps.Clone(entries)
	keys := slices.Sorted(maps.Keys(entries))
	return PostRenderer{ID: idOf(field, entries), Func: func(ctx context.Context, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		for _, key := range keys {
			if problems := validate(key, entries[key]); len(problems) > 0 {
				return nil, fmt.Errorf("%w: %s: %q: %s", ErrInvalidInput, field, key, problems[0])
			}
		}
		for _, u := range withListItems(objects) {
			own := nested.Value(u.Object, "metadata", field)
			merged, isMap := own.(map[string]any)
			if own != nil && !isMap || len(keys) == 0 {
				continue // the server refuses what is not a map
			} else if merged == nil {
				merged = map[string]any{}
			}
			for _, key := range keys {
				if merged[key] == nil {
					merged[key] = entries[key]
				} else if textAt(merged, key) != entries[key] {
					postRunOf(ctx).warnf("%s keeps its own value for %s in its %s", Object{Unstructured: u}.label(), key, field)
				}
			}
			metadataOf(u)[field] = merged
		}
		return objects, nil
	}}
}

// idOf returns the ID of a ready-made post-renderer with the given settings.
func idOf(name string, settings ...any) string {
	return fmt.Sprintf("%s-%.8x", name, sha256.Sum256(fmt.Appendf(nil, "%q", settings)))
}

func metadataOf(u *unstructured.Unstructured) map[string]any {
	metadata := nested.Map(u.Object, "metadata")
	if metadata == nil {
		metadata = map[string]any{}
		u.Object["metadata"] = metadata
	}
	return metadata
}

// withListItems replaces each List, which only a hook can still be, by its items.
func withListItems(objects []*unstructured.Unstructured) (all []*unstructured.Unstructured) {
	for _, u := range objects {
		if !u.IsList() || !strings.HasSuffix(u.GetKind(), "List") {
			all = append(all, u)
			continue
		}
		for _, item := range nested.Maps(u.Object, "items") {
			all = append(all, withListItems([]*unstructured.Unstructured{{Object: item}})...)
		}
	}
	return all
}
