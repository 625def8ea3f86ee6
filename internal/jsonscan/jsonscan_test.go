package jsonscan

import (
	"encoding/json"
	"reflect"
	"testing"
)

// FuzzMembers compares with encoding/json on valid objects, and demands only
// that nothing panics on the rest.
func FuzzMembers(f *testing.F) {
	for _, seed := range []string{`{}`, ` null `, `{"a":1}`, "{ \"a\" :\r\n[1, {\"b\":\"}\"}] ,\t\"c:,\" : null }", `{"a":"\\","b":"\\\"","\u0063":{}}`,
		`{"a":1,"a":2}`, `{"a":1,}`, `{"a"}`, `{:1}`, `{"a":"}`, `{"a":[}`, `[]`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got := map[string]json.RawMessage{}
		var failure error
		for m, err := range Members(data) {
			got[m.Key], failure = m.Value, err
		}
		var want map[string]json.RawMessage
		if json.Unmarshal(data, &want) == nil && (failure != nil || len(got)+len(want) > 0 && !reflect.DeepEqual(got, want)) {
			t.Errorf("got %s, %v; want %s", got, failure, want)
		}
	})
}

func TestMalformed(t *testing.T) {
	for _, text := range []string{``, `[]`, `{`, `{"a":1,}`, `{,}`, `{"a"}`, `{"a":}`, `{a:1}`, `{"a":"}`, `{"a":[}`, `{"a":1}}`, `{"a":1}{"b":2}`} {
		if _, err := Find([]byte(text), "absent"); err == nil {
			t.Errorf("accepted %s", text)
		}
	}
}
