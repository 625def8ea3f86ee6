package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

const (
	pageSize = 500

	// AcceptMetadataList asks for a list whose items hold only their metadata.
	AcceptMetadataList = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadataList,application/json"
	// AcceptMetadata asks the same of one object, or of the events of a watch.
	AcceptMetadata = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata,application/json"
)

// errMalformed quotes nothing, as a reply may hold secrets.
var errMalformed = errors.New("the server's reply is not a well-formed JSON object")

// GetTree reads a JSON object, with whole numbers as int64.
func (c *Client) GetTree(ctx context.Context, r Request) (map[string]any, error) {
	response, err := c.Do(ctx, r)
	if err != nil {
		return nil, err
	}
	return DecodeTree(response.Body)
}

// DecodeTree decodes a JSON object that the server sent.
func DecodeTree(data []byte) (map[string]any, error) {
	var tree map[string]any
	if kubejson.Unmarshal(data, &tree) != nil || tree == nil {
		return nil, errMalformed
	}
	return tree, nil
}

// Get returns an object, or nil if there is none. It gives an *UnknownKindError
// if the resource is no longer served.
func (c *Client) Get(ctx context.Context, resource Resource, namespace, name string) (*unstructured.Unstructured, error) {
	tree, err := c.GetTree(ctx, Request{Path: resource.Path(namespace, name)})
	if apierrors.IsNotFound(err) {
		return nil, c.ConfirmAbsent(ctx, resource, name, err)
	}
	if err != nil {
		return nil, err
	}
	return &unstructured.Unstructured{Object: tree}, nil
}

// ResourceVersion returns the version of an object, or "" if it is nil.
func ResourceVersion(object *unstructured.Unstructured) string {
	if object == nil {
		return ""
	}
	return object.GetResourceVersion()
}

// ConfirmAbsent checks a 404. One that does not name the object may be about the
// version, which can stop being served while its objects live on.
func (c *Client) ConfirmAbsent(ctx context.Context, resource Resource, name string, notFound error) error {
	if strings.Contains(notFound.Error(), strconv.Quote(name)+" not found") {
		return nil
	}
	_, err := c.Resolve(ctx, resource.GroupVersionKind(), 0)
	return err
}

// Page is a list, or a part of one.
type Page[T any] struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		Continue        string `json:"continue"`
	} `json:"metadata"`
	Items []T `json:"items"`
}

// Unmarshaler decodes a page: json.Unmarshal for structs, and apimachinery's for
// trees, whose whole numbers must be int64.
type Unmarshaler func(data []byte, into any) error

// List reads a whole list, page by page. If the server drops the list's snapshot
// meanwhile (410), List starts again, and the third time asks for all at once.
func List[T any](ctx context.Context, c *Client, r Request, unmarshal Unmarshaler) (Page[T], error) {
	var all Page[T]
	limit, restarts := pageSize, 0
	for {
		page, err := getPage[T](ctx, c, r, unmarshal, limit, all.Metadata.Continue)
		if all.Metadata.Continue != "" && (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) && limit > 0 {
			if all, restarts = (Page[T]{}), restarts+1; restarts > 1 {
				limit = 0
			}
			continue
		}
		if err != nil {
			return Page[T]{}, err
		}
		all.Metadata, all.Items = page.Metadata, append(all.Items, page.Items...)
		if page.Metadata.Continue == "" {
			return all, nil
		}
	}
}

func getPage[T any](ctx context.Context, c *Client, r Request, unmarshal Unmarshaler, limit int, from string) (page Page[T], err error) {
	query := url.Values{}
	maps.Copy(query, r.Query)
	if limit > 0 {
		query.Set("limit", strconv.Itoa(limit))
	}
	if from != "" {
		query.Set("continue", from)
	}
	r.Query = query
	response, err := c.Do(ctx, r)
	if err != nil {
		return page, err
	}
	if unmarshal(response.Body, &page) != nil {
		return page, fmt.Errorf("%s: %w", r.Path, errMalformed)
	}
	return page, nil
}

// Query selects objects of a resource.
type Query struct {
	Namespace    string // empty for all
	Selector     string // by label
	MetadataOnly bool
}

func (q Query) request(resource Resource) Request {
	r := Request{Path: resource.Path(q.Namespace, "")}
	if q.Selector != "" {
		r.Query = url.Values{"labelSelector": {q.Selector}}
	}
	if q.MetadataOnly {
		r.Accept = AcceptMetadataList
	}
	return r
}

// ListObjects returns all objects that q selects. It gives an *UnknownKindError
// if the resource is no longer served.
func (c *Client) ListObjects(ctx context.Context, resource Resource, q Query) ([]*unstructured.Unstructured, error) {
	list, err := List[map[string]any](ctx, c, q.request(resource), kubejson.Unmarshal)
	return objectsOf(resource, list), c.ExplainListFailure(ctx, resource, err)
}

// ExplainListFailure replaces a list's 404 by discovery's reason for it.
func (c *Client) ExplainListFailure(ctx context.Context, resource Resource, err error) error {
	if apierrors.IsNotFound(err) {
		if _, unserved := c.Resolve(ctx, resource.GroupVersionKind(), 0); unserved != nil {
			return unserved
		}
	}
	return err
}

// FirstObjects returns up to limit objects, and whether those are all.
func (c *Client) FirstObjects(ctx context.Context, resource Resource, q Query, limit int) (objects []*unstructured.Unstructured, all bool, err error) {
	page, err := getPage[map[string]any](ctx, c, q.request(resource), kubejson.Unmarshal, limit, "")
	return objectsOf(resource, page), page.Metadata.Continue == "", err
}

// objectsOf restores the kind, which the items of a list lack.
func objectsOf(resource Resource, page Page[map[string]any]) (objects []*unstructured.Unstructured) {
	apiVersion := resource.GroupVersionKind().GroupVersion().String()
	for _, item := range page.Items {
		if item != nil {
			item["apiVersion"], item["kind"] = apiVersion, resource.Kind
			objects = append(objects, &unstructured.Unstructured{Object: item})
		}
	}
	return objects
}
