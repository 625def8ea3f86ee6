package chart

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
)

// LoadOptions bounds what is loaded. A zero field means its default. Limits count
// over a chart and all its subcharts, nested archives included; exceeding one
// gives a *LimitError.
type LoadOptions struct {
	// MaxBytes is the unpacked size: 100 MiB.
	MaxBytes int64
	// MaxFiles is the number of files and directories: 50,000.
	MaxFiles int
	// MaxDepth is how deep subcharts may nest: 16.
	MaxDepth int
	// MaxCharts is the number of subcharts, each alias counted: 2,000.
	MaxCharts int
	// Values bounds values.yaml, the schema and the other YAML that describes
	// a chart. Its TreeBytes also bounds the result of Resolve.
	Values values.Limits

	// FollowOutsideSymlinks lets a symbolic link in a chart's directory lead
	// out of it. Such a link can put any readable file into a release.
	FollowOutsideSymlinks bool
}

func (o LoadOptions) withDefaults() LoadOptions {
	setDefault(&o.MaxBytes, 100<<20)
	setDefault(&o.MaxFiles, 50_000)
	setDefault(&o.MaxDepth, 16)
	setDefault(&o.MaxCharts, 2000)
	setDefault(&o.Values.FileBytes, 8<<20)
	setDefault(&o.Values.TreeBytes, 64<<20)
	return o
}

func setDefault[T int | int64](field *T, value T) {
	if *field <= 0 {
		*field = value
	}
}

// quota counts something against a limit, from any goroutine.
type quota struct {
	what string
	max  int64
	used atomic.Int64
}

func (q *quota) take(n int64) error {
	if n > q.max || q.used.Add(n) > q.max {
		return q.exceeded()
	}
	return nil
}

func (q *quota) exceeded() error { return limit.Exceeded(q.what, q.max) }

// What both loading and resolving count.
const (
	subchartCount = "the number of subcharts"
	valuesBytes   = "the size of the values, in bytes,"
)

// loader is the state of loading one chart with its subcharts.
type loader struct {
	opts                          LoadOptions
	bytes, files, charts, decoded quota
	// large lets only one large YAML file be parsed at a time, since parsing
	// can take a hundred times the file's size.
	large sync.Mutex
}

func newLoader(opts LoadOptions) *loader {
	opts = opts.withDefaults()
	return &loader{
		opts:    opts,
		bytes:   quota{what: "the size of the unpacked chart, in bytes,", max: opts.MaxBytes},
		files:   quota{what: "the number of files in a chart", max: int64(opts.MaxFiles)},
		charts:  quota{what: subchartCount, max: int64(opts.MaxCharts)},
		decoded: quota{what: valuesBytes, max: opts.Values.TreeBytes},
	}
}

// New makes a chart from files in memory, which it copies. Subcharts are files
// under charts/. Of two files with one name the later counts; .helmignore is
// not applied.
func New(files []File, opts LoadOptions) (*Chart, error) {
	l := newLoader(opts)
	if err := l.files.take(int64(len(files))); err != nil {
		return nil, err
	}
	copies := make([]File, len(files))
	for i, f := range files {
		if err := l.bytes.take(int64(len(f.Data))); err != nil {
			return nil, &FileError{File: f.Name, Err: err}
		}
		copies[i] = File{Name: f.Name, Data: append([]byte{}, f.Data...)}
	}
	return l.root(copies)
}

// checkName refuses a name that is not a plain relative path on every system.
func checkName(name string) error {
	drive := len(name) >= 2 && name[1] == ':' && (len(name) == 2 || name[2] == '/')
	if !fs.ValidPath(name) || name == "." || drive || strings.ContainsAny(name, "\\\x00") {
		return &FileError{File: name, Err: fmt.Errorf("%w: not a relative path inside the chart", ErrUnsafePath)}
	}
	return nil
}

// root builds the outermost chart, and takes ownership of files.
func (l *loader) root(files []File) (*Chart, error) {
	c, err := l.build(files, 0)
	if err != nil {
		return nil, err
	}
	if v := c.metadata.APIVersion; v != APIVersionV1 && v != APIVersionV2 {
		return nil, c.fieldError(metadataFile, "apiVersion", fmt.Errorf("apiVersion %q is not supported; use v1 or v2", v))
	}
	return c, nil
}

// bundle is an entry of charts/: the files of a directory, or one archive.
type bundle struct {
	path    string
	files   []File
	archive []byte
}

func (l *loader) build(files []File, depth int) (*Chart, error) {
	own, bundles, err := partition(files)
	if err != nil {
		return nil, err
	}
	if len(bundles) > 0 && depth >= l.opts.MaxDepth {
		return nil, limit.Exceeded("the nesting of subcharts", l.opts.MaxDepth)
	}
	if err := l.charts.take(int64(len(bundles))); err != nil {
		return nil, err
	}
	c := &Chart{content: &content{opts: l.opts, files: own}, subcharts: make([]*Chart, len(bundles))}
	workers := 1
	if depth == 0 && len(bundles) > 0 {
		workers = min(runtime.GOMAXPROCS(0), 4)
	}
	// Job 0 is the chart itself. Jobs after a failed one are skipped, so the
	// error is that of the first in order, however they are scheduled.
	errs := make([]error, 1+len(bundles))
	var failed atomic.Int64
	failed.Store(int64(len(errs)))
	_ = parallel.Each(context.Background(), len(errs), workers, func(i int) error {
		switch {
		case int64(i) > failed.Load():
		case i == 0:
			errs[i] = l.describe(c.content)
		default:
			c.subcharts[i-1], errs[i] = l.subchart(bundles[i-1], depth+1)
		}
		if errs[i] != nil {
			failed.Store(int64(i))
		}
		return nil
	})
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	sortCharts(c.subcharts)
	return c, nil
}

func (l *loader) subchart(b bundle, depth int) (c *Chart, err error) {
	if b.files == nil {
		b.files, err = l.unpack(bytes.NewReader(b.archive))
	}
	if err == nil {
		c, err = l.build(b.files, depth)
	}
	if err != nil {
		return nil, within(b.path, err)
	}
	return c, nil
}

// partition sorts files into the chart's own and those of each subchart.
func partition(files []File) (own []File, bundles []bundle, err error) {
	slices.SortStableFunc(files, func(a, b File) int { return compareNames(a.Name, b.Name) })
	for i, f := range files {
		if err := checkName(f.Name); err != nil {
			return nil, nil, err
		}
		if i+1 < len(files) {
			if rest, ok := strings.CutPrefix(files[i+1].Name, f.Name); ok && rest == "" {
				continue
			} else if ok && rest[0] == '/' {
				return nil, nil, &FileError{File: f.Name, Err: fmt.Errorf("%w: both a file and a directory", ErrUnsafePath)}
			}
		}
		f.Data = slices.Clip(bytes.TrimPrefix(f.Data, []byte("\ufeff")))
		below, inCharts := strings.CutPrefix(f.Name, chartsDir)
		entry, rest, inDir := strings.Cut(below, "/")
		switch {
		case !inCharts, !inDir && path.Ext(entry) == ".prov":
			own = append(own, f)
		case entry[0] == '_' || entry[0] == '.':
		case inDir:
			if len(bundles) == 0 || bundles[len(bundles)-1].path != chartsDir+entry {
				bundles = append(bundles, bundle{path: chartsDir + entry})
			}
			last := &bundles[len(bundles)-1]
			last.files = append(last.files, File{Name: rest, Data: f.Data})
		case path.Ext(entry) == ".tgz":
			bundles = append(bundles, bundle{path: f.Name, archive: f.Data})
		default:
			return nil, nil, &FileError{File: f.Name, Err: fmt.Errorf("%w: charts/ may hold only chart directories and .tgz archives", ErrNotChart)}
		}
	}
	return own, bundles, nil
}
