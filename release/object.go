package release

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/jsonscan"
)

// members is the text of some members of a JSON object, each after a comma.
type members string

// field ties a JSON key to the variable that it is read into and written from.
// One table of fields serves both directions.
type field struct {
	key string
	to  any // a pointer
}

// raw is a JSON value that is passed on without being checked or copied.
type raw []byte

// readObject fills fields from a JSON object, and returns its other members.
func readObject(object []byte, fields []field) (members, error) {
	var unknown []byte
next:
	for m, err := range jsonscan.Members(object) {
		if err != nil {
			return "", err
		}
		for _, f := range fields {
			if f.key != m.Key {
				continue
			}
			if to, ok := f.to.(*raw); ok {
				*to = m.Value
			} else if err := json.Unmarshal(m.Value, f.to); err != nil {
				return "", fmt.Errorf("%s: %w", m.Key, err)
			}
			continue next
		}
		if !json.Valid(m.Value) {
			return "", fmt.Errorf("field %q is not valid JSON", m.Key)
		}
		unknown = append(append(unknown, ','), m.Text...)
	}
	return members(unknown), nil
}

// writeMembers is the reverse of readObject, less the braces. It leaves out
// empty fields.
func writeMembers(fields []field, unknown members) (members, error) {
	var out []byte
	for _, f := range fields {
		v := reflect.ValueOf(f.to).Elem()
		if v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0 {
			continue
		}
		value, ok := v.Interface().(raw)
		if !ok {
			var err error
			if value, err = json.Marshal(f.to); err != nil {
				return "", fmt.Errorf("%s: %w", f.key, err)
			}
		}
		out = append(append(out, `,"`+f.key+`":`...), value...)
	}
	return members(out) + unknown, nil
}

func writeObject(fields []field, unknown members) (raw, error) {
	m, err := writeMembers(fields, unknown)
	return m.object(), err
}

func (m members) object() raw {
	if m == "" {
		return raw("{}")
	}
	return raw("{" + m[1:] + "}")
}

// timestamp is a time that also reads "", which is Helm 3's unset time.
type timestamp time.Time

func (t *timestamp) MarshalJSON() ([]byte, error) { return time.Time(*t).MarshalJSON() }

func (t *timestamp) UnmarshalJSON(data []byte) error {
	if string(data) == `""` {
		return nil
	}
	return (*time.Time)(t).UnmarshalJSON(data)
}

// orNull stands in for an absent value.
func (r raw) orNull() raw {
	if len(r) == 0 {
		return raw("null")
	}
	return r
}
