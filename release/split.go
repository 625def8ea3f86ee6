package release

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/fairlead-sdk/fairlead/internal/jsonscan"
)

// Part is a piece of a record that was too large to store whole. Its name
// follows from the content, so revisions share the parts that they have in
// common.
type Part struct {
	Name string // lower-case letters, digits and a dot
	Data []byte
	// Optional is set by Split on the parts that hold subcharts. A record is valid
	// without them, so failing to store one need not fail the write.
	Optional bool
}

const (
	// indexFile is the only file in a head's chart. Helm keeps a chart's files
	// when it rewrites or copies a record, and drops them with the chart when it
	// upgrades; that holds for no label, annotation or unknown field.
	indexFile = ".fairlead/parts.json"
	// stubKind is a kind that no cluster serves. Helm stops at it with an error,
	// whereas it would take an empty manifest as the release's real content.
	stubKind = "ReleaseTooLargeForHelm"
	stubText = "apiVersion: fairlead.invalid/v1\nkind: " + stubKind + "\nmetadata:\n  name: use-fairlead-for-this-release\n"
)

// index lists what was moved out of a head.
type index struct {
	Format   int   `json:"format"`
	Chart    *blob `json:"chart"`
	Manifest *blob `json:"manifest,omitempty"`
	Rest     *blob `json:"rest,omitempty"`
	// Abandoned says that the parts were never all written.
	Abandoned bool `json:"abandoned,omitempty"`
}

// blob describes a gzip file that is stored in parts.
type blob struct {
	SHA256 string `json:"sha256"`
	Count  int    `json:"count"`
}

func (b *blob) partName(i int) string { return fmt.Sprintf("%.32s-%d.%d", b.SHA256, b.Count, i) }

func (b *blob) partNames() (names []string) {
	for i := 0; b != nil && i < b.Count; i++ {
		names = append(names, b.partName(i))
	}
	return names
}

func (b *blob) valid() bool { return b.Count >= 1 && b.Count <= 1<<16 }

// rest holds what leaves the head last.
type rest struct {
	Values   json.RawMessage `json:"config,omitempty"`
	Integers []string        `json:"integers,omitempty"`
	Notes    string          `json:"notes,omitempty"`
	Hooks    []string        `json:"hooks,omitempty"` // manifests, by the number in their stubs
}

func hookStub(i int) string { return fmt.Sprintf("# fairlead hook %d\n%s", i, stubText) }

// Split encodes a record for a store whose objects hold at most limit bytes. If
// the payload fits, that is the head and there are no parts. Otherwise it moves
// out, until the head fits: the subcharts, which Helm does not store; the chart's
// templates, files and schema, which Helm does not need; the manifest; and values,
// notes and hooks. Once the manifest has moved, Helm lists the release but refuses
// to change it. Subcharts over 128 KiB move out even if they would fit.
func (c Codec) Split(r *Release, limit int) (head []byte, parts []Part, err error) {
	segments, err := c.segments(r)
	if err != nil {
		return nil, nil, err
	}
	hasSubcharts := len(segments) > subchartsSegment
	if !hasSubcharts || len(segments[subchartsSegment].text) <= maxInlineSubcharts {
		if head = fit(segments, limit); head != nil {
			return head, nil, nil
		}
	}
	if r.Incomplete() && r.Chart.subcharts != nil {
		return c.Split(r.withoutSubcharts(), limit)
	}
	if r.Incomplete() || limit <= 0 {
		return nil, nil, &TooLargeError{Limit: limit}
	}
	move := func(s *segment) *blob {
		chunks := slices.Collect(slices.Chunk(pack(fast, s), limit))
		b := &blob{SHA256: s.sum(), Count: len(chunks)}
		for i, data := range chunks {
			parts = append(parts, Part{Name: b.partName(i), Data: data})
		}
		return b
	}

	left, idx := *r, index{Format: 1}
	left.Chart.subcharts = nil
	if hasSubcharts {
		left.Chart.subchartParts = move(segments[subchartsSegment])
	}
	subchartParts := len(parts)
	for i := range parts {
		parts[i].Optional = true
	}
	for step := range 4 {
		switch step {
		case 1:
			idx.Chart = move(segments[contentSegment])
		case 2:
			idx.Manifest = move(segments[manifestSegment])
		case 3:
			s, err := left.takeRest()
			if err != nil {
				return nil, nil, err
			}
			idx.Rest = move(s)
		}
		small := &left
		if step > 0 {
			small = left.head(idx)
		}
		if head, err = small.fit(limit); head != nil || err != nil {
			return head, parts, err
		}
		if step == 1 {
			// It matters more that Helm can go on than that the chart can be rendered again.
			small = small.withoutSubcharts()
			small.Inputs.Rendering = nil
			if head, err = small.fit(limit); head != nil || err != nil {
				return head, parts[subchartParts:], err
			}
		}
	}
	return nil, nil, fmt.Errorf("even without its content, %w", &TooLargeError{Limit: limit})
}

func (r *Release) fit(limit int) ([]byte, error) {
	segments, err := r.segments()
	if err != nil {
		return nil, err
	}
	return fit(segments, limit), nil
}

// fit returns the payload if it is within limit. Near the limit it compresses as
// hard as Helm does, so that what Helm could store whole is stored whole.
func fit(segments []*segment, limit int) []byte {
	for _, e := range []effort{fast, best} {
		size := base64.StdEncoding.EncodedLen(packedSize(e, segments...))
		if size <= limit {
			return base64.StdEncoding.AppendEncode(nil, pack(e, segments...))
		}
		if size/4*3 > limit { // harder compression does not gain that much
			break
		}
	}
	return nil
}

// takeRest moves values, notes and the hooks' manifests out of r.
func (r *Release) takeRest() (*segment, error) {
	values, integers, err := encodeValues(r.Values)
	if err != nil {
		return nil, err
	}
	moved := rest{Values: json.RawMessage(values), Integers: integers, Notes: r.Notes}
	r.Values, r.Notes, r.Hooks = nil, "", slices.Clone(r.Hooks)
	for i := range r.Hooks {
		moved.Hooks = append(moved.Hooks, r.Hooks[i].Manifest)
		r.Hooks[i].Manifest = hookStub(i)
	}
	text, err := json.Marshal(moved)
	return &segment{text: text}, err
}

// head returns a copy of r that holds idx, and stubs for what idx lists.
func (r *Release) head(idx index) *Release {
	h := *r
	listed, _ := json.Marshal(idx) // holds only strings and numbers
	files, _ := json.Marshal([]file{{Name: indexFile, Data: listed}})
	content := append([]byte(`,"files":`), files...)
	if s, err := r.Chart.segment(); err == nil && idx.Rest == nil {
		for m := range jsonscan.Members(members(s.text).object()) {
			if m.Key == "values" || m.Key == "lock" {
				content = append(append(content, ','), m.Text...)
			}
		}
	}
	h.Chart.shared = storedContent(&segment{text: content})
	if idx.Manifest == nil {
		h.Chart.shared.manifest.Store(&encodedManifest{r.Manifest, r.manifestSegment()})
		return &h
	}
	h.Manifest = fmt.Sprintf("---\n# This manifest is too large for Helm. fairlead keeps it in %d parts, with SHA-256 %s.\n%s",
		idx.Manifest.Count, idx.Manifest.SHA256, stubText)
	h.Hooks = append(slices.Clip(h.Hooks), Hook{Name: "use-fairlead-for-this-release", Kind: stubKind, Path: indexFile,
		Manifest: stubText, Events: []string{"pre-delete", "test"}, Weight: math.MinInt32})
	return &h
}

// readIndex returns nil if r is not a head.
func (r *Release) readIndex() (*index, error) {
	if r == nil {
		return nil, errNotARecord
	}
	s, err := r.Chart.segment()
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(s.text, []byte(indexFile)) {
		return nil, nil
	}
	var templates, listed raw
	if _, err := readObject(members(s.text).object(), []field{{"templates", &templates}, {"files", &listed}}); err != nil {
		return nil, err
	}
	if len(templates) > len("null") { // a real chart that happens to use the name
		return nil, nil
	}
	var files []file
	if err := json.Unmarshal(listed.orNull(), &files); err != nil || len(files) != 1 || files[0].Name != indexFile {
		return nil, err
	}
	var idx index
	if err := json.Unmarshal(files[0].Data, &idx); err != nil {
		return nil, fmt.Errorf("%s: %w", indexFile, err)
	}
	if idx.Format != 1 {
		return nil, fmt.Errorf("the record's parts have format %d, which needs a newer fairlead", idx.Format)
	}
	for _, b := range []*blob{idx.Chart, idx.Manifest, idx.Rest} {
		if idx.Chart == nil || b != nil && !b.valid() {
			return nil, errors.New(indexFile + " is damaged")
		}
	}
	return &idx, nil
}
