package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/jsonscan"
)

// ErrIncomplete reports a record that lacks some of its parts.
var ErrIncomplete = errors.New("parts of the release record are missing")

// Incomplete reports whether the record's writer stopped before it had stored
// all parts of a large record. Nothing is applied before that. Such a revision
// can be updated and deleted, but not deployed again: its chart's content, and
// perhaps its manifest and values, are empty.
func (r *Release) Incomplete() bool {
	return r != nil && r.Chart.shared != nil && r.Chart.shared.incomplete != nil
}

// PartNames returns the names of the parts that a decoded head refers to. A
// record that was stored whole has none.
func (Codec) PartNames(head *Release) ([]string, error) {
	idx, err := head.readIndex()
	if err != nil {
		return nil, err
	}
	return append(idx.partNames(), head.Chart.subchartParts.partNames()...), nil
}

func (idx *index) partNames() []string {
	if idx == nil {
		return nil
	}
	return slices.Concat(idx.Chart.partNames(), idx.Manifest.partNames(), idx.Rest.partNames())
}

// Join reverses Split, also after Helm has rewritten or copied the head. If
// parts are missing from a pending or failed revision, the result is Incomplete;
// from one that was deployed, the error is ErrIncomplete.
func (c Codec) Join(head *Release, parts []Part) (*Release, error) {
	idx, err := head.readIndex()
	if err != nil {
		return nil, err
	}
	found := byName(parts)
	if head = head.joinSubcharts(found, c.maxSize()); idx == nil {
		return head, nil
	}
	r := *head
	if idx.Manifest != nil {
		r.Manifest = ""
		r.Hooks = slices.DeleteFunc(slices.Clone(r.Hooks), func(h Hook) bool { return h.Kind == stubKind })
		if len(r.Hooks) == 0 {
			r.Hooks = nil
		}
	}
	for _, name := range idx.partNames() {
		if len(found[name]) > 0 {
			continue
		}
		if !r.Status.IsPending() && r.Status != Failed && !idx.Abandoned {
			return nil, fmt.Errorf("%w, %s among them", ErrIncomplete, name)
		}
		idx.Abandoned = true
		r.Chart.shared = &shared{content: head.Chart.shared.content, incomplete: idx}
		return &r, nil
	}

	room := c.maxSize()
	restore := []func(*segment) error{r.setContent, r.setManifest, r.setRest}
	for i, b := range []*blob{idx.Chart, idx.Manifest, idx.Rest} {
		if b == nil {
			continue
		}
		s, err := b.open(found, room)
		if errors.As(err, new(*TooLargeError)) {
			return nil, &TooLargeError{Limit: c.maxSize()}
		}
		if err == nil {
			err = restore[i](s)
		}
		if err != nil {
			return nil, fmt.Errorf("part %s and those after it: %w", b.partName(0), err)
		}
		room -= len(s.text)
	}
	return &r, nil
}

func byName(parts []Part) map[string][]byte {
	found := map[string][]byte{}
	for _, p := range parts {
		found[p.Name] = p.Data
	}
	return found
}

func (b *blob) open(parts map[string][]byte, limit int) (*segment, error) {
	chunks := make([][]byte, b.Count)
	for i := range chunks {
		chunks[i] = parts[b.partName(i)]
	}
	file := slices.Concat(chunks...)
	if sha256Hex(file) != b.SHA256 {
		return nil, errors.New("the content does not match its digest")
	}
	return unpackSegment(file, limit)
}

func (r *Release) setContent(s *segment) error {
	for _, err := range jsonscan.Members(members(s.text).object()) {
		if err != nil {
			return err
		}
	}
	r.Chart.shared = storedContent(s)
	return nil
}

// setRest reverses takeRest. Helm reorders hooks, so they are matched by stub.
func (r *Release) setRest(s *segment) (err error) {
	var moved rest
	if err := json.Unmarshal(s.text, &moved); err != nil {
		return err
	}
	manifests := map[string]string{}
	for i, manifest := range moved.Hooks {
		manifests[hookStub(i)] = manifest
	}
	r.Notes, r.Hooks = moved.Notes, slices.Clone(r.Hooks)
	for i, h := range r.Hooks {
		if manifest, ok := manifests[h.Manifest]; ok {
			r.Hooks[i].Manifest = manifest
		}
	}
	r.Values, err = decodeValues(raw(moved.Values), moved.Integers)
	return err
}
