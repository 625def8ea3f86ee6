package helm2record

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is a parsed protobuf message. Its accessors never fail: the first
// fault in any message of a record is kept in err, and zero values follow.
type message struct {
	values []wireValue
	err    *error
}

type wireValue struct {
	field   protowire.Number
	kind    protowire.Type
	number  uint64
	content []byte
}

// maxValues bounds one message, since a value takes far more memory parsed than
// on the wire. Real ones have a value for each of a chart's files.
const maxValues = 200_000

func (m message) fail(format string, args ...any) {
	if *m.err == nil {
		*m.err = fmt.Errorf(format, args...)
	}
}

func (m message) parse(data []byte) message {
	out := message{err: m.err}
	for len(data) > 0 && *m.err == nil {
		field, kind, n := protowire.ConsumeField(data)
		if n < 0 {
			m.fail("protobuf: %w", protowire.ParseError(n))
			break
		}
		_, _, tag := protowire.ConsumeTag(data)
		v := wireValue{field: field, kind: kind}
		switch kind {
		case protowire.VarintType:
			v.number, _ = protowire.ConsumeVarint(data[tag:])
		case protowire.BytesType:
			v.content, _ = protowire.ConsumeBytes(data[tag:])
		}
		if out.values, data = append(out.values, v), data[n:]; len(out.values) > maxValues {
			m.fail("protobuf: a message has over %d fields", maxValues)
		}
	}
	return out
}

// repeated returns the values of a string, bytes or message field.
func (m message) repeated(field protowire.Number) [][]byte {
	var out [][]byte
	for _, v := range m.values {
		if v.field == field && v.kind == protowire.BytesType {
			out = append(out, v.content)
		} else if v.field == field {
			m.fail("protobuf: field %d has the wrong type", field)
		}
	}
	return out
}

// numbers returns the values of an integer, enum or bool field, packed or not.
func (m message) numbers(field protowire.Number) []int64 {
	var out []int64
	for _, v := range m.values {
		if v.field != field {
			continue
		}
		if v.kind == protowire.VarintType {
			out = append(out, int64(v.number))
		} else if v.kind != protowire.BytesType {
			m.fail("protobuf: field %d has the wrong type", field)
		}
		for packed := v.content; len(packed) > 0; {
			number, n := protowire.ConsumeVarint(packed)
			if n < 0 || len(out) > maxValues {
				m.fail("protobuf: field %d is not a list of numbers", field)
				return nil
			}
			out, packed = append(out, int64(number)), packed[n:]
		}
	}
	return out
}

func last[T any](values []T) (v T) {
	if len(values) > 0 {
		v = values[len(values)-1]
	}
	return v
}

func (m message) bytes(field protowire.Number) []byte    { return last(m.repeated(field)) }
func (m message) string(field protowire.Number) string   { return string(m.bytes(field)) }
func (m message) message(field protowire.Number) message { return m.parse(m.bytes(field)) }
func (m message) int(field protowire.Number) int         { return int(int32(last(m.numbers(field)))) }

func (m message) strings(field protowire.Number) []string {
	var out []string
	for _, text := range m.repeated(field) {
		out = append(out, string(text))
	}
	return out
}

func (m message) each(field protowire.Number, fn func(message)) {
	for _, data := range m.repeated(field) {
		fn(m.parse(data))
	}
}

func (m message) time(field protowire.Number) time.Time {
	stamp := m.message(field)
	if len(stamp.values) == 0 {
		return time.Time{}
	}
	t := time.Unix(last(stamp.numbers(1)), int64(stamp.int(2))).UTC()
	if t.Year() < 1 || t.Year() > 9999 {
		m.fail("a time is out of range")
	}
	return t
}

// enum returns the name of an enum's value.
func (m message) enum(what string, names []string, value int64) string {
	if value < 0 || value >= int64(len(names)) {
		m.fail("unknown %s %d", what, value)
		return ""
	}
	return names[value]
}
