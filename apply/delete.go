package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// DeleteOptions tunes Delete.
type DeleteOptions struct {
	// Propagation says what becomes of dependents. Empty means background.
	Propagation metav1.DeletionPropagation
	// DryRun only asks whether the server would delete the object.
	DryRun bool
}

// Delete deletes an object, without waiting for its finalizers. If live has a
// UID, a newer object of the same name is left alone. It is not an error if the
// object, or its kind, is already gone. A refusal gives a *RefusedError.
func (c *Client) Delete(ctx context.Context, live *unstructured.Unstructured, opts DeleteOptions) error {
	if err := c.ready(); err != nil {
		return err
	}
	if live == nil {
		return errors.New("apply: the object to delete is nil")
	}
	err := c.withResource(ctx, live.GroupVersionKind(), func(resource Resource) error { return c.deleteAt(ctx, resource, live, opts) })
	if errors.As(err, new(*UnknownKindError)) {
		return nil
	}
	return err
}

func (c *Client) deleteAt(ctx context.Context, resource Resource, live *unstructured.Unstructured, opts DeleteOptions) error {
	ref, err := resource.ref(live.GetNamespace(), live.GetName())
	if err != nil {
		return err
	}
	options := metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		PropagationPolicy: new(cmp.Or(opts.Propagation, metav1.DeletePropagationBackground)),
	}
	if uid := live.GetUID(); uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	if opts.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = c.api.Do(ctx, kubeapi.Request{Method: http.MethodDelete, Path: resource.path(ref.Namespace, ref.Name), Body: body, Accept: kubeapi.AcceptMetadata})
	switch {
	case err == nil:
		if ref.isCRD() && !opts.DryRun {
			c.api.ForgetKinds()
		}
		return nil
	case apierrors.IsNotFound(err):
		return publicError(c.api.ConfirmAbsent(ctx, kubeapi.Resource(resource), ref.Name, err))
	case apierrors.IsConflict(err):
		now, readErr := c.fetch(ctx, resource, ref.Namespace, ref.Name)
		if readErr == nil && (now == nil || now.GetDeletionTimestamp() != nil || live.GetUID() != "" && now.GetUID() != live.GetUID()) {
			return nil
		}
	}
	return explainFailure(ref, err, secretsOf(live))
}

// Allowed asks the server whether the user may use a verb on an object. An empty
// name stands for all objects of the resource.
func (c *Client) Allowed(ctx context.Context, verb string, resource Resource, namespace, name string) (bool, error) {
	if err := c.ready(); err != nil {
		return false, err
	}
	if verb == "" || resource.Name == "" {
		return false, errors.New("apply: Allowed needs a verb and a resource")
	}
	switch {
	case resource.Group == "" && resource.Name == "namespaces":
		// A request about a namespace is authorized within that namespace.
		namespace = name
	case !resource.Namespaced:
		namespace = ""
	}
	body, err := json.Marshal(map[string]any{
		"apiVersion": "authorization.k8s.io/v1",
		"kind":       "SelfSubjectAccessReview",
		"spec": map[string]any{"resourceAttributes": map[string]string{
			"verb": verb, "group": resource.Group, "resource": resource.Name, "namespace": namespace, "name": name,
		}},
	})
	if err != nil {
		return false, err
	}
	path := kubeapi.Path("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "", "")
	response, err := c.api.Do(ctx, kubeapi.Request{Method: http.MethodPost, Path: path, Body: body, ContentType: contentJSON})
	if err != nil {
		return false, fmt.Errorf("asking for permission to %s %s: %w", verb, resource.Name, err)
	}
	review, err := decodeObject(response.Body)
	if err != nil {
		return false, err
	}
	return nested.Value(review.Object, "status", "allowed") == true, nil
}
