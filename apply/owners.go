package apply

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/merge"
)

// RemoveOwners removes an object's references to the given owners, by UID, so that
// the garbage collector does not delete it with them. It changes nothing else. If
// the object has changed or gone since live was read, the error is the server's
// Conflict or NotFound.
func (c *Client) RemoveOwners(ctx context.Context, live *unstructured.Unstructured, owners []metav1.OwnerReference) (*Change, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	t, err := c.newTarget(ctx, live, ClientSide)
	if err != nil {
		return nil, err
	}
	change := &Change{Object: t.ref, Action: Unchanged, Live: live, Result: live}
	others := slices.DeleteFunc(live.GetOwnerReferences(), func(has metav1.OwnerReference) bool {
		return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == has.UID })
	})
	if len(others) == len(live.GetOwnerReferences()) {
		return change, nil
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": live.GetResourceVersion(), "ownerReferences": others}}
	answer, err := c.send(ctx, t, write{content: contentMerge, body: patch}, false)
	if err != nil {
		return nil, err
	}
	change.Action, change.Result, change.Warnings = Update, answer.object, answer.warnings
	change.Fields = merge.Diff(live.Object, answer.object.Object, merge.Options{})
	return change, nil
}
