package release

import (
	"errors"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// AllValues returns the user's values laid over the stored chart's defaults,
// where a null removes a default. The result is the caller's own.
func (r *Release) AllValues() (map[string]any, error) {
	if r == nil {
		return nil, errors.New("the record is nil")
	}
	content, err := r.Chart.Content()
	if err != nil {
		return nil, err
	}
	return overlay(content.Values, r.Values), nil
}

func overlay(defaults, user map[string]any) map[string]any {
	if defaults == nil {
		defaults = map[string]any{}
	}
	for key, value := range user {
		old, hadDefault := defaults[key]
		oldMap, wasMap := old.(map[string]any)
		if newMap, isMap := value.(map[string]any); isMap && wasMap {
			defaults[key] = overlay(oldMap, newMap)
		} else if value == nil && hadDefault {
			delete(defaults, key)
		} else {
			defaults[key] = yamltree.Copy(value)
		}
	}
	return defaults
}
