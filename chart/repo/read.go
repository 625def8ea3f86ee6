package repo

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
)

// IndexError is a file or reply that is not a usable index.
type IndexError struct {
	// Source is the URL or path, if known.
	Source string
	Err    error
}

func (e *IndexError) Error() string {
	return fmt.Sprintf("%s is not a valid repository index: %v", cmp.Or(e.Source, "the input"), e.Err)
}

func (e *IndexError) Unwrap() error { return e.Err }

// errLayout means that an index must be parsed as a whole.
var errLayout = errors.New("the index's layout does not allow streaming")

// ReadIndex reads an index in YAML or JSON. Given names, it keeps only those
// charts, and skips the rest without parsing them; this is many times faster, and
// takes little memory however large the index.
//
// Invalid entries are listed in [Index.Skipped]. Anything else that is wrong
// gives an [*IndexError].
func ReadIndex(r io.ReadSeeker, names ...string) (*Index, error) {
	if r == nil {
		return nil, errors.New("no index to read")
	}
	return readSeeker(context.Background(), r, "", selecting(names))
}

// ReadIndexFile is [ReadIndex] for a file. [Client.SavedIndex] can be cancelled.
func ReadIndexFile(path string, names ...string) (*Index, error) {
	return readFile(context.Background(), path, selecting(names))
}

func readFile(ctx context.Context, path string, want selector) (*Index, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readSeeker(ctx, f, path, want)
}

func readSeeker(ctx context.Context, r io.ReadSeeker, source string, want selector) (*Index, error) {
	return read(ctx, source, want, func(parse func(io.Reader) error) error {
		if _, err := r.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return parse(r)
	})
}

// read streams the index, and asks open for it again if it must be parsed as a
// whole. Keeping a copy for that rare case would cost every caller its size.
func read(ctx context.Context, source string, want selector, open func(parse func(io.Reader) error) error) (*Index, error) {
	var b *builder
	with := func(parse func(*builder, io.Reader) error) error {
		return open(func(r io.Reader) error {
			b = newBuilder(ctx, source, want)
			err := parse(b, transfer.Cancellable(ctx, r))
			return cmp.Or(b.stopped(), err)
		})
	}
	err := with((*builder).stream)
	if errors.Is(err, errLayout) {
		err = with((*builder).whole)
	}
	if err != nil {
		return nil, err
	}
	return b.finish()
}

func (b *builder) stream(r io.Reader) error {
	input := bufio.NewReaderSize(r, maxLineBytes)
	const bom = "\ufeff"
	start, _ := input.Peek(512) // an error comes again with the next read
	if bytes.HasPrefix(start, []byte(bom)) {
		skipped, _ := input.Discard(len(bom))
		start = start[skipped:]
	}
	switch start = bytes.TrimSpace(start); {
	case bytes.HasPrefix(start, []byte("<")) && !bytes.HasPrefix(start, []byte("<<")):
		return b.invalid("it is an HTML or XML page; the URL may be that of a website or a login form")
	case bytes.HasPrefix(start, []byte("{")):
		return b.streamJSON(input)
	}
	return b.streamYAML(input)
}
