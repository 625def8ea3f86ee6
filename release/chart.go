package release

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/jsonscan"
)

// Chart is a record's copy of the chart. Metadata and Content are what Helm
// stores, which leaves out the subcharts. Those are kept beside them, for Load.
// All but Metadata stays encoded until it is needed.
type Chart struct {
	Metadata chart.Metadata

	storedMetadata raw
	shared         *shared
	// subcharts gives the value of subchartsKey. If that is in parts instead,
	// subchartParts names them, and readSubcharts may be able to read them.
	subcharts     func() (*segment, error)
	subchartParts *blob
	readSubcharts func(context.Context) (*segment, error)
}

// shared is the encoded form of a chart, common to all copies of the Chart.
type shared struct {
	content func() (*segment, error) // the members after "metadata"
	// manifest is the last manifest encoded beside this chart. It lives here
	// because the Chart is what all copies of a Release have in common.
	manifest atomic.Pointer[encodedManifest]
	// incomplete marks a record that Join could not put together.
	incomplete *index
}

// Content is all of a stored chart but its metadata.
type Content struct {
	Lock      *chart.Lock
	Templates []chart.File
	Files     []chart.File
	Values    map[string]any // the defaults
	Schema    []byte
}

// ChartOf returns the record's copy of a resolved chart. It is encoded when
// first needed.
func ChartOf(r *chart.Resolved) Chart {
	if r == nil {
		return Chart{}
	}
	stored := lazyChart(r.Metadata, func() Content {
		c := r.Chart
		if c == nil {
			return Content{}
		}
		return Content{Lock: c.Lock(), Templates: c.Templates(), Files: c.Files(), Values: r.Defaults(), Schema: c.Schema()}
	})
	stored.subcharts = subchartsOf(r.Chart)
	return stored
}

// NewChart returns a Chart with the given content, which must not be changed
// afterwards.
func NewChart(metadata chart.Metadata, content Content) Chart {
	return lazyChart(metadata, func() Content { return content })
}

func lazyChart(metadata chart.Metadata, content func() Content) Chart {
	return Chart{Metadata: metadata, shared: &shared{content: sync.OnceValues(func() (*segment, error) {
		text, err := content().encode()
		return &segment{text: text}, err
	})}}
}

func storedContent(s *segment) *shared {
	return &shared{content: func() (*segment, error) { return s, nil }}
}

// file is a chart.File with Helm's JSON keys.
type file struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

func chartFiles(stored []file) []chart.File {
	var files []chart.File
	for _, f := range stored {
		files = append(files, chart.File(f))
	}
	return files
}

type contentJSON struct {
	Lock      *chart.Lock     `json:"lock"`
	Templates []file          `json:"templates"`
	Values    json.RawMessage `json:"values"`
	Schema    []byte          `json:"schema"`
	Files     []file          `json:"files"`
}

// encode returns the content as JSON members, each after a comma. It goes file by
// file, since json.Marshal would hold a large chart three times over.
func (c Content) encode() ([]byte, error) {
	values, err := json.Marshal(c.Values)
	if err != nil {
		return nil, fmt.Errorf("the chart's values: %w", err)
	}
	lock, err := json.Marshal(c.Lock)
	if err != nil {
		return nil, err
	}
	schema, _ := json.Marshal(c.Schema) // all bytes have a JSON form
	const keys = 64                     // more than those of the content, or of a file
	size := len(lock) + len(values) + len(schema) + keys
	for _, f := range slices.Concat(c.Templates, c.Files) {
		size += len(f.Name) + base64.StdEncoding.EncodedLen(len(f.Data)) + keys
	}
	text := appendFiles(fmt.Appendf(make([]byte, 0, size), `,"lock":%s,"templates":`, lock), c.Templates)
	return appendFiles(fmt.Appendf(text, `,"values":%s,"schema":%s,"files":`, values, schema), c.Files), nil
}

func appendFiles(text []byte, files []chart.File) []byte {
	if len(files) == 0 {
		return append(text, "null"...)
	}
	before := byte('[')
	for _, f := range files {
		item, _ := json.Marshal(file(f)) // a string and bytes
		text, before = append(append(text, before), item...), ','
	}
	return append(text, ']')
}

func (c Chart) segment() (*segment, error) {
	if c.shared == nil {
		return &segment{}, nil
	}
	return c.shared.content()
}

// Content decodes the chart's files and default values. The result is the
// caller's own.
func (c Chart) Content() (Content, error) {
	s, err := c.segment()
	if err != nil {
		return Content{}, err
	}
	var stored contentJSON
	if err := json.Unmarshal(members(s.text).object(), &stored); err != nil {
		return Content{}, fmt.Errorf("decoding the stored chart: %w", err)
	}
	values, err := decodeValues(raw(stored.Values), nil)
	if err != nil {
		return Content{}, fmt.Errorf("decoding the stored chart's values: %w", err)
	}
	return Content{Lock: stored.Lock, Templates: chartFiles(stored.Templates),
		Files: chartFiles(stored.Files), Values: values, Schema: stored.Schema}, nil
}

// Equal reports whether two charts have the same metadata, templates, files,
// default values and schema, whichever tool stored them. A chart that cannot be
// decoded equals only its copies.
func (c Chart) Equal(other Chart) bool {
	if !sameJSON(c.Metadata, other.Metadata) {
		return false
	}
	s, err1 := c.segment()
	t, err2 := other.segment()
	if err1 == nil && err2 == nil && bytes.Equal(s.text, t.text) {
		return true
	}
	a, err1 := c.Content()
	b, err2 := other.Content()
	return err1 == nil && err2 == nil && sameFiles(a.Templates, b.Templates) && sameFiles(a.Files, b.Files) &&
		bytes.Equal(a.Schema, b.Schema) && (len(a.Values)+len(b.Values) == 0 || reflect.DeepEqual(a.Values, b.Values))
}

func sameJSON(a, b chart.Metadata) bool {
	x, err1 := json.Marshal(a)
	y, err2 := json.Marshal(b)
	return err1 == nil && err2 == nil && bytes.Equal(x, y)
}

// sameFiles sorts its arguments.
func sameFiles(a, b []chart.File) bool {
	byName := func(x, y chart.File) int { return strings.Compare(x.Name, y.Name) }
	slices.SortFunc(a, byName)
	slices.SortFunc(b, byName)
	return slices.EqualFunc(a, b, func(x, y chart.File) bool { return x.Name == y.Name && bytes.Equal(x.Data, y.Data) })
}

func parseChart(object raw) (Chart, error) {
	var c Chart
	var content [][]byte
	for m, err := range jsonscan.Members(object) {
		if err != nil {
			return Chart{}, err
		}
		if m.Key == "metadata" {
			c.storedMetadata = m.Value
		} else {
			content = append(content, m.Text)
		}
	}
	if err := json.Unmarshal(c.storedMetadata.orNull(), &c.Metadata); err != nil {
		return Chart{}, fmt.Errorf("metadata: %w", err)
	}
	// A run that changes nothing never needs it.
	c.shared = &shared{content: sync.OnceValues(func() (*segment, error) { return &segment{text: joinMembers(object, content)}, nil })}
	return c, nil
}

// joinMembers puts a comma before each of some members of an object. Where the
// object ends with just that text, as a record's chart does, nothing is copied.
func joinMembers(object raw, texts [][]byte) []byte {
	comma, inner := []byte(","), bytes.TrimSuffix(object, []byte("}"))
	rest := inner
	for _, text := range slices.Backward(texts) {
		before, hasText := bytes.CutSuffix(rest, text)
		before, hasComma := bytes.CutSuffix(before, comma)
		if rest = before; !hasText || !hasComma {
			return bytes.Join(slices.Concat([][]byte{nil}, texts), comma)
		}
	}
	return slices.Clip(inner[len(rest):])
}

// metadataJSON returns the stored text, unknown keys included, for as long as
// Metadata is what was read from it.
func (c Chart) metadataJSON() (raw, error) {
	var stored chart.Metadata
	if json.Unmarshal(c.storedMetadata, &stored) == nil && sameJSON(stored, c.Metadata) {
		return c.storedMetadata, nil
	}
	return json.Marshal(c.Metadata)
}
