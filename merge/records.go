package merge

import (
	"encoding/json"
	"errors"
	"strings"
	"time"
)

// record is an entry of managedFields, with its FieldsV1 tree as it was read.
// Each key of that tree is "f:" and a field's name, or an item's [node.id].
type record struct {
	Owner
	index  int
	fields map[string]any
}

var errNotFields = errors.New("fieldsV1 is not a set of fields")

func badRecord(index int, err error) error {
	at := trail(FieldPath("metadata", "managedFields").steps)
	at.push(step{kind: indexStep, index: index})
	return &InvalidError{Input: liveInput, Path: at.path(), Reason: err.Error()}
}

func readRecords(live map[string]any) ([]record, error) {
	raw := managedFields(live)
	items, ok := raw.([]any)
	if !ok && raw != nil {
		return nil, &InvalidError{Input: liveInput, Path: FieldPath("metadata", "managedFields"), Reason: "expected a list, found " + describe(raw)}
	}
	var records []record
	for i, item := range items {
		if fields, ok := item.(map[string]any); ok && len(fields) == 0 {
			continue // the marker that clears managedFields
		}
		r, err := readRecord(asMap(item))
		if err != nil {
			return nil, badRecord(i, err)
		}
		r.index = i
		records = append(records, r)
	}
	return records, nil
}

func readRecord(source map[string]any) (r record, err error) {
	r.Owner = Owner{
		Manager: asString(source["manager"]), Operation: asString(source["operation"]),
		Subresource: asString(source["subresource"]), APIVersion: asString(source["apiVersion"]),
	}
	if r.Operation != OperationApply && r.Operation != OperationUpdate {
		return r, errors.New("operation is neither Apply nor Update")
	}
	if t := source["fieldsType"]; t != nil && t != "FieldsV1" {
		return r, errors.New("fieldsType is not FieldsV1")
	}
	if t := source["time"]; t != nil {
		if r.Time, err = time.Parse(time.RFC3339, asString(t)); err != nil {
			return r, errors.New("time is not in RFC 3339 form")
		}
	}
	if fields := source["fieldsV1"]; fields != nil && !isFieldTree(fields) {
		return r, errNotFields
	}
	r.fields = asMap(source["fieldsV1"])
	return r, nil
}

func isFieldTree(v any) bool {
	tree, ok := v.(map[string]any)
	for id, below := range tree {
		isItem := strings.HasPrefix(id, "k:") || strings.HasPrefix(id, "v:")
		if isItem && !json.Valid([]byte(id[2:])) || !isFieldTree(below) {
			return false
		}
	}
	return ok
}

// recordsBelow returns the records that own something at one child of the
// place where they stand, moved down to that child. It appends them to records,
// so a walk uses one slice as a stack: the result lasts until the next call with
// the same records.
func recordsBelow(records []record, id string) []record {
	below := records[len(records):]
	for _, r := range records {
		if r.fields = asMap(r.fields[id]); r.fields != nil {
			below = append(below, r)
		}
	}
	return below
}

// ownsItself reports whether a record owns the place where it stands, and not
// only things below it.
func (r record) ownsItself() bool { return len(r.fields) == 0 || r.fields["."] != nil }
