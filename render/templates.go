package render

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// maxTemplateSets bounds the combinations of enabled subcharts kept per source.
const maxTemplateSets = 32

// templateCache holds the parsed templates of one chart and its subcharts.
type templateCache struct {
	engine *engine.Engine

	mu    sync.Mutex
	texts map[string]*parsedText // by content: subcharts often bring the same library
	sets  map[string]*templateSet
}

type parsedText struct {
	once   sync.Once
	text   string
	parsed *engine.Parsed
	err    error
}

// templateSet is the templates of the enabled charts. Values decide which
// those are, and so which definition of a name wins.
type templateSet struct {
	set      engine.Set
	files    []templateFile // those that give output, in the order in which they run
	warnings []string
}

type templateFile struct {
	name  string // such as "shop/charts/db/templates/service.yaml"
	chart string // such as "shop/charts/db"
	*parsedText
}

func newTemplateCache(e *engine.Engine) *templateCache {
	return &templateCache{engine: e, texts: map[string]*parsedText{}, sets: map[string]*templateSet{}}
}

func eachChart(r *chart.Resolved, visit func(*chart.Resolved)) {
	visit(r)
	for _, sub := range r.Subcharts {
		eachChart(sub, visit)
	}
}

func isPartial(name string) bool { return strings.HasPrefix(path.Base(name), "_") }

func (c *templateCache) load(ctx context.Context, root *chart.Resolved) (*templateSet, error) {
	var key []byte
	eachChart(root, func(r *chart.Resolved) { key = fmt.Appendf(key, "%s %p\n", r.Path(), r.Chart) })
	c.mu.Lock()
	s := c.sets[string(key)]
	c.mu.Unlock()
	if s != nil {
		return s, nil
	}
	files := c.list(root)
	err := parallel.Each(ctx, len(files), runtime.GOMAXPROCS(0), func(i int) error {
		f := files[i]
		f.once.Do(func() { f.parsed, f.err = c.engine.Parse(f.name, f.text) })
		return nil
	})
	if err != nil {
		return nil, err
	}
	if s, err = newTemplateSet(files); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.sets) >= maxTemplateSets {
		clear(c.sets)
	}
	c.sets[string(key)] = s
	return s, nil
}

// list returns the templates in Helm's order: the deepest path first, then
// backwards by name.
func (c *templateCache) list(root *chart.Resolved) []templateFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	var files []templateFile
	eachChart(root, func(r *chart.Resolved) {
		prefix := r.Path()
		for _, f := range r.Chart.Templates() {
			if r.Metadata.Type == chart.TypeLibrary && !isPartial(f.Name) {
				continue
			}
			text := c.texts[string(f.Data)]
			if text == nil {
				text = &parsedText{text: string(f.Data)}
				c.texts[text.text] = text
			}
			files = append(files, templateFile{prefix + "/" + f.Name, prefix, text})
		}
	})
	slices.SortFunc(files, func(a, b templateFile) int {
		return cmp.Or(strings.Count(b.name, "/")-strings.Count(a.name, "/"), strings.Compare(b.name, a.name))
	})
	return files
}

func newTemplateSet(files []templateFile) (*templateSet, error) {
	s := &templateSet{}
	type clash struct{ winner, loser string }
	chartOf, clashes := map[string]string{}, map[clash][]string{}
	for _, f := range files {
		if f.err != nil {
			failure := untracedError(f.err)
			failure.File, failure.Frames[0].File = f.name, f.name // another file may have the same text
			return nil, failure
		}
		chartOf[f.name] = f.chart
		s.set.Add(f.name, f.parsed)
		if !isPartial(f.name) {
			s.files = append(s.files, f)
		}
	}
	for _, o := range s.set.Overrides() {
		if c := (clash{chartOf[o.Winner], chartOf[o.Loser]}); c.winner != c.loser {
			clashes[c] = append(clashes[c], fmt.Sprintf("%q", o.Name))
		}
	}
	for c, names := range clashes {
		const shown = 5
		if names = slices.Compact(names); len(names) > shown+1 {
			names = append(names[:shown], fmt.Sprintf("%d more templates", len(names)-shown))
		}
		s.warnings = append(s.warnings, fmt.Sprintf("charts %s and %s define %s differently; both get the version in %[1]s",
			c.winner, c.loser, strings.Join(names, ", ")))
	}
	slices.Sort(s.warnings)
	return s, nil
}
