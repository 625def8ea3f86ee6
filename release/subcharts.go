package release

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// subchartsKey is the member of a record that holds what Helm's copy of a chart
// with subcharts lacks: the subcharts, and the chart's own Chart.yaml, values.yaml
// and lock as they were written. It is a gzipped tar archive, so that reading the
// record does not unpack it.
const subchartsKey = "fairlead_subcharts"

// maxInlineSubcharts bounds what subcharts add to every listing, which downloads
// whole records, and to every stored revision. Below it, that costs less than the
// requests for a part, which revisions share.
const maxInlineSubcharts = 128 << 10

// ErrNoSubcharts reports that the parts with a record's subcharts are missing or damaged.
var ErrNoSubcharts = errors.New("the parts that hold the record's subcharts are missing or damaged")

// subchartsOf returns the function that encodes that member, or nil if c needs none.
func subchartsOf(c *chart.Chart) func() (*segment, error) {
	if len(c.Subcharts()) == 0 {
		return nil
	}
	return sync.OnceValues(func() (*segment, error) {
		inContent := map[string]bool{schemaFile: true}
		for _, f := range slices.Concat(c.Templates(), c.Files()) {
			inContent[f.Name] = true
		}
		archive, err := writeArchive(slices.DeleteFunc(c.AllFiles(), func(f chart.File) bool { return inContent[f.Name] }))
		return &segment{text: append(base64.StdEncoding.AppendEncode([]byte{'"'}, archive), '"')}, err
	})
}

func storedSubcharts(s *segment) func() (*segment, error) {
	return func() (*segment, error) { return s, nil }
}

// writeArchive stores a repeated file as a link: many subcharts bring the same library chart.
func writeArchive(files []chart.File) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	firstWith := map[string]string{}
	for _, f := range files {
		header, data := &tar.Header{Name: f.Name, Mode: 0o644, Size: int64(len(f.Data))}, f.Data
		if first, repeated := firstWith[string(data)]; repeated {
			header.Typeflag, header.Linkname, header.Size, data = tar.TypeLink, first, 0, nil
		} else {
			firstWith[string(data)] = f.Name
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		_, _ = w.Write(data) // it has the size in the header
	}
	err := w.Close()
	return pack(fast, &segment{text: out.Bytes()}), err
}

func readArchive(s *segment, limit int) (files []chart.File, err error) {
	var archive []byte
	if err = json.Unmarshal(s.text, &archive); err == nil {
		archive, err = gunzip(archive, limit)
	}
	if err != nil {
		return nil, err
	}
	rest, seen := bytes.NewBuffer(archive), map[string][]byte{}
	for r := tar.NewReader(rest); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		data := seen[header.Linkname]
		if header.Typeflag != tar.TypeLink {
			data = rest.Bytes()[:min(header.Size, int64(rest.Len()))]
		}
		files, seen[header.Name] = append(files, chart.File{Name: header.Name, Data: data}), data
	}
}

// HasSubcharts reports whether the record holds the chart's subcharts. One that
// Helm wrote last never does.
func (c Chart) HasSubcharts() bool { return c.subcharts != nil || c.readSubcharts != nil }

const schemaFile = "values.schema.json"

// Load makes a chart of what the record holds. Unless [Chart.HasSubcharts], it has
// no subcharts even if the deployed one had some, and deploying it would delete
// their objects. To deploy it, use action.StoredChart, which checks that.
//
// Large subcharts are read from the store only now. The error may wrap [ErrNoSubcharts].
func (c Chart) Load(ctx context.Context, opts chart.LoadOptions) (*chart.Chart, error) {
	content, err := c.Content()
	if err != nil {
		return nil, err
	}
	files := slices.Concat(content.Templates, content.Files)
	if content.Schema != nil {
		files = append(files, chart.File{Name: schemaFile, Data: content.Schema})
	}
	others, err := c.otherFiles(ctx, content, max(DefaultMaxBytes, 2*int(opts.MaxBytes)))
	if err != nil {
		return nil, fmt.Errorf("reading the stored chart: %w", err)
	}
	return chart.New(append(files, others...), opts)
}

// otherFiles returns the files that Content has only in parsed form, or not at all.
func (c Chart) otherFiles(ctx context.Context, content Content, limit int) ([]chart.File, error) {
	if c.HasSubcharts() {
		read := c.subcharts
		if read == nil {
			read = func() (*segment, error) { return c.readSubcharts(ctx) }
		}
		s, err := read()
		if err != nil {
			return nil, err
		}
		return readArchive(s, limit)
	}
	if c.subchartParts != nil {
		return nil, ErrNoSubcharts
	}
	metadata, err1 := yamltree.Encode(c.Metadata)
	values, err2 := yamltree.Encode(content.Values)
	lock, err3 := yamltree.Encode(content.Lock)
	files := []chart.File{{Name: "Chart.yaml", Data: metadata}, {Name: "values.yaml", Data: values}}
	if content.Lock != nil {
		files = append(files, chart.File{Name: "Chart.lock", Data: lock})
	}
	return files, cmp.Or(err1, err2, err3)
}

// withoutSubcharts returns a copy of r that neither holds nor refers to any.
func (r *Release) withoutSubcharts() *Release {
	bare := *r
	bare.Chart.subcharts, bare.Chart.subchartParts, bare.Chart.readSubcharts = nil, nil, nil
	return &bare
}

// DeferSubcharts lets a store leave a head's subcharts unread until [Chart.Load]
// needs them, which then calls read. It returns the head to pass to Join, and the
// names of the other parts.
func (c Codec) DeferSubcharts(head *Release, read func(ctx context.Context, names []string) ([]Part, error)) (*Release, []string, error) {
	idx, err := head.readIndex()
	if err != nil || head.Chart.subchartParts == nil || read == nil {
		return head, idx.partNames(), err
	}
	deferred, b := *head, head.Chart.subchartParts
	deferred.Chart.readSubcharts = func(ctx context.Context) (*segment, error) {
		parts, err := read(ctx, b.partNames())
		if err != nil {
			return nil, err
		}
		s, err := b.open(byName(parts), c.maxSize())
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoSubcharts, err)
		}
		return s, nil
	}
	return &deferred, idx.partNames(), nil
}

// joinSubcharts puts back the subcharts that Split moved out. A record is sound
// without them, so parts that are missing or damaged are no error.
func (r *Release) joinSubcharts(parts map[string][]byte, limit int) *Release {
	b := r.Chart.subchartParts
	if b == nil || r.Chart.readSubcharts != nil {
		return r
	}
	r = r.withoutSubcharts()
	if s, err := b.open(parts, limit); err == nil {
		r.Chart.subcharts = storedSubcharts(s)
	}
	return r
}
