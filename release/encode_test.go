package release

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
)

func TestEncodingInPiecesEqualsMarshal(t *testing.T) {
	for _, text := range []string{"", "\n", strings.Repeat("é<\"\xff", 20000), strings.Repeat("é: <\"\xff\u2028\n", 20000)} {
		if want, _ := json.Marshal(text); string(quoteLong(text)) != string(want) {
			t.Errorf("a text of %d bytes is quoted differently", len(text))
		}
	}
	files := []file{{"a<", []byte("x")}, {"b", nil}}
	for _, stored := range []contentJSON{{Values: []byte("null")}, {&chart.Lock{}, files, []byte("null"), []byte("{}"), files[:1]}} {
		got, err := Content{Lock: stored.Lock, Templates: chartFiles(stored.Templates), Schema: stored.Schema, Files: chartFiles(stored.Files)}.encode()
		if want, _ := json.Marshal(stored); err != nil || string(members(got).object()) != string(want) {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestAStoredChartsContentIsFoundInAnyLayout(t *testing.T) {
	for object, want := range map[string]string{
		`{"metadata":{},"a":1,"b":2}`:     `,"a":1,"b":2`,
		`{"a":1,"metadata":{},"b":2}`:     `,"a":1,"b":2`,
		`{"a":1,"b":2}`:                   `,"a":1,"b":2`,
		`{"metadata":{}, "a":1, "b":2 } `: `,"a":1,"b":2`,
		`{"metadata":{}}`:                 ``,
	} {
		c, err := parseChart(raw(object))
		if err != nil {
			t.Fatal(err)
		}
		if s, err := c.segment(); err != nil || string(s.text) != want {
			t.Errorf("%s gave %q, %v", object, s.text, err)
		}
	}
}
