package apply

import (
	"encoding/base64"
	"maps"
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// normalize returns what an object asks for, in the terms in which the server
// stores it, so that every method can compare, own and remove the same fields.
// The result shares with the object whatever did not change.
func normalize(object map[string]any, kind servedKind) map[string]any {
	tree := maps.Clone(object)
	if kind.hasStatus {
		delete(tree, "status")
	}
	if metadata := maps.Clone(nested.Map(tree, "metadata")); metadata != nil {
		for _, key := range kinds.ServerMetadata {
			delete(metadata, key)
		}
		if !kind.Namespaced {
			delete(metadata, "namespace")
		}
		tree["metadata"], _ = withoutNulls(metadata, "metadata")
	}
	if hasFixedSchema(kind.Resource) {
		pruned, _ := withoutNulls(tree, "")
		tree = pruned.(map[string]any)
	} else if replicas, set := nested.Map(tree, "spec")["replicas"]; set && replicas == nil {
		tree = without(tree, "spec", "replicas")
	}
	if kind.Group == "" && kind.Kind == "Secret" {
		foldStringData(tree)
	}
	// The rules of an aggregated role are its controller's; [] is a placeholder.
	if rules, ok := tree["rules"].([]any); ok && len(rules) == 0 && kind.Kind == "ClusterRole" && tree["aggregationRule"] != nil {
		delete(tree, "rules")
	}
	return tree
}

// hasFixedSchema reports whether a kind has no place where null is a value.
func hasFixedSchema(kind Resource) bool {
	return kind.isBuiltIn() && kind.Kind != "CustomResourceDefinition" && kind.Kind != "ControllerRevision"
}

// withoutNulls drops each null field, which a template leaves where it has
// nothing to say; sent along, it would claim the field and reset it. In a map of
// strings the key matters, and the server stores "" for it.
func withoutNulls(value any, name string) (result any, changed bool) {
	switch value := value.(type) {
	case map[string]any:
		fields := value
		for key, item := range value {
			pruned, differs := withoutNulls(item, key)
			if item != nil && !differs {
				continue
			}
			if !changed {
				fields, changed = maps.Clone(value), true
			}
			switch {
			case item != nil:
				fields[key] = pruned
			case isStringMap(name, key):
				fields[key] = ""
			default:
				delete(fields, key)
			}
		}
		return fields, changed
	case []any:
		items := value
		for i, item := range value {
			if pruned, differs := withoutNulls(item, ""); differs {
				if !changed {
					items, changed = slices.Clone(value), true
				}
				items[i] = pruned
			}
		}
		return items, changed
	}
	return value, false
}

func isStringMap(name, key string) bool {
	switch name {
	case "labels", "annotations", "matchLabels", "nodeSelector", "data", "stringData", "binaryData", "parameters", "volumeAttributes":
		return true
	case "selector":
		return key != "matchLabels" && key != "matchExpressions"
	}
	return false
}

// foldStringData moves a Secret's stringData into data, as the server does. Sent
// as stringData, a key would have no owner in data, and could never be removed.
// Anything malformed stays where it is, for the server to name.
func foldStringData(secret map[string]any) {
	plain, ok := secret["stringData"].(map[string]any)
	if !ok || secret["data"] != nil && nested.Map(secret, "data") == nil {
		return
	}
	data := map[string]any{}
	maps.Copy(data, nested.Map(secret, "data"))
	for key, value := range plain {
		text, ok := value.(string)
		if !ok {
			return
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	delete(secret, "stringData")
	if len(data) > 0 {
		secret["data"] = data
	}
}
