package repo

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// maxEntryBytes limits one version's entry. Artifact Hub's annotations
	// make the largest, of a few hundred kilobytes.
	maxEntryBytes = 4 << 20
	maxLineBytes  = 256 << 10
	// maxFootprint limits what is read from one index; see footprint. It is room
	// for about 200,000 entries of the usual size.
	maxFootprint = 384 << 20
	maxSkipped   = 100_000
	// A chart's entries wait, unparsed, until the chart ends or there are this many.
	maxHeldBytes, maxHeld = 8 << 20, 20_000
)

// selector says which parts of an index are wanted.
type selector struct {
	chart func(name string) bool
	// entries parses some of a chart's entries, and returns those to keep. A
	// large chart comes in several calls.
	entries func(name string, candidates []candidate) []Entry
	// fields are the keys to read of each entry; nil means all.
	fields []string
}

// field ignores case, as the conversion to an Entry does.
func (s selector) field(key string) bool {
	return s.fields == nil || slices.ContainsFunc(s.fields, func(field string) bool { return strings.EqualFold(field, key) })
}

// candidate is an entry that has not been parsed.
type candidate struct {
	outline func() outline
	// parse reports false for an invalid entry, which it records as skipped.
	parse func() (Entry, bool)
}

// outline is what shows of an entry without parsing it. Empty means unknown.
type outline struct {
	version string
	// about is the source text of the description and keywords. If two entries
	// have the same, they have the same description and keywords.
	about string
}

func isAbout(key []byte) bool {
	return bytes.EqualFold(key, []byte("description")) || bytes.EqualFold(key, []byte("keywords"))
}

// selecting wants every entry of the named charts, or of all charts.
func selecting(names []string) selector {
	return selector{
		chart: func(name string) bool { return len(names) == 0 || slices.Contains(names, name) },
		entries: func(_ string, candidates []candidate) (entries []Entry) {
			for _, c := range candidates {
				if e, ok := c.parse(); ok {
					entries = append(entries, e)
				}
			}
			return entries
		},
	}
}

// builder collects an index from any of the three parsers.
type builder struct {
	treeReader
	ctx    context.Context
	index  *Index
	want   selector
	header map[string]any

	chartName string
	held      []candidate
	heldBytes int
	footprint int
}

func newBuilder(ctx context.Context, source string, want selector) *builder {
	return &builder{
		treeReader: treeReader{expansions: maxWholeBytes},
		ctx:        ctx,
		index:      &Index{source: source, Entries: map[string][]Entry{}},
		want:       want,
		header:     map[string]any{},
	}
}

func (b *builder) invalid(format string, args ...any) error {
	return &IndexError{Source: b.index.source, Err: fmt.Errorf(format, args...)}
}

// stopped returns the reason to read no further, if there is one.
func (b *builder) stopped() error {
	switch {
	case b.footprint > maxFootprint:
		return b.invalid("its entries would take over %d MiB of memory", maxFootprint>>20)
	case len(b.index.Skipped) > maxSkipped:
		return b.invalid("over %d entries are invalid, such as %s", maxSkipped, b.index.Skipped[0])
	}
	return b.ctx.Err()
}

// setHeader records a top-level key other than "entries", if it is a known one.
func (b *builder) setHeader(key string, value any) {
	if slices.Contains([]string{"apiVersion", "generated", "annotations", "publicKeys"}, key) {
		b.header[key] = value
	}
}

// chart starts a chart, and reports whether its entries are wanted.
func (b *builder) chart(name string) bool {
	b.selectHeld()
	b.chartName, b.index.names = name, append(b.index.names, name)
	if b.footprint += 256; !b.want.chart(name) {
		return false
	}
	if b.index.Entries[name] == nil {
		b.index.Entries[name] = []Entry{}
	}
	return true
}

// offer passes on an entry of the current chart, whose source takes size bytes.
func (b *builder) offer(line, size int, outline func() outline, read func() (tree any, err error)) {
	name := b.chartName
	b.held = append(b.held, candidate{outline, func() (e Entry, ok bool) {
		if b.stopped() != nil {
			return Entry{}, false
		}
		tree, err := read()
		if err == nil {
			fields, _ := tree.(map[string]any)
			maps.DeleteFunc(fields, func(key string, _ any) bool { return !b.want.field(key) })
			b.footprint += 400 + footprint(tree)
			e, err = entryOf(tree)
		}
		if err != nil {
			b.index.Skipped = append(b.index.Skipped, Skipped{Name: name, Line: line, Reason: err.Error()})
		}
		return e, err == nil
	}})
	if b.heldBytes += size; b.heldBytes > maxHeldBytes || len(b.held) >= maxHeld {
		b.selectHeld()
	}
}

func noOutline() outline { return outline{} }

// refuse records an invalid entry of the current chart.
func (b *builder) refuse(line int, reason error) {
	b.offer(line, 0, noOutline, func() (any, error) { return nil, reason })
}

var errEntryTooLarge = fmt.Errorf("the entry is over %d MiB", maxEntryBytes>>20)

func (b *builder) selectHeld() {
	if len(b.held) > 0 {
		b.index.Entries[b.chartName] = append(b.index.Entries[b.chartName], b.want.entries(b.chartName, b.held)...)
	}
	b.held, b.heldBytes = nil, 0
}

func (b *builder) finish() (*Index, error) {
	if b.selectHeld(); b.stopped() != nil {
		return nil, b.stopped()
	}
	x := b.index
	if x.APIVersion, _ = b.header["apiVersion"].(string); x.APIVersion == "" {
		return nil, b.invalid("it has no apiVersion")
	}
	x.Generated = timeOf(b.header["generated"])
	// These two only inform, so a wrong shape is no reason to hide the charts.
	_ = convert(b.header["annotations"], &x.Annotations)
	_ = convert(b.header["publicKeys"], &x.PublicKeys)
	x.sort()
	return x, nil
}
