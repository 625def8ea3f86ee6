package release

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
)

// A segment is a piece of a record's JSON that is compressed on its own, and
// only once. Deflate blocks that end on a byte boundary can be strung together
// into an ordinary gzip stream, so saving a record again with another status
// compresses a few hundred bytes, not the chart and the manifest.
type segment struct {
	text []byte

	packed [2]struct { // by effort
		once   sync.Once
		blocks []byte
	}
	digestOnce sync.Once
	digest     string
}

type effort int

const (
	fast effort = iota
	best
)

const (
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	lastBlock  = "\x03\x00" // an empty final block
	gzipFooter = 8          // checksum and length
)

// compressors holds *flate.Writer at the fast level; each is about 1 MB.
var compressors sync.Pool

func (s *segment) blocks(e effort) []byte {
	p := &s.packed[e]
	p.once.Do(func() {
		// The levels are valid and a bytes.Buffer takes any write, so nothing here fails.
		var w *flate.Writer
		if e == best {
			w, _ = flate.NewWriter(nil, flate.BestCompression)
		} else {
			if w, _ = compressors.Get().(*flate.Writer); w == nil {
				w, _ = flate.NewWriter(nil, 4)
			}
			defer compressors.Put(w)
		}
		out := bytes.NewBuffer(make([]byte, 0, len(s.text)/4+64))
		w.Reset(out)
		_, _ = w.Write(s.text)
		_ = w.Flush()
		p.blocks = out.Bytes()
	})
	return p.blocks
}

// sum returns the SHA-256 of the segment as a gzip file of its own.
func (s *segment) sum() string {
	s.digestOnce.Do(func() { s.digest = sha256Hex(pack(fast, s)) })
	return s.digest
}

func sha256Hex(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func packedSize(e effort, segments ...*segment) int {
	size := len(gzipHeader) + len(lastBlock) + gzipFooter
	for _, s := range segments {
		size += len(s.blocks(e))
	}
	return size
}

// pack returns the segments as one gzip file.
func pack(e effort, segments ...*segment) []byte {
	out := append(make([]byte, 0, packedSize(e, segments...)), gzipHeader...)
	var crc, size uint32
	for _, s := range segments {
		out = append(out, s.blocks(e)...)
		crc = crc32.Update(crc, crc32.IEEETable, s.text)
		size += uint32(len(s.text))
	}
	out = append(out, lastBlock...)
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(out, crc), size)
}

// unpackSegment reverses pack for one segment, which need not be compressed again.
func unpackSegment(file []byte, limit int) (*segment, error) {
	text, err := gunzip(file, limit)
	if err != nil {
		return nil, err
	}
	s := &segment{text: text}
	blocks, hasHeader := bytes.CutPrefix(file[:len(file)-gzipFooter], []byte(gzipHeader))
	if blocks, hasEnd := bytes.CutSuffix(blocks, []byte("\xff\xff"+lastBlock)); hasHeader && hasEnd {
		s.packed[fast].once.Do(func() { s.packed[fast].blocks = blocks[:len(blocks)+2] })
	}
	return s, nil
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte(gzipHeader[:3])) }

func gunzip(file []byte, limit int) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, fmt.Errorf("gzip: %w", err)
	}
	// The footer's length is only a hint: it is arbitrary in a damaged file.
	const bestRatio = 1032 // of deflate
	hint := min(int64(binary.LittleEndian.Uint32(file[len(file)-4:])), bestRatio*int64(len(file)), int64(limit))
	out := bytes.NewBuffer(make([]byte, 0, hint+bytes.MinRead))
	if _, err := out.ReadFrom(io.LimitReader(r, min(int64(limit), math.MaxInt64-1)+1)); err != nil {
		return nil, fmt.Errorf("gzip: %w", err)
	}
	if out.Len() > limit {
		return nil, &TooLargeError{Limit: limit}
	}
	return out.Bytes(), nil
}
