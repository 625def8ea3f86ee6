package release_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/storagetest"
)

var web = release.Key{Namespace: "shop", Name: "web"}

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pack and unpack use the standard library, as Helm does.
func pack(text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	ok(io.WriteString(w, text))
	w.Close()
	return base64.StdEncoding.AppendEncode(nil, out.Bytes())
}

func unpack(payload []byte) []byte {
	return ok(io.ReadAll(ok(gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(payload))))))
}

func tree(text []byte) (v map[string]any) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	ok(0, d.Decode(&v))
	return v
}

func TestKeys(t *testing.T) {
	for name, valid := range map[string]bool{"a": true, "a-1.b": true, strings.Repeat("a", 53): true,
		"": false, strings.Repeat("a", 54): false, "Web": false, "a_b": false, "a..b": false, "a-": false, "a.-b": false, "a\n": false} {
		if err := (release.Key{Namespace: "ns", Name: name}).Validate(); (err == nil) != valid || !valid && !errors.As(err, new(*release.KeyError)) {
			t.Errorf("name %q: %v", name, err)
		}
	}
	for _, namespace := range []string{"", "a.b", strings.Repeat("a", 64)} {
		if (release.Key{Namespace: namespace, Name: "web"}).Validate() == nil {
			t.Errorf("accepted namespace %q", namespace)
		}
	}
}

const future = `{"new":{"a":[1,"}"]},"version":2,"namespace":"shop","name":"web",
	"chart":{"new":1,"templates":[{"name":"t","data":"eA==","new":2}],"metadata":{"name":"web","new":3,"maintainers":[{"name":"m","new":4}]}},
	"info":{"status":"deployed","new":12345678901234567890},"manifest":"\u003ca\u003e\n",
	"hooks":[{"name":"h","new":5,"last_run":{"phase":"","new":6}}],"fairlead":{"digest":"d","new":7}}`

func TestUnknownFieldsAreKept(t *testing.T) {
	for _, payload := range [][]byte{pack(future), base64.StdEncoding.AppendEncode(nil, []byte(future))} {
		copied := *ok(release.Decode(payload))
		copied.Status = release.Superseded
		want := strings.Replace(future, "deployed", "superseded", 1)
		if got := unpack(ok((release.Codec{}).Encode(&copied))); !reflect.DeepEqual(tree(got), tree([]byte(want))) {
			t.Errorf("got %s", got)
		}
		if s := ok(release.Codec{}.Summarize(bytes.NewReader(payload))); s.Status != release.Deployed || s.Chart.Name != "web" {
			t.Errorf("summary %#v", s)
		}
	}
}

func TestChangesAreNotHiddenByWhatWasEncodedBefore(t *testing.T) {
	r := ok(release.Decode(pack(future)))
	other := *r
	other.Manifest, other.Chart.Metadata.Maintainers[0].Name = "other", "other"
	for _, want := range []*release.Release{r, &other, r} {
		if got := ok(release.Decode(ok((release.Codec{}).Encode(want)))); got.Manifest != want.Manifest || got.Chart.Metadata.Maintainers[0].Name != "other" {
			t.Errorf("got %#v", *got)
		}
	}
}

func valueTrees(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{rapid.Int64().AsAny(), rapid.Float64Range(-1<<53, 1<<53).AsAny(),
		rapid.SampledFrom([]any{3.0, 1e6, 1e30, nil, true}), rapid.String().AsAny()}
	if depth > 0 {
		kinds = append(kinds, rapid.SliceOfN(valueTrees(depth-1), 1, 3).AsAny(),
			rapid.MapOfN(rapid.SampledFrom([]string{"", "0", "a", "a/0", "a~10", "~"}), valueTrees(depth-1), 0, 4).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func TestValuesKeepTheirTypes(t *testing.T) {
	trees, r := valueTrees(3), storagetest.Sample(web, 1)
	for seed := range 500 {
		r.Values = map[string]any{"v": trees.Example(seed)}
		if got := ok(release.Decode(ok((release.Codec{}).Encode(r)))).Values; !reflect.DeepEqual(got, r.Values) {
			t.Fatalf("got %#v, want %#v", got, r.Values)
		}
	}
}

func TestNumbersThatHelmWrote(t *testing.T) {
	r := ok(release.Decode(pack(`{"name":"web","info":{"status":"deployed","deleted":""},"config":{"n":[3,1e6,9007199254740993,-9007199254740993]}}`)))
	if want := []any{3.0, 1e6, int64(1<<53 + 1), int64(-1<<53 - 1)}; !reflect.DeepEqual(r.Values["n"], want) {
		t.Errorf("got %#v", r.Values)
	}
}

func TestChartEqual(t *testing.T) {
	metadata := chart.Metadata{Name: "web"}
	files := []chart.File{{Name: "t", Data: []byte("x")}}
	stored := ok(release.Decode(pack(`{"name":"web","info":{"status":"deployed"},
		"chart":{"metadata":{"name":"web"},"templates":[{"name":"t","modtime":"2026-01-01T00:00:00Z","data":"eA=="}],"values":{}}}`))).Chart
	if !stored.Equal(release.NewChart(metadata, release.Content{Templates: files})) {
		t.Error("the same chart differs")
	}
	for i, other := range []release.Chart{
		{},
		release.NewChart(chart.Metadata{Name: "web", Version: "2"}, release.Content{Templates: files}),
		release.NewChart(metadata, release.Content{Templates: []chart.File{{Name: "t"}}}),
		release.NewChart(metadata, release.Content{Templates: files, Files: files}),
		release.NewChart(metadata, release.Content{Templates: files, Schema: []byte("{}")}),
		release.NewChart(metadata, release.Content{Templates: files, Values: map[string]any{"a": nil}}),
	} {
		if stored.Equal(other) {
			t.Errorf("chart %d is equal", i)
		}
	}
}

func TestBadPayloads(t *testing.T) {
	good := ok(release.Codec{}.Encode(storagetest.Sample(web, 1)))
	flipped := bytes.Clone(good)
	flipped[len(flipped)/2] ^= 1
	for name, payload := range map[string][]byte{
		"empty": nil, "not base64": []byte("*"), "cut": good[:len(good)/8*4], "flipped": flipped, "only magic": []byte("H4sI"),
		"null": pack("null"), "list": pack("[]"), "no status": pack(`{"name":"web"}`),
		"wrong type": pack(`{"name":"web","info":{"status":"deployed"},"manifest":3}`),
		"huge":       pack(`{"name":"web","info":{"status":"deployed"},"config":{"n":1e999}}`),
		"bad extra":  pack(`{"name":"web","info":{"status":"deployed"},"extra":nope}`),
	} {
		if _, err := release.Decode(payload); err == nil {
			t.Errorf("decoded %s", name)
		}
	}
}

func TestBadRecords(t *testing.T) {
	cycle := map[string]any{}
	cycle["self"] = cycle
	for i, r := range []*release.Release{nil, {},
		{Key: web, Status: release.Failed, Values: cycle},
		{Key: web, Status: release.Failed, Values: map[string]any{"n": math.NaN()}},
		{Key: web, Status: release.Failed, Chart: release.NewChart(chart.Metadata{}, release.Content{Values: cycle})},
	} {
		if _, err := (release.Codec{}).Encode(r); err == nil {
			t.Errorf("encoded record %d", i)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	r, codec := storagetest.Sample(web, 1), release.Codec{MaxBytes: 1 << 16}
	r.Notes = strings.Repeat("a", 1<<20)
	payload := ok(release.Codec{}.Encode(r))
	_, encodeErr := codec.Encode(r)
	_, decodeErr := codec.Decode(payload)
	_, summaryErr := codec.Summarize(bytes.NewReader(payload))
	head, parts := split(t, r, 2000)
	_, joinErr := codec.Join(ok(codec.Decode(head)), parts)
	for _, err := range []error{encodeErr, decodeErr, summaryErr, joinErr} {
		if tooLarge, is := errors.AsType[*release.TooLargeError](err); !is || tooLarge.Limit != codec.MaxBytes {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzDecode checks that whatever decodes can be saved and read again.
func FuzzDecode(f *testing.F) {
	head, _ := split(f, large("values"), 4000)
	f.Add([]byte(future))
	f.Add(unpack(head))
	f.Add(ok(json.Marshal(storagetest.Sample(web, 2))))
	f.Fuzz(func(t *testing.T, data []byte) {
		codec, payload := release.Codec{MaxBytes: 1 << 20}, base64.StdEncoding.AppendEncode(nil, data)
		_, _ = codec.Summarize(bytes.NewReader(payload))
		r, err := codec.Decode(payload)
		if err != nil {
			return
		}
		_, _ = r.Chart.Content()
		_, _ = codec.Join(r, nil)
		saved, err := release.Codec{}.Encode(r)
		if err != nil {
			return // such as a time zone that Go reads but does not write
		}
		again, err := release.Decode(saved)
		if err != nil || again.Manifest != r.Manifest || again.Key != r.Key || len(again.Values) != len(r.Values) {
			t.Errorf("saved as %s: %v", unpack(saved), err)
		}
	})
}

func ExampleDecode() {
	payload, err := release.Codec{}.Encode(&release.Release{
		Key: release.Key{Namespace: "shop", Name: "web"}, Revision: 3, Status: release.Deployed,
		Values: map[string]any{"replicas": 2},
	})
	if err != nil {
		log.Fatal(err)
	}
	r, err := release.Decode(payload) // the "release" key of a Secret that Helm or fairlead wrote
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Key, r.Revision, r.Status, r.Values)
	// Output: shop/web 3 deployed map[replicas:2]
}

func TestSummarizeFindsTheRecordsOwnNamespace(t *testing.T) {
	const start = `{"name":"web","info":{"status":"deployed"},"chart":{"metadata":{"name":"web"},"values":{"namespace":"chart"}}`
	for rest, want := range map[string]string{
		`,"config":{"namespace":"config"},"version":1,"namespace":"shop","apply_method":"ssa"}`: "shop",
		`,"namespace":"shop","fairlead":{"lookups":[{"namespace":"db"}]}}`:                      "shop",
		`,"manifest":"\"namespace\":\"text\""}`:                                                 "",
	} {
		s, err := release.Codec{}.Summarize(strings.NewReader(base64.StdEncoding.EncodeToString([]byte(start + rest))))
		if err != nil || s.Namespace != want {
			t.Errorf("%s: got %q, %v", rest, s.Namespace, err)
		}
	}
}

func TestSummarizeReadsOnlyTheBeginningOfOurRecords(t *testing.T) {
	r := storagetest.Sample(web, 1)
	r.Manifest = storagetest.Noise(1, 1<<20)
	payload := ok(release.Codec{}.Encode(r))
	if s, err := (release.Codec{}).Summarize(bytes.NewReader(payload[:len(payload)/8])); err != nil || s.Namespace != web.Namespace {
		t.Errorf("got %q, %v", s.Namespace, err)
	}
}
