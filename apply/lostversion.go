package apply

import (
	"context"
	"maps"
	"regexp"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// lostVersion returns the API version that stops a server-side apply because an
// entry of managedFields names it and the CRD no longer has it, or "".
func lostVersion(err error) string {
	const complaint = "convert CR to an invalid group/version: "
	if err == nil || !strings.Contains(err.Error(), complaint) {
		return ""
	}
	_, rest, _ := strings.Cut(err.Error(), complaint)
	return regexp.MustCompile(`^[\w.-]+/\w+`).FindString(rest)
}

// forgetVersion moves the entries of a lost version to the target's own.
func (c *Client) forgetVersion(ctx context.Context, t *target, lost string) error {
	live, err := c.fetch(ctx, t.kind.Resource, t.ref.Namespace, t.ref.Name)
	if live == nil {
		return err
	}
	var entries []any
	for _, entry := range nested.Maps(live.Object, "metadata", "managedFields") {
		if entry["apiVersion"] == lost {
			entry = maps.Clone(entry)
			entry["apiVersion"] = live.GetAPIVersion()
		}
		entries = append(entries, entry)
	}
	patch := with(nil, map[string]any{"managedFields": entries, "resourceVersion": kubeapi.ResourceVersion(live)}, "metadata")
	if _, err = c.store(ctx, t, write{content: contentMerge, body: patch}); isStale(err) {
		return nil // the next attempt meets the same complaint
	}
	return err
}
