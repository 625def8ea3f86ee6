package render

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/internal/parallel"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render/internal/engine"
)

// ParseManifest returns the objects of a stored manifest, in its order, with Lists
// flattened. It accepts whatever any version of Helm may have stored: documents
// without a kind are skipped and duplicates kept. If some documents do not parse, the
// objects of the others come with the error.
//
// A document with the Text of a known object is not parsed again, and shares
// that object's tree.
func ParseManifest(manifest string, known []Object) ([]Object, error) {
	parsed := make(map[string]Object, len(known))
	for _, o := range known {
		if o.Unstructured != nil {
			parsed[o.Text] = o
		}
	}
	var docs []*document
	for _, text := range splitDocuments(manifest) {
		source, text := cutSource(text)
		docs = append(docs, &document{Document: Document{Source: cmp.Or(source, "manifest"), Text: text}})
	}
	found := make([][]Object, len(docs))
	budget := &parseBudget{limits: engine.Limits{Memory: math.MaxInt}} // what was stored has to open
	err := parallel.Each(context.Background(), len(docs), parseWorkers(), func(i int) (err error) {
		if o, ok := parsed[docs[i].Text]; ok {
			found[i] = []Object{{o.Unstructured, docs[i].Source, o.Text}}
		} else {
			found[i], err = docs[i].parse(budget)
		}
		return err
	})
	var objects []Object
	for _, list := range found {
		for _, o := range list {
			if o.GetKind() != "" {
				objects = append(objects, o)
			}
		}
	}
	return objects, err
}

// parse returns the objects of a document that no template wrote.
func (d *document) parse(budget *parseBudget) ([]Object, error) {
	bad := d.decode(budget)
	var places []placed
	if bad == nil {
		places, bad = d.objects()
	}
	if bad != nil {
		return nil, d.errorAt(context.Background(), bad)
	}
	objects := make([]Object, len(places))
	for i, p := range places {
		objects[i] = p.Object
	}
	return objects, nil
}

// CRDs returns the objects under crds/ of the chart and its enabled subcharts.
// They are parsed once per source and shared, so do not modify them.
func (r *Result) CRDs() ([]Object, error) {
	if r == nil {
		return nil, errNoResult
	}
	cache := r.crds
	if cache == nil {
		cache = &crdCache{}
	}
	return cache.objects(r.Chart)
}

// crdCache holds the parsed files of crds/, which can run to megabytes.
type crdCache struct {
	files sync.Map // crdKey to func() ([]Object, error)
}

// crdKey tells apart two versions of a subchart that take turns under one name.
type crdKey struct {
	name string
	data *byte
}

func (c *crdCache) objects(resolved *chart.Resolved) ([]Object, error) {
	files := resolved.CRDs()
	size := 0
	for _, f := range files {
		size += len(f.Data)
	}
	found, budget := make([][]Object, len(files)), fileBudget(size)
	err := parallel.Each(context.Background(), len(files), parseWorkers(), func(i int) (err error) {
		if f := files[i]; len(f.Data) > 0 {
			parse, _ := c.files.LoadOrStore(crdKey{f.Name, &f.Data[0]}, sync.OnceValues(func() ([]Object, error) { return parseFile(f, budget) }))
			found[i], err = parse.(func() ([]Object, error))()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

func parseFile(f chart.File, budget *parseBudget) ([]Object, error) {
	var objects []Object
	for doc := range yamltree.Documents(f.Data) {
		d := &document{Document: Document{Source: f.Name, Text: strings.TrimSuffix(string(doc.Text), "\n"), Line: doc.Line}}
		if err := budget.take(documentBytes); err != nil {
			return nil, &Error{File: f.Name, Message: err.Error(), cause: err}
		}
		found, err := d.parse(budget)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
