package repo

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
)

// stringify turns the scalars of a JSON tree into text, in place.
func stringify(tree any) any {
	switch tree := tree.(type) {
	case map[string]any:
		for key, value := range tree {
			tree[key] = stringify(value)
		}
	case []any:
		for i, value := range tree {
			tree[i] = stringify(value)
		}
	case bool, json.Number:
		return fmt.Sprint(tree)
	}
	return tree
}

func entryOf(tree any) (Entry, error) {
	fields, ok := tree.(map[string]any)
	if !ok {
		return Entry{}, errors.New("the entry has no fields")
	}
	created := timeOf(fields["created"])
	delete(fields, "created")
	asBool(fields, "deprecated")
	asBool(fields, "removed")
	dependencies, _ := fields["dependencies"].([]any)
	for _, dependency := range dependencies {
		if fields, ok := dependency.(map[string]any); ok {
			asBool(fields, "enabled")
		}
	}
	var e Entry
	err := convert(fields, &e)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Entry{}, fmt.Errorf("%s has the wrong type", strings.TrimPrefix(mismatch.Field, "Metadata."))
	}
	switch {
	case err != nil:
		return Entry{}, err
	case e.Name == "" || strings.ContainsAny(e.Name, `/\`):
		return Entry{}, fmt.Errorf("%q is not a chart name", e.Name)
	case !versions.Valid(e.Version):
		return Entry{}, fmt.Errorf("%q is not a version", e.Version)
	}
	e.Created = created
	return e, nil
}

func asBool(fields map[string]any, key string) {
	if text, ok := fields[key].(string); ok {
		fields[key] = slices.Contains([]string{"true", "yes", "on", "y"}, strings.ToLower(text))
	}
}

// timeOf gives the zero time for anything but RFC 3339: a time only informs.
func timeOf(value any) time.Time {
	text, _ := value.(string)
	t, _ := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
	return t
}

func convert(tree, into any) error {
	data, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
