package release

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/fairlead-sdk/fairlead/internal/jsonscan"
)

// DefaultMaxBytes is the default limit on a record's JSON, in bytes.
const DefaultMaxBytes = 128 << 20

// TooLargeError reports a record that is over a size limit.
type TooLargeError struct {
	Limit int // in bytes
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the release record is over the limit of %d bytes", e.Limit)
}

var errNotARecord = errors.New("not a release record: it has no name or no status")

// Codec turns records into the payload that Helm's stores hold, which is base64
// of gzip of JSON, and back. The zero value is ready to use.
type Codec struct {
	// MaxBytes limits a record's JSON, when writing as well as when reading, so
	// that a small payload cannot unpack to fill memory. 0 means DefaultMaxBytes.
	MaxBytes int
}

// Decode reads a payload, using the zero Codec.
func Decode(payload []byte) (*Release, error) { return Codec{}.Decode(payload) }

func (c Codec) maxSize() int {
	if c.MaxBytes <= 0 {
		return DefaultMaxBytes
	}
	return c.MaxBytes
}

// Encode returns the payload of a record.
func (c Codec) Encode(r *Release) ([]byte, error) {
	segments, err := c.segments(r)
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, pack(fast, segments...)), nil
}

// segments returns the JSON of a record that Decode will accept.
func (c Codec) segments(r *Release) ([]*segment, error) {
	if r == nil || r.Name == "" || r.Status == "" {
		return nil, errNotARecord
	}
	if r.Incomplete() {
		r = r.head(*r.Chart.shared.incomplete)
	}
	segments, err := r.segments()
	size := 0
	for _, s := range segments {
		size += len(s.text)
	}
	if size > c.maxSize() && r.Chart.subcharts != nil {
		return c.segments(r.withoutSubcharts())
	}
	if size > c.maxSize() {
		return nil, &TooLargeError{Limit: c.maxSize()}
	}
	return segments, err
}

// Decode reads a payload. Of the chart it decodes only the metadata.
func (c Codec) Decode(payload []byte) (*Release, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, payload)
	if err != nil {
		return nil, err
	}
	if isGzip(data) {
		if data, err = gunzip(data, c.maxSize()); err != nil {
			return nil, err
		}
	} else if len(data) > c.maxSize() {
		return nil, &TooLargeError{Limit: c.maxSize()}
	}
	r, err := parse(data)
	if err != nil {
		return nil, err
	}
	if r.Name == "" || r.Status == "" {
		return nil, errNotARecord
	}
	return r, nil
}

// summaryBuffers lets a listing unpack many of Helm's records in the same memory.
var summaryBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

var decompressors = sync.Pool{New: func() any { return new(gzip.Reader) }}

// Summarize reads a payload only until it has the namespace, status, description,
// time and chart metadata; damage further on goes unnoticed. The rest of the
// result's Key, its Revision and its Labels are left for the store to fill in.
func (c Codec) Summarize(payload io.Reader) (Summary, error) {
	if payload == nil {
		return Summary{}, errors.New("the reader of the record is nil")
	}
	buffered := bufio.NewReader(base64.NewDecoder(base64.StdEncoding, payload))
	var text io.Reader = buffered
	if magic, _ := buffered.Peek(3); isGzip(magic) { // a read error comes up again below
		unzipped := decompressors.Get().(*gzip.Reader)
		defer decompressors.Put(unzipped)
		if err := unzipped.Reset(buffered); err != nil {
			return Summary{}, fmt.Errorf("gzip: %w", err)
		}
		text = unzipped
	}
	limited := &io.LimitedReader{R: text, N: int64(c.maxSize())}
	seen := summaryBuffers.Get().(*bytes.Buffer)
	defer summaryBuffers.Put(seen)
	seen.Reset()
	d := json.NewDecoder(io.TeeReader(limited, seen))

	var r Release
	var info json.RawMessage
	var hasMetadata bool
	done := func() bool { return info != nil && hasMetadata }
	skip := func() error { return d.Decode(new(json.RawMessage)) }
	err := eachKey(d, done, func(key json.Token) error {
		switch key {
		case "namespace":
			return d.Decode(&r.Namespace)
		case "info":
			return d.Decode(&info)
		case "chart":
			return eachKey(d, done, func(key json.Token) error {
				if key != "metadata" {
					return skip()
				}
				hasMetadata = true
				return d.Decode(&r.Chart.Metadata)
			})
		}
		return skip()
	})
	if err == nil {
		_, err = readObject(raw(info).orNull(), r.infoFields())
	}
	if err == nil && r.Namespace == "" {
		r.Namespace, err = findNamespace(seen, limited)
	}
	switch {
	case err != nil && limited.N == 0:
		return Summary{}, &TooLargeError{Limit: c.maxSize()}
	case err != nil:
		return Summary{}, err
	case r.Status == "":
		return Summary{}, errNotARecord
	}
	return r.Summary(), nil
}

// findNamespace reads the rest of a record whose beginning is in text. Helm
// writes the namespace last, and gzip cannot be read from the end.
func findNamespace(text *bytes.Buffer, rest io.Reader) (namespace string, err error) {
	if _, err := text.ReadFrom(rest); err != nil {
		return "", err
	}
	value, err := jsonscan.Find(text.Bytes(), "namespace")
	if err == nil {
		err = json.Unmarshal(raw(value).orNull(), &namespace)
	}
	return namespace, err
}

// eachKey calls read, which must consume a value, for the keys of the decoder's
// next object until done.
func eachKey(d *json.Decoder, done func() bool, read func(key json.Token) error) error {
	switch open, err := d.Token(); {
	case err != nil || open == nil:
		return err
	case open != json.Delim('{'):
		return errNotARecord
	}
	for !done() {
		key, err := d.Token()
		if err != nil || key == json.Delim('}') {
			return err
		}
		if err := read(key); err != nil {
			return err
		}
	}
	return nil
}
