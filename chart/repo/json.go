package repo

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/fairlead-sdk/fairlead/internal/jsonscan"
)

// streamJSON reads an index one entry at a time.
func (b *builder) streamJSON(r io.Reader) error {
	d := json.NewDecoder(r)
	err := members(d, func(key string) error {
		if key == "entries" {
			return members(d, func(name string) error { return b.chartJSON(d, b.chart(name)) })
		}
		var raw json.RawMessage
		if err := d.Decode(&raw); err != nil || len(raw) > maxEntryBytes {
			return errLayout
		}
		value, err := jsonTree(raw)
		b.setHeader(key, value)
		return err
	})
	if err != nil {
		return errLayout // YAML's flow style also starts with a brace
	}
	return nil
}

func (b *builder) chartJSON(d *json.Decoder, wanted bool) error {
	err := within(d, '[', func() error {
		var raw json.RawMessage
		switch err := d.Decode(&raw); {
		case err != nil || !wanted:
			return err
		case len(raw) > maxEntryBytes:
			b.refuse(0, errEntryTooLarge)
		default:
			b.offer(0, len(raw), func() outline { return jsonOutline(raw) }, func() (any, error) { return jsonTree(raw) })
		}
		return b.stopped()
	})
	if err != nil {
		return err
	}
	return b.stopped()
}

func jsonTree(raw []byte) (tree any, err error) {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	err = d.Decode(&tree)
	return stringify(tree), err
}

func jsonOutline(raw []byte) (o outline) {
	for m, err := range jsonscan.Members(raw) {
		switch {
		case err != nil:
			return outline{}
		case m.Key == "version":
			o.version = string(bytes.Trim(m.Value, `"`))
		case isAbout([]byte(m.Key)):
			o.about += string(m.Text)
		}
	}
	return o
}

// members calls visit for each key of a JSON object; visit reads the value.
func members(d *json.Decoder, visit func(key string) error) error {
	return within(d, '{', func() error {
		token, err := d.Token()
		key, ok := token.(string)
		if err != nil || !ok {
			return cmp.Or(err, errors.New("expected a key"))
		}
		return visit(key)
	})
}

// within calls next until it has read all of an object or array. Null is empty.
func within(d *json.Decoder, open json.Delim, next func() error) error {
	switch token, err := d.Token(); {
	case err != nil || token == nil:
		return err
	case token != open:
		return fmt.Errorf("expected %q", open)
	}
	for d.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
