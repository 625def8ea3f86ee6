package repo

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// maxEntryBytes limits one version's entry. Artifact Hub's annotations
	// make the largest, of a few hundred kilobytes.
	maxEntryBytes = 4 << 20
	// maxWholeBytes limits an index that cannot be streamed, since parsing it
	// takes some twenty times its size in memory.
	maxWholeBytes = 64 << 20
	maxLineBytes  = 256 << 10
)

// IndexError is a file or reply that is not a usable index.
type IndexError struct {
	// Source is the URL or path, if known.
	Source string
	Err    error
}

func (e *IndexError) Error() string {
	return fmt.Sprintf("%s is not a valid repository index: %v", cmp.Or(e.Source, "the input"), e.Err)
}

func (e *IndexError) Unwrap() error { return e.Err }

// errLayout means that an index must be parsed as a whole.
var errLayout = errors.New("the index's layout does not allow streaming")

// ReadIndex reads an index in YAML or JSON. Given names, it keeps only those
// charts, and passes over the rest without parsing them; this is many times
// faster, and takes little memory however large the index.
//
// Invalid entries are listed in [Index.Skipped]. Anything else that is wrong
// gives an [*IndexError].
func ReadIndex(r io.ReadSeeker, names ...string) (*Index, error) {
	if r == nil {
		return nil, errors.New("no index to read")
	}
	return readSeeker(r, "", selecting(names))
}

// ReadIndexFile is [ReadIndex] for a file.
func ReadIndexFile(path string, names ...string) (*Index, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readSeeker(f, path, selecting(names))
}

// selector says whether a chart's entries are wanted.
type selector func(name string) bool

func selecting(names []string) selector {
	return func(name string) bool { return len(names) == 0 || slices.Contains(names, name) }
}

func readSeeker(r io.ReadSeeker, source string, want selector) (*Index, error) {
	return read(source, want, func(parse func(io.Reader) error) error {
		if _, err := r.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return parse(r)
	})
}

// read streams the index, and asks open for it again if it must be parsed as a
// whole. Keeping a copy for that rare case would cost every caller its size.
func read(source string, want selector, open func(parse func(io.Reader) error) error) (*Index, error) {
	var b *builder
	with := func(parse func(*builder, io.Reader) error) error {
		return open(func(r io.Reader) error {
			b = newBuilder(source, want)
			return parse(b, r)
		})
	}
	err := with((*builder).stream)
	if errors.Is(err, errLayout) {
		err = with((*builder).whole)
	}
	if err != nil {
		return nil, err
	}
	return b.finish()
}

// builder collects an index from any of the three parsers.
type builder struct {
	index  *Index
	want   selector
	header map[string]any
	// expansions is what aliases may still add, in bytes and nodes.
	expansions int
}

func newBuilder(source string, want selector) *builder {
	return &builder{
		index:      &Index{source: source, Entries: map[string][]Entry{}},
		want:       want,
		header:     map[string]any{},
		expansions: maxWholeBytes,
	}
}

func (b *builder) invalid(format string, args ...any) error {
	return &IndexError{Source: b.index.source, Err: fmt.Errorf(format, args...)}
}

// chart notes a chart's name, and reports whether its entries are wanted.
func (b *builder) chart(name string) bool {
	b.index.names = append(b.index.names, name)
	if !b.want(name) {
		return false
	}
	if b.index.Entries[name] == nil {
		b.index.Entries[name] = []Entry{}
	}
	return true
}

// add records a version of a chart, or why it is skipped.
func (b *builder) add(name string, line int, tree any, err error) {
	var entry Entry
	if err == nil {
		entry, err = entryOf(tree)
	}
	if err != nil {
		b.index.Skipped = append(b.index.Skipped, Skipped{Name: name, Line: line, Reason: err.Error()})
		return
	}
	b.index.Entries[name] = append(b.index.Entries[name], entry)
}

func (b *builder) finish() (*Index, error) {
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

func (b *builder) stream(r io.Reader) error {
	input := bufio.NewReaderSize(r, maxLineBytes)
	const bom = "\ufeff"
	start, _ := input.Peek(512) // an error comes again with the next read
	if bytes.HasPrefix(start, []byte(bom)) {
		skipped, _ := input.Discard(len(bom))
		start = start[skipped:]
	}
	switch start = bytes.TrimSpace(start); {
	case bytes.HasPrefix(start, []byte("<")) && !bytes.HasPrefix(start, []byte("<<")):
		return b.invalid("it is an HTML or XML page; the URL may be that of a website or a login form")
	case bytes.HasPrefix(start, []byte("{")):
		return b.streamJSON(json.NewDecoder(input))
	}
	return b.streamYAML(input)
}

func (b *builder) streamJSON(d *json.Decoder) error {
	d.UseNumber()
	var unwanted json.RawMessage
	err := members(d, func(key string) error {
		if key != "entries" {
			var value any
			err := d.Decode(&value)
			b.header[key] = stringify(value)
			return err
		}
		return members(d, func(name string) error {
			if !b.chart(name) {
				return d.Decode(&unwanted)
			}
			var entries []any
			err := d.Decode(&entries)
			for _, entry := range entries {
				b.add(name, 0, stringify(entry), nil)
			}
			return err
		})
	})
	if err != nil {
		return errLayout // YAML's flow style also starts with a brace
	}
	return nil
}

// members calls visit for each key of a JSON object; visit reads the value.
func members(d *json.Decoder, visit func(key string) error) error {
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return errLayout
	}
	for d.More() {
		token, err := d.Token()
		key, ok := token.(string)
		if err != nil || !ok {
			return errLayout
		}
		if err := visit(key); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

// whole parses any YAML, at the cost of holding all of it in memory.
func (b *builder) whole(r io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(r, maxWholeBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxWholeBytes {
		return b.invalid("it is over %d MiB, and not laid out as plain block YAML or JSON", maxWholeBytes>>20)
	}
	return b.document(text)
}

func (b *builder) document(text []byte) error {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return b.invalid("%w", err)
	}
	if len(document.Content) == 0 {
		return nil
	}
	err := b.pairs(document.Content[0], 0, func(key string, value *yaml.Node, _ int) (err error) {
		if key != "entries" {
			b.header[key], err = b.tree(value, 0)
			return err
		}
		return b.pairs(value, 0, func(name string, list *yaml.Node, _ int) error {
			if b.chart(name) {
				b.addList(name, list, 0)
			}
			return nil
		})
	})
	if err == nil && b.expansions < 0 {
		err = errAliases
	}
	if err != nil {
		return b.invalid("%w", err)
	}
	return nil
}

// addList records the versions in a YAML sequence that stands after the given
// number of lines.
func (b *builder) addList(name string, list *yaml.Node, linesBefore int) {
	if list = b.resolve(list); list.Kind != yaml.SequenceNode {
		if !isNull(list) {
			b.add(name, linesBefore+list.Line, nil, errors.New("not a list of versions"))
		}
		return
	}
	for _, item := range list.Content {
		tree, err := b.tree(item, 0)
		b.add(name, linesBefore+item.Line, tree, err)
	}
}
