package chart

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

// AllFiles returns every file of the chart, Chart.yaml first, with subcharts
// unpacked under charts/. New makes the same chart from them.
func (c *Chart) AllFiles() []File {
	if !c.loaded() {
		return nil
	}
	return c.appendFiles(nil, "")
}

func (c *Chart) appendFiles(files []File, prefix string) []File {
	metadata, _ := c.file(metadataFile)
	files = append(files, File{Name: prefix + metadataFile, Data: metadata})
	taken := map[string]bool{}
	for _, f := range c.files {
		if f.Name != metadataFile {
			files = append(files, File{Name: prefix + f.Name, Data: f.Data})
			taken[strings.ToLower(f.Name)] = true
		}
	}
	for _, sub := range c.subcharts {
		name := sub.metadata.Name
		if name[0] == '_' || name[0] == '.' { // loading would skip it
			name = "chart" + name
		}
		dir := chartsDir + name
		for n := 2; taken[strings.ToLower(dir)]; n++ {
			dir = fmt.Sprintf("%s%s~%04d", chartsDir, name, n)
		}
		taken[strings.ToLower(dir)] = true
		files = sub.appendFiles(files, prefix+dir+"/")
	}
	return files
}

// WriteArchive writes the chart as a gzipped tar archive, by convention named
// NAME-VERSION.tgz. The same files always give the same bytes: no time, owner
// or mode is taken from anywhere.
func (c *Chart) WriteArchive(w io.Writer) error {
	if !c.loaded() {
		return errNoChart
	}
	if w == nil {
		return errors.New("write chart: the writer is nil")
	}
	// The best level takes nine times as long, for an archive that is 6% smaller.
	zipped, err := gzip.NewWriterLevel(w, 6)
	if err != nil {
		return err
	}
	zipped.ModTime = time.Unix(0, 0)
	archive := tar.NewWriter(zipped)
	for _, f := range c.AllFiles() {
		err := archive.WriteHeader(&tar.Header{
			Name: c.metadata.Name + "/" + f.Name,
			Mode: 0o644,
			Size: int64(len(f.Data)),
			// Some tools warn of the Unix epoch, and zip files cannot hold it.
			ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		})
		if err == nil {
			_, err = archive.Write(f.Data)
		}
		if err != nil {
			return fmt.Errorf("write chart: %s: %w", f.Name, err)
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// WriteDir writes the chart's files into dir, which it creates. So that
// nothing is overwritten, a directory that is not empty gives fs.ErrExist.
func (c *Chart) WriteDir(dir string) error {
	if !c.loaded() {
		return errNoChart
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("write chart: directory %s is not empty: %w", dir, fs.ErrExist)
	}
	for _, f := range c.AllFiles() {
		if err := root.MkdirAll(path.Dir(f.Name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(f.Name, f.Data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
