package helm2record_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/helm2record"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtiller"
	"github.com/fairlead-sdk/fairlead/release"
)

func read(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The payload was encoded with Helm 2.17's own types, in internal/testing/peer.
func TestGolden(t *testing.T) {
	r, err := helm2record.Decode(read(t, "payload"))
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.MarshalIndent(r, "", "  ")
	if err != nil || !bytes.Equal(got, bytes.TrimSpace(read(t, "want.json"))) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestBadRecords(t *testing.T) {
	text, number := testtiller.Text, testtiller.Number
	valid := text(1, "web") + number(7, 1)
	for message, want := range map[string]string{
		"":                                         "no name",
		valid + text(5, "manifest")[:5]:            "protobuf",
		valid + number(5, 1):                       "wrong type",
		valid + text(2, text(1, number(1, 9))):     "unknown status 9",
		valid + text(6, number(5, -1)):             "unknown hook event -1",
		valid + text(6, text(8, "\x80")):           "list of numbers",
		valid + text(2, text(2, number(1, 1<<50))): "time",
		valid + text(4, text(1, "- a")):            "not a map",
		valid + text(4, text(1, "key: 'hunter2")):  "values",
		strings.Repeat(number(20, 1), 300_000):     "over",
	} {
		_, err := helm2record.Decode(base64.StdEncoding.AppendEncode(nil, []byte(message)))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	if _, err := w.Write(make([]byte, 1<<20)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	_, err := helm2record.Decode(base64.StdEncoding.AppendEncode(nil, bytes.Repeat(member.Bytes(), 500)))
	if !errors.As(err, new(*release.TooLargeError)) {
		t.Errorf("got %v", err)
	}
}

// FuzzDecode checks that whatever decodes can be stored as a Helm 3 record.
func FuzzDecode(f *testing.F) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(read(f, "payload"))))
	if err != nil {
		f.Fatal(err)
	}
	seed, _ := io.ReadAll(unzipped) // TestGolden checks the file
	f.Add(seed)
	f.Fuzz(func(t *testing.T, message []byte) {
		r, err := helm2record.Decode(base64.StdEncoding.AppendEncode(nil, message))
		if err != nil {
			return
		}
		payload, err := release.Codec{}.Encode(r)
		if err == nil {
			_, err = release.Decode(payload)
		}
		if err != nil {
			t.Error(err)
		}
	})
}
