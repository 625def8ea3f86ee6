package chart

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// LoadArchive loads a chart from a gzipped tar archive.
func LoadArchive(r io.Reader, opts LoadOptions) (*Chart, error) {
	if r == nil {
		return nil, errors.New("load chart: the reader is nil")
	}
	l := newLoader(opts)
	files, err := l.unpack(bufio.NewReaderSize(r, 32<<10))
	if err != nil {
		return nil, err
	}
	return l.root(files)
}

// metered counts all that an archive unpacks to, so that headers and padding
// cannot be used to get around the size limit.
type metered struct {
	r     io.Reader
	bytes *quota
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	if over := m.bytes.take(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}

func (l *loader) unpack(r io.Reader) ([]File, error) {
	unzipped, err := gzip.NewReader(r)
	if errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%w: not a gzip archive", ErrNotChart)
	} else if err != nil {
		return nil, damaged(err)
	}
	stream := metered{unzipped, &l.bytes}
	archive := tar.NewReader(stream)
	var files []File
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, damaged(err)
		}
		if err := l.files.take(1); err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeXGlobalHeader || header.FileInfo().IsDir() {
			continue
		}
		f, err := l.readEntry(archive, header)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	// The checksum is at the very end. What follows the archive is ignored.
	unzipped.Multistream(false)
	if _, err := io.Copy(io.Discard, stream); err != nil && !errors.Is(err, gzip.ErrHeader) {
		return nil, damaged(err)
	}
	return files, nil
}

func (l *loader) readEntry(archive io.Reader, header *tar.Header) (File, error) {
	// The first element is the chart's directory, whatever its name.
	top, name, _ := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/")
	name = path.Clean(name)
	switch {
	case top == "" || top == ".." || strings.HasSuffix(top, ":") || checkName(name) != nil:
		return File{}, &FileError{File: header.Name, Err: fmt.Errorf("%w: not inside the chart's directory", ErrUnsafePath)}
	case header.Typeflag != tar.TypeReg || isSparse(header):
		return File{}, &FileError{File: name, Err: fmt.Errorf("%w: an archive may hold only regular files", ErrUnsafePath)}
	case header.Size > l.bytes.max-l.bytes.used.Load():
		return File{}, &FileError{File: name, Err: l.bytes.exceeded()}
	}
	data := make([]byte, header.Size)
	if _, err := io.ReadFull(archive, data); err != nil {
		return File{}, &FileError{File: name, Err: damaged(err)}
	}
	return File{Name: name, Data: data}, nil
}

// isSparse reports a file with holes, which take memory but no archive space.
func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

func damaged(err error) error {
	if _, ok := errors.AsType[*LimitError](err); ok {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDamagedArchive, err)
}
