package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/redact"
)

const (
	contentJSON  = "application/json"
	contentApply = "application/apply-patch+yaml"
	contentMerge = "application/merge-patch+json"
)

// target is one object as an owner wants it.
type target struct {
	ref  Ref
	kind servedKind
	// method is the one that was asked for, unless the object needs another.
	method, asked Method
	// lenient lets the server drop an unknown field with a warning.
	lenient  bool
	warnings []string
	// normalized is what normalize gives, and desired what the method sends of
	// it. Both share parts with the caller's object.
	normalized, desired map[string]any
	// sources holds the objects whose Secret values the server may echo.
	sources []*unstructured.Unstructured
}

// write is one request that changes a target.
type write struct {
	content string // contentJSON creates, unless put is set
	body    map[string]any
	force   bool
	put     bool
}

type reply struct {
	object   *unstructured.Unstructured
	warnings []string
	retried  bool
}

func (c *Client) newTarget(ctx context.Context, desired *unstructured.Unstructured, method Method) (*target, error) {
	if desired == nil {
		return nil, errors.New("apply: the desired object is nil")
	}
	t := &target{ref: RefOf(desired), method: cmp.Or(method, ServerSide), sources: []*unstructured.Unstructured{desired}}
	if t.method != ServerSide && t.method != ClientSide && t.method != LastApplied {
		return nil, fmt.Errorf("apply: %q is not an apply method", method)
	}
	gvk := desired.GroupVersionKind()
	if gvk.Version == "" || gvk.Kind == "" {
		return nil, invalid(t.ref, Cause{Field: "apiVersion", Message: "a well-formed apiVersion and a kind are required"})
	}
	var err error
	if t.kind, err = c.resolve(ctx, gvk, resolveFor); err != nil {
		return nil, err
	}
	if t.ref, err = t.kind.ref(t.ref.Namespace, t.ref.Name); err != nil {
		return nil, err
	}
	t.normalized = normalize(desired.Object, t.kind)
	t.desired, t.asked, t.lenient = t.normalized, t.method, t.method == ClientSide
	t.adaptToMethod()
	if t.method == ServerSide && !t.kind.isBuiltIn() {
		t.desired, err = c.withoutRefusedNulls(ctx, t.kind.Resource, t.desired)
	}
	return t, err
}

// creation returns the write that creates an object by the target's method.
func (t *target) creation(body map[string]any) write {
	if t.method == ServerSide {
		return write{content: contentApply, body: body}
	}
	return write{content: contentJSON, body: body}
}

// validation returns the fieldValidation of a write. The server refuses an unknown
// field of an apply whatever this says. All that Strict adds there is a second
// parse to find duplicate keys, which a body made from a map cannot have.
func (t *target) validation(w write) string {
	switch {
	case w.content == contentApply:
		return metav1.FieldValidationIgnore
	case t.lenient:
		return metav1.FieldValidationWarn
	}
	return metav1.FieldValidationStrict
}

// send makes a write, or a dry run of it. Errors and warnings hold no secrets.
func (c *Client) send(ctx context.Context, t *target, w write, dryRun bool) (reply, error) {
	body, err := json.Marshal(w.body)
	if err != nil {
		return reply{}, invalid(t.ref, Cause{Message: secretsOf(t.sources...).Text(err.Error())})
	}
	request := kubeapi.Request{
		Method: http.MethodPatch, Path: t.kind.path(t.ref.Namespace, t.ref.Name), Body: body, ContentType: w.content,
		Query: url.Values{"fieldManager": {c.manager}, "fieldValidation": {t.validation(w)}},
	}
	request.Redact = func(text string) string { return secretsOf(t.sources...).Text(text) }
	if w.put {
		request.Method = http.MethodPut
	} else if w.content == contentJSON {
		request.Method, request.Path = http.MethodPost, t.kind.path(t.ref.Namespace, "")
	}
	if w.force {
		request.Query.Set("force", "true")
	}
	if dryRun {
		request.Query.Set("dryRun", metav1.DryRunAll)
	}
	response, err := c.api.Do(ctx, request)
	answer := reply{retried: response.Retried}
	if err != nil {
		if causes := t.undecodable(err); len(causes) > 0 {
			return answer, invalid(t.ref, causes...)
		}
		if err = explainFailure(t.ref, err, secretsOf(t.sources...)); refusedFor(err, ReasonUnknownKind) { // discovery was out of date
			err = fmt.Errorf("%s: %w", t.ref, &UnknownKindError{Kind: t.kind.GroupVersionKind()})
		}
		return answer, err
	}
	if answer.object, err = decodeObject(response.Body); err != nil {
		return answer, fmt.Errorf("%s: %w", t.ref, err)
	}
	if len(response.Warnings) > 0 {
		answer.warnings = redact.Fields(secretsOf(t.sources...), response.Warnings)
	}
	if t.ref.isCRD() && !dryRun {
		c.api.ExpectCRD(answer.object)
		c.schemas.Clear()
	}
	return answer, nil
}

// Create creates an object without a plan, as a hook needs. A generateName is
// expanded here, so that a lost reply cannot lead to two objects.
//
// If the object exists, ServerSide applies over it; the other methods give a
// *RefusedError with ReasonExists.
func (c *Client) Create(ctx context.Context, object *unstructured.Unstructured, method Method) (*unstructured.Unstructured, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	if object != nil && object.GetName() == "" && object.GetGenerateName() != "" {
		object = &unstructured.Unstructured{Object: with(object.Object, kubeapi.GenerateName(object.GetGenerateName()), "metadata", "name")}
	}
	t, err := c.newTarget(ctx, object, method)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	answer, err := c.send(ctx, t, t.creation(t.desired), false)
	if answer.retried && apierrors.IsAlreadyExists(err) {
		if made := c.createdSince(ctx, t, started); made != nil {
			return made, nil
		}
	}
	if err == nil && answer.object.GetDeletionTimestamp() != nil {
		return nil, &RefusedError{Object: t.ref, Reason: ReasonExists, Message: "an object of that name is still being deleted"}
	}
	return answer.object, err
}

// createdSince returns the target if it is no older than a try whose reply was
// lost. Its age is taken by the server's clock, which gives whole seconds.
func (c *Client) createdSince(ctx context.Context, t *target, started time.Time) *unstructured.Unstructured {
	response, err := c.api.Do(ctx, kubeapi.Request{Path: t.kind.path(t.ref.Namespace, t.ref.Name)})
	if err != nil {
		return nil
	}
	object, err := decodeObject(response.Body)
	if err != nil {
		return nil
	}
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	if now.Sub(object.GetCreationTimestamp().Time) > time.Since(started)+time.Second {
		return nil
	}
	return object
}
