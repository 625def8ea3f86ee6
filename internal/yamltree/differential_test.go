package yamltree

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
)

// libraryDecode is the reference: the library's JSON, read with int64 numbers.
func libraryDecode(doc []byte) (any, error) {
	text, err := yaml.YAMLToJSON(doc)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var tree any
	err = decoder.Decode(&tree)
	return plainNumbers(tree), err
}

func plainNumbers(tree any) any {
	switch t := tree.(type) {
	case json.Number:
		if i, err := t.Int64(); err == nil {
			return i
		}
		f, _ := t.Float64()
		return f
	case map[string]any:
		for k, v := range t {
			t[k] = plainNumbers(v)
		}
	case []any:
		for i, v := range t {
			t[i] = plainNumbers(v)
		}
	}
	return tree
}

// checkDecode compares both paths with the library, and tells whether the
// direct one took the document.
func checkDecode(t *testing.T, doc []byte) (tree any, direct bool) {
	t.Helper()
	want, wantErr := libraryDecode(doc)
	got, direct, _ := decodeCommon(doc, Integers, Limits{}.withDefaults())
	if direct && (wantErr != nil || !reflect.DeepEqual(got, want)) {
		t.Fatalf("direct path on %.2000q:\n got %#v\nwant %#v, %v", doc, got, want, wantErr)
	}
	general, err := Limits{}.withDefaults().decodeGeneral(doc, Integers)
	if _, limited := errors.AsType[*limit.Error](err); limited {
		return nil, direct
	}
	if err != nil && mayHaveAliases(doc) && yamlv3.Unmarshal(doc, new(yamlv3.Node)) != nil {
		return nil, direct // it has a fault just past its end, which only the newer parser reads
	}
	// The library picks at random between keys such as 1 and "1".
	for try := 0; !reflect.DeepEqual(general, want) && try < 500; try++ {
		want, _ = libraryDecode(doc)
		general, _ = Limits{}.withDefaults().decodeGeneral(doc, Integers)
	}
	if (err != nil) != (wantErr != nil) || !reflect.DeepEqual(general, want) {
		t.Fatalf("general path on %.2000q:\n got %#v, %v\nwant %#v, %v", doc, general, err, want, wantErr)
	}
	return want, direct
}

// losesData matches, in JSON, what the library fails on or changes.
var losesData = regexp.MustCompile(`[\x7f-\x9f\x{fffe}\x{ffff}]|"[^"]{900}[^"]*":`)

// checkEncode compares the writer with the library, and tells whether it could.
func checkEncode(t *testing.T, tree any) (compared bool) {
	t.Helper()
	got, err := Encode(tree)
	if inJSON, _ := json.Marshal(tree); losesData.Match(inJSON) {
		var want any
		_ = json.Unmarshal(inJSON, &want)
		if back, _ := Decode(got, Floats); !bytes.Contains(inJSON, []byte(`\u003c\u003c`)) && fmt.Sprintf("%q", texts(back)) != fmt.Sprintf("%q", texts(want)) {
			t.Fatalf("%#v became %q, %v", tree, got, err)
		}
		return false
	}
	want, wantErr := yaml.Marshal(tree)
	// For a few sets of keys the library's order depends on the map's.
	for try := 0; !bytes.Equal(got, want) && try < 500; try++ {
		want, wantErr = yaml.Marshal(tree)
	}
	if (err == nil) != (wantErr == nil) || !bytes.Equal(got, want) {
		t.Fatalf("encoding %#v:\n got %q, %v\nwant %q, %v", tree, got, err, want, wantErr)
	}
	return true
}

// texts lists the keys and strings of a tree.
func texts(tree any) (found []string) {
	switch t := tree.(type) {
	case string:
		return []string{t}
	case []any:
		for _, item := range t {
			found = append(found, texts(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(t)) {
			found = append(append(found, key), texts(t[key])...)
		}
	}
	return found
}

func TestEncodeOtherTypes(t *testing.T) {
	type port struct {
		Name string `json:"name,omitempty"`
		Port uint16 `json:"port"`
	}
	for _, value := range []any{
		[]*port{{"http", 80}, {Port: 1}, nil}, map[int][]byte{2: []byte("a"), 10: nil}, time.Unix(1e9, 0).UTC(), uint64(1 << 63), float32(0.1),
		1e19, 1e20, -1e19, 1e21, json.Number("1.50"), json.Number("1e999"), json.RawMessage(`{"a": [1.0]}`), math.NaN(), func() {}, "a\x7fb\u0085c",
		map[string]any{"\xff": 1, "<<": 2, strings.Repeat("k", 129): []any{1, 2}, strings.Repeat("l ", 99): map[string]any{"a": 1, "b": 2}},
	} {
		checkEncode(t, value)
		checkEncode(t, map[string]any{"a": []any{value}, "b": value})
	}
}

var commonDocuments = []string{
	"", "# only a comment", "---\na: 1\n", "a: 1\r\nb:\r\n  - x\r\n", "a:\nb: ~\nc: null\n", "a: 1\na: 2",
	"a:\n- b: 1\n  c: [x, {y1: 'z', \"k\":2}, ]\n-\n- - 1\n  - 2\nd: e # note\n",
	"a: one\n  two\n\n  - three\nb: 'it''s\n\n  so'\nc: \"x\\ty\\u00e9\\\n   z\"\n",
	"a: |\n  x\n\n   y\n# c\nb: >-\n  p\n  q\n\n  r\n   s\nc: |+\n  k\n\n\nd: |2-\n    i\n",
	"n1: [0755, 0x1F, 1_000, 1e3, 1.10, -.5, +7, 1.2.3, 08, 2001-01-01, 12:30, 9007199254740993, yes, Off]",
	"{\n  \"a\": [1, 2],\n  # c\n  \"b\": {}\n}\n", "url: http://x/y#z\nport: :80\nflag: --a=b\n\"é\": ü\tx\n",
}

var otherDocuments = []string{
	"a: &x {b: 1}\nc: *x\nd:\n  <<: *x\n", "1: a\nyes: b\n1.5: c\n", "? a\n: b\n", "a: !!binary /w==\n", "a:\tb\n",
	"a: 1\n---\nb: 2\n", "text", "a: [b\n  c]", "a: .inf", "a: b: c", "a: 'x", "a:\n  b: 1\n c: 2", "- a\nb: 1",
	"a: 18446744073709551615", "\ufeffa: 1", "a: \x01", "a: {{ x }}", "a: !!timestamp 2001-01-01",
}

func TestDecodeAgreesWithLibrary(t *testing.T) {
	for _, doc := range commonDocuments {
		if _, direct := checkDecode(t, []byte(doc)); !direct {
			t.Errorf("%q missed the direct path", doc)
		}
	}
	for _, doc := range otherDocuments {
		checkDecode(t, []byte(doc))
	}
}

// pieces are what random documents and strings are made of.
var pieces = strings.Split("a|b|key|word word|0|1|10|007|9|.|e|_|x|0b|true|no|~|null|é|😀|2001-01-02|12:30|"+
	" | | |  |\n|\n|\n  |\n    |\n\n|: |: |:|:\n|:\n  |- |-|\n- |#| #|'|\"|\\|\\n|[|]|{|}|,|, |?|>|>-|+|2|\t|---|...|&|*|%|\r|\u2028|\u2029|\ufeff|\x00|\x1b|\xff|\u00a0|٣|.inf|0b-1|T1:2:3Z", "|")

func randomText(r *rand.Rand, n int) string {
	var b strings.Builder
	for range r.IntN(n + 1) {
		if i := r.IntN(len(pieces) + 2); i < len(pieces) {
			b.WriteString(pieces[i])
		} else {
			b.WriteByte('|')
		}
	}
	return b.String()
}

func randomTree(r *rand.Rand, depth int) any {
	switch r.IntN(5 + min(depth, 1)*5) {
	case 0:
		return []any{nil, true, 3, int64(-9007199254740993), 1e6, 1.5e-7, 1234567.5, []string{"a"}, []any(nil), map[string]string{"a": "1"}}[r.IntN(10)]
	case 1:
		return strings.Repeat("lorem é ipsum ", r.IntN(8)) + strings.Repeat(randomText(r, 3)+" w ", r.IntN(30)) + randomText(r, 2)
	case 2, 3, 4:
		return randomText(r, 4)
	case 5, 6:
		list := make([]any, r.IntN(4))
		for i := range list {
			list[i] = randomTree(r, depth-1)
		}
		return list
	}
	entries := map[string]any{}
	for range r.IntN(4) {
		entries["k"[:r.IntN(2)]+strings.Repeat(randomText(r, 2), 1+40*(r.IntN(10)/9))] = randomTree(r, depth-1)
	}
	return entries
}

// TestRandomTreesAndEdits encodes random trees, then decodes the text as it is
// and after random edits. YAMLTREE_ROUNDS makes the run longer.
func TestRandomTreesAndEdits(t *testing.T) {
	t.Parallel()
	rounds, err := strconv.Atoi(os.Getenv("YAMLTREE_ROUNDS"))
	if err != nil {
		rounds = 1500
	}
	r := rand.New(rand.NewPCG(1, 2))
	encoded, decoded := 0, 0
	for range rounds {
		tree := randomTree(r, 3)
		if checkEncode(t, tree) {
			encoded++
		}
		text, _ := Encode(map[string]any{"k": tree})
		for _, doc := range []string{string(text), commonDocuments[r.IntN(len(commonDocuments))], "k: "} {
			for range 3 {
				if _, direct := checkDecode(t, []byte(doc)); direct {
					decoded++
				}
				at := r.IntN(len(doc) + 1)
				doc = doc[:at] + randomText(r, 3) + doc[min(len(doc), at+r.IntN(3)):]
			}
		}
	}
	if encoded < rounds/2 || decoded < rounds*2 {
		t.Errorf("the direct paths took only %d trees and %d documents in %d rounds", encoded, decoded, rounds)
	}
}

func FuzzDecode(f *testing.F) {
	for _, doc := range append(commonDocuments, otherDocuments...) {
		f.Add([]byte(doc))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		tree, _ := checkDecode(t, doc)
		checkEncode(t, tree)
	})
}

func FuzzEncode(f *testing.F) {
	f.Add("a2", "a10", "two\nlines ", 1e6)
	f.Add("1.5", "- x", strings.Repeat("it's long: ", 20), 0.1)
	f.Add("a01", "a_1", "1:20:05.5", -1e21)
	f.Fuzz(func(t *testing.T, key1, key2, text string, number float64) {
		checkEncode(t, text)
		checkEncode(t, map[string]any{key1: text, key2: []any{number, []any{text}, map[string]any{key1: text}}})
	})
}

// corpusFiles returns the values files in the charts of FAIRLEAD_CORPUS, and
// their CRDs.
func corpusFiles(t testing.TB) map[string][]byte {
	archives := testcorpus.Archives(t)
	files := map[string][]byte{}
	for _, name := range archives {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		archive := tar.NewReader(unzipped)
		for h, err := archive.Next(); err == nil; h, err = archive.Next() {
			if strings.HasSuffix(h.Name, ".yaml") && !strings.Contains(h.Name, "/templates/") {
				files[h.Name], _ = io.ReadAll(archive)
			}
		}
	}
	return files
}

// checkStreams compares every document of real files in both directions, and
// expects nearly all of them to take the direct paths.
func checkStreams(t *testing.T, files map[string][]byte) {
	total, decoded, encoded := 0, 0, 0
	for name, data := range files {
		for doc := range Documents(data) {
			total++
			tree, direct := checkDecode(t, doc.Text)
			if direct {
				decoded++
			} else {
				t.Logf("%s:%d is decoded by the library", name, doc.Line)
			}
			if checkEncode(t, tree) {
				encoded++
			}
		}
	}
	t.Logf("of %d documents, %d were decoded directly and the encoding of %d was compared", total, decoded, encoded)
	if min(decoded, encoded) < total*9/10 {
		t.Error("too few documents took the direct paths")
	}
}

func TestCorpusFiles(t *testing.T) {
	t.Parallel()
	checkStreams(t, corpusFiles(t))
}
