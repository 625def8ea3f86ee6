package repo

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// YAML that is parsed as a whole takes some 200 bytes for each node. A real index
// reaches both limits at about the same size.
const (
	maxWholeBytes = 64 << 20
	maxWholeItems = 2_000_000
)

// countingReader ends YAML text that is too long, or has too many keys and list
// items, before the parser has built them. Each needs an indicator, so their
// count is an upper bound; one inside a string counts too.
type countingReader struct {
	r            io.Reader
	bytes, items int
	last         byte
	err          error // the parser would turn it into text
}

var errTooLargeToParse = fmt.Errorf("it has over %d MiB or %d keys and list items, and is not laid out as plain block YAML or JSON", maxWholeBytes>>20, maxWholeItems)

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	for _, next := range p[:n] {
		endsIndicator := next <= ' ' || next >= 0x80 // a space, a line break, or half of one in UTF-16
		if next == ',' || next == '[' || next == '{' || endsIndicator && (c.last == ':' || c.last == '-' || c.last == '?') {
			c.items++
		}
		c.last = next
	}
	if c.bytes += n; c.bytes > maxWholeBytes || c.items > maxWholeItems {
		n, err = 0, errTooLargeToParse
	}
	if !errors.Is(err, io.EOF) {
		c.err = err
	}
	return n, err
}

// whole parses any YAML, at the cost of holding all of it in memory.
func (b *builder) whole(r io.Reader) error {
	var document yaml.Node
	input := &countingReader{r: r}
	switch err := yaml.NewDecoder(input).Decode(&document); {
	case errors.Is(input.err, errTooLargeToParse):
		return b.invalid("%w", input.err)
	case input.err != nil:
		return input.err
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return b.invalid("%w", err)
	}
	err := b.pairs(document.Content[0], 0, func(key string, value *yaml.Node, _ int) error {
		if key != "entries" {
			tree, err := b.tree(value, 0)
			b.setHeader(key, tree)
			return err
		}
		return b.pairs(value, 0, func(name string, list *yaml.Node, _ int) error {
			if b.chart(name) {
				b.offerList(list)
			}
			return b.stopped()
		})
	})
	if b.selectHeld(); b.expansions < 0 {
		err = cmp.Or(err, errAliases)
	}
	if err != nil {
		return b.invalid("%w", err)
	}
	return nil
}

func (b *builder) offerList(list *yaml.Node) {
	if list = b.resolve(list); list.Kind != yaml.SequenceNode {
		if !isNull(list) {
			b.refuse(list.Line, errors.New("not a list of versions"))
		}
		return
	}
	for _, item := range list.Content {
		b.offer(item.Line, 0, noOutline, func() (any, error) { return b.tree(item, 0) })
	}
}
