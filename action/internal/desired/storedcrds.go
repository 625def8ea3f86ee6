package desired

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/values"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// StoredCRDs returns the CRDs in the crds/ of a revision's chart, without those of
// subcharts.
func StoredCRDs(r *release.Release) []render.Object {
	content, _ := r.Chart.Content()
	var files []chart.File
	for _, file := range content.Files {
		if strings.HasPrefix(file.Name, "crds/") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file.Name))) {
			files = append(files, chart.File{Name: path.Join(r.Chart.Metadata.Name, file.Name), Data: file.Data})
		}
	}
	return parseCRDs(files)
}

// allStoredCRDs adds those of the enabled subcharts, if the record holds them.
func allStoredCRDs(ctx context.Context, r *release.Release) []render.Object {
	if !r.Chart.HasSubcharts() {
		return StoredCRDs(r)
	}
	c, err1 := r.Chart.Load(ctx, chart.LoadOptions{})
	user, err2 := values.From(r.Values)
	resolved, err3 := c.Resolve(user)
	if cmp.Or(err1, err2, err3) != nil {
		return StoredCRDs(r)
	}
	return parseCRDs(resolved.CRDs())
}

// parseCRDs passes over a file that does not parse, since it defined nothing.
func parseCRDs(files []chart.File) (crds []render.Object) {
	for _, file := range files {
		objects, _ := render.ParseManifest(string(file.Data), nil)
		for _, o := range objects {
			if o.Source = file.Name; !kinds.DefinedBy(o.Object).Empty() {
				crds = append(crds, o)
			}
		}
	}
	return crds
}

// CRDFinder is what [State.AddDeletedCRDs] reads of a cluster.
type CRDFinder interface {
	Locate(ctx context.Context, gvk schema.GroupVersionKind) (apply.Resource, error)
	ListMetadata(ctx context.Context, gvk schema.GroupVersionKind, namespace string) ([]*unstructured.Unstructured, error)
}

// AddDeletedCRDs adds to the state of a repair those CRDs of crds/ that have been
// deleted. The ones that the record does not hold go to LostKinds.
func (s *State) AddDeletedCRDs(ctx context.Context, cluster CRDFinder) error {
	defined := s.Record.Inputs.CRDs
	if s.Record.Inputs.Digest == "" && len(defined) == 0 { // Helm records no kinds
		defined = definedKinds(StoredCRDs(s.Record))
	}
	deleted, err := deletedKinds(ctx, cluster, defined)
	if len(deleted) == 0 {
		return err
	}
	stored := allStoredCRDs(ctx, s.Record)
	for _, kind := range deleted {
		i := slices.IndexFunc(stored, func(o render.Object) bool { return kinds.DefinedBy(o.Object).String() == kind })
		if i >= 0 {
			s.CRDs = append(s.CRDs, stored[i])
			continue
		}
		s.LostKinds = append(s.LostKinds, kind)
		s.Warnings = append(s.Warnings, fmt.Sprintf("the CRD of %s has been deleted; it comes from a subchart that the record does not hold, so only deploying the chart again restores it", kind))
	}
	return nil
}

func deletedKinds(ctx context.Context, cluster CRDFinder, defined []string) (deleted []string, err error) {
	if len(defined) == 0 {
		return nil, nil
	}
	// Discovery is cached, so the CRDs themselves count where they can be listed.
	crds, unlisted := cluster.ListMetadata(ctx, kinds.CRD.WithVersion("v1"), "")
	for _, kind := range defined {
		resource, err := cluster.Locate(ctx, schema.ParseGroupKind(kind).WithVersion(""))
		exists := func(u *unstructured.Unstructured) bool { return u.GetName() == resource.Name+"."+resource.Group }
		if errors.As(err, new(*apply.UnknownKindError)) || err == nil && unlisted == nil && !slices.ContainsFunc(crds, exists) {
			deleted = append(deleted, kind)
		}
	}
	return deleted, context.Cause(ctx)
}
