// Package kubeobject reads and writes the Secrets and ConfigMaps that stores
// keep, each of which holds at most one value.
package kubeobject

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Client works on one of the two kinds.
type Client struct {
	API        *kubeapi.Client
	ConfigMaps bool
}

// Reads ask for protobuf, in which the server sends a record for a third of the
// work that JSON takes. A list leaves the data out.
const (
	acceptObject       = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	acceptMetadataList = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," + kubeapi.AcceptMetadataList
)

// Metadata is what stores use of an object's metadata.
type Metadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`

	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

// A Field is the key of an object's value.
type Field string

// The fields that stores use.
const (
	Record Field = "release" // base64 text
	Part   Field = "part"    // any bytes
)

// location returns the member that holds f, and whether its JSON is base64.
func (o Client) location(f Field) (member string, encoded bool) {
	if o.ConfigMaps && f == Part {
		return "binaryData", true
	}
	return "data", !o.ConfigMaps
}

// Object is something to write.
type Object struct {
	Metadata
	SecretType string
	Field      Field
	Data       []byte
	// DummyRecord adds a Record field that is no record, to an object that has
	// none. Older releases of Helm 3 crash on one that is absent.
	DummyRecord bool
	// Urgent skips the queue of requests. An urgent update is not retried: its
	// caller has a deadline to keep, and decides that itself.
	Urgent bool
}

// Resource returns where the objects are kept.
func (o Client) Resource() kubeapi.Resource {
	if o.ConfigMaps {
		return kubeapi.Resource{Version: "v1", Kind: "ConfigMap", Name: "configmaps", Namespaced: true}
	}
	return kubeapi.Resource{Version: "v1", Kind: "Secret", Name: "secrets", Namespaced: true}
}

func (o Client) path(namespace, name string) string { return o.Resource().Path(namespace, name) }

func (o Client) body(obj Object) []byte {
	meta, _ := json.Marshal(obj.Metadata) // holds only strings
	body := make([]byte, 0, len(meta)+base64.StdEncoding.EncodedLen(len(obj.Data))+256)
	if o.ConfigMaps {
		body = fmt.Appendf(body, `{"apiVersion":"v1","kind":"ConfigMap","metadata":%s`, meta)
	} else {
		body = fmt.Appendf(body, `{"apiVersion":"v1","kind":"Secret","metadata":%s,"type":%q`, meta, obj.SecretType)
	}
	if obj.DummyRecord {
		member := "stringData"
		if o.ConfigMaps {
			member = "data"
		}
		body = fmt.Appendf(body, `,%q:{%q:%q}`, member, Record, base64.StdEncoding.EncodeToString([]byte("not a release")))
	}
	if obj.Field != "" {
		member, encoded := o.location(obj.Field)
		body = fmt.Appendf(body, `,%q:{%q:"`, member, obj.Field)
		if encoded {
			body = base64.StdEncoding.AppendEncode(body, obj.Data)
		} else {
			body = append(body, obj.Data...)
		}
		body = append(body, `"}`...)
	}
	return append(body, '}')
}

func metadataOf(m *metav1.ObjectMeta) Metadata {
	return Metadata{Name: m.Name, Namespace: m.Namespace, UID: string(m.UID), ResourceVersion: m.ResourceVersion,
		CreationTimestamp: m.CreationTimestamp.UTC(), Labels: m.Labels, Annotations: m.Annotations, OwnerReferences: m.OwnerReferences}
}

func readMetadata(reply kubeapi.Response, err error) (Metadata, error) {
	var object metav1.PartialObjectMetadata
	if err == nil {
		err = kubeapi.Decode(reply.Body, &object)
	}
	return metadataOf(&object.ObjectMeta), err
}

// Create also reports whether an earlier try may have taken effect.
func (o Client) Create(ctx context.Context, obj Object) (Metadata, bool, error) {
	reply, err := o.API.Do(ctx, kubeapi.Request{Method: http.MethodPost, Path: o.path(obj.Namespace, ""),
		Body: o.body(obj), Accept: kubeapi.AcceptMetadata, Urgent: obj.Urgent})
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, "NamespaceTerminating") {
		err = fmt.Errorf("%w: %w", storage.ErrNoNamespace, err)
	}
	m, err := readMetadata(reply, err)
	return m, reply.Retried, err
}

// Update is unconditional unless obj has a resourceVersion.
func (o Client) Update(ctx context.Context, obj Object) (Metadata, error) {
	return readMetadata(o.API.Do(ctx, kubeapi.Request{Method: http.MethodPut, Path: o.path(obj.Namespace, obj.Name),
		Body: o.body(obj), Accept: kubeapi.AcceptMetadata, Urgent: obj.Urgent, Once: obj.Urgent}))
}

// Delete removes the object if it has m's UID and resourceVersion, where those
// are set. That it is gone or has others is no error.
func (o Client) Delete(ctx context.Context, m Metadata) error {
	err := o.DeleteExactly(ctx, m, false)
	if apierrors.IsNotFound(err) || m.UID != "" && apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// DeleteExactly is like Delete, but returns every error.
func (o Client) DeleteExactly(ctx context.Context, m Metadata, urgent bool) error {
	preconditions := map[string]string{}
	if m.UID != "" {
		preconditions["uid"] = m.UID
	}
	if m.ResourceVersion != "" {
		preconditions["resourceVersion"] = m.ResourceVersion
	}
	text, _ := json.Marshal(preconditions) // holds only strings
	_, err := o.API.Do(ctx, kubeapi.Request{Method: http.MethodDelete, Path: o.path(m.Namespace, m.Name), Urgent: urgent,
		Body: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"DeleteOptions","preconditions":%s}`, text)})
	return err
}

// List returns metadata only, and the server's time.
func (o Client) List(ctx context.Context, namespace, selector string, opts ReadOptions) ([]Metadata, time.Time, error) {
	request := opts.request(o.path(namespace, ""))
	request.Query.Set("labelSelector", selector)
	request.Accept = acceptMetadataList
	reply, err := o.API.Do(ctx, request)
	if err != nil {
		return nil, time.Time{}, err
	}
	var list metav1.PartialObjectMetadataList
	if err := kubeapi.Decode(reply.Body, &list); err != nil {
		return nil, time.Time{}, err
	}
	items := make([]Metadata, len(list.Items))
	for i := range list.Items {
		items[i] = metadataOf(&list.Items[i].ObjectMeta)
	}
	now, err := http.ParseTime(reply.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return items, now, nil
}

// Stored is an object as read.
type Stored struct {
	Metadata
	data map[string][]byte
}

// ReadOptions adjust a read. The zero value reads the latest state.
type ReadOptions struct {
	// NotOlderThan is a resourceVersion, or "0" for any. It lets the server
	// answer from its cache.
	NotOlderThan string
	Urgent       bool
}

func (opts ReadOptions) request(path string) kubeapi.Request {
	r := kubeapi.Request{Path: path, Query: url.Values{}, Urgent: opts.Urgent}
	if opts.NotOlderThan != "" {
		r.Query.Set("resourceVersion", opts.NotOlderThan)
	}
	return r
}

// Get reads an object.
func (o Client) Get(ctx context.Context, namespace, name string, opts ReadOptions) (Stored, error) {
	request := opts.request(o.path(namespace, name))
	request.Accept, request.Packed = acceptObject, true
	reply, err := o.API.Do(ctx, request)
	if err != nil {
		return Stored{}, err
	}
	object := wireObject{configMap: o.ConfigMaps, values: map[string][]byte{}}
	err = kubeapi.Decode(reply.Body, &object)
	return Stored{metadataOf(&object.ObjectMeta), object.values}, err
}

// GetAll reads the objects that a label selector matches.
func (o Client) GetAll(ctx context.Context, namespace, selector string, opts ReadOptions) ([]Stored, error) {
	request := opts.request(o.path(namespace, ""))
	request.Query.Set("labelSelector", selector)
	request.Accept, request.Packed = acceptObject, true
	reply, err := o.API.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	list := wireList{configMaps: o.ConfigMaps}
	if err := kubeapi.Decode(reply.Body, &list); err != nil {
		return nil, err
	}
	return list.items, nil
}

// Bytes returns the value of a field.
func (s Stored) Bytes(f Field) ([]byte, error) {
	value, ok := s.data[string(f)]
	if !ok {
		return nil, fmt.Errorf("object %s has no key %q", s.Name, f)
	}
	return value, nil
}
