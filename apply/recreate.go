package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// planRecreate turns an update that was refused as immutable into a deletion and
// a creation, if the server would accept both.
func (p *planner) planRecreate(ctx context.Context, change *Change) error {
	grown, shrunk := p.resizedTemplates(change)
	if len(shrunk) > 0 {
		r := shrunk[0]
		return invalid(p.ref, Cause{Field: r.field, Message: fmt.Sprintf("a volume cannot shrink from %s to %s", &r.from, &r.to)})
	}
	claims, err := p.planClaims(ctx, grown)
	if err != nil {
		return err
	}
	next := steps{request: p.request, target: p.target, propagation: propagationFor(p.live)}
	if len(grown) > 0 && p.keepsSelector(change) {
		// The pods stay only under the very same template, so what others have
		// added comes along, and stays theirs.
		next.write = write{content: contentJSON, body: normalize(change.Result.Object, p.kind)}
		next.propagation, next.keepsPods = metav1.DeletePropagationOrphan, true
		next.owners = nested.Value(change.Result.Object, "metadata", "managedFields")
	} else {
		next.kept = p.leftToOthers(ctx, change)
		if next.write, err = p.replacement(next.kept); err != nil {
			return err
		}
	}
	// The server looks for the name last, after validation and admission.
	trial := write{content: contentJSON, body: p.withoutHeldAddresses(next.write.body)}
	if _, err := p.send(ctx, p.target, trial, true); err != nil && !refusedFor(err, ReasonExists) {
		return err
	}
	if err := p.Delete(ctx, p.live, DeleteOptions{Propagation: next.propagation, DryRun: true}); err != nil {
		return err
	}
	change.Action, change.Ownership, change.Claims, change.steps = Recreate, nil, claims, &next
	change.Replaces = false
	return nil
}

// leftToOthers lists the fields whose live values a recreated object keeps.
func (p *planner) leftToOthers(ctx context.Context, change *Change) []merge.Path {
	kept := slices.Concat(change.Ignored, p.ignoredAdditions(ctx, change))
	if p.leavesReplicas() {
		kept = append(kept, merge.FieldPath("spec", "replicas"))
	}
	for _, conflict := range change.Conflicts {
		if conflict.Resolution == Yield {
			kept = append(kept, conflict.Path)
		}
	}
	return kept
}

// ignoredAdditions lists the ignored fields that others have set and the manifest
// does not name, as far as an update would have left them.
func (p *planner) ignoredAdditions(ctx context.Context, change *Change) []merge.Path {
	paths, _ := p.ignoredPaths(ctx) // planning the update has reported any error
	owners, _ := merge.ReadOwnership(p.live.Object)
	return slices.DeleteFunc(paths, func(path merge.Path) bool {
		_, named := path.Get(p.desired)
		_, stays := path.Get(change.Result.Object)
		return named || !stays || path.HasPrefix(merge.FieldPath("status")) || !slices.ContainsFunc(owners.Owners(path), p.isOthers)
	})
}

// replacement returns the creation of the desired object, with the live values
// of the kept fields.
func (p *planner) replacement(kept []merge.Path) (write, error) {
	body, err := p.newObject()
	if err != nil {
		return write{}, err
	}
	for _, path := range kept {
		if value, _ := path.Get(p.live.Object); value != nil {
			if body, err = path.Set(withoutNamesake(body, path, value), value); err != nil {
				return write{}, p.unmergeable(err)
			}
		}
	}
	if p.method == ServerSide {
		// The trial is a POST, which lets through a list item without its keys.
		if _, err := merge.Conflicts(nil, body, p.manager, p.options); err != nil {
			return write{}, p.unmergeable(err)
		}
	}
	return p.creation(body), nil
}

// recreate deletes and creates an object. Claims grow first, so that a failure
// leaves the old size in the StatefulSet, and the next run carries on.
func (c *Client) recreate(ctx context.Context, change *Change, first bool) (reply, error) {
	s := change.steps
	for _, claim := range change.Claims {
		if _, err := c.execute(ctx, claim, true); err != nil {
			return reply{}, err
		}
	}
	if err := c.Delete(ctx, change.Live, DeleteOptions{Propagation: s.propagation}); err != nil {
		return reply{}, err
	}
	creation := *change
	creation.Action = Create
	created, err := c.execute(ctx, &creation, first)
	if err != nil {
		return created, err
	}
	owners := s.owners
	if owners == nil {
		owners = c.formerOwners(change.Live, created.object, s.kept)
	}
	if owners == nil {
		return created, nil
	}
	return c.store(ctx, s.target, write{content: contentMerge, body: with(nil, owners, "metadata", "managedFields")})
}

// formerOwners returns the managedFields that give the kept fields of a recreated
// object back to those who had set them, or nil if they are all ours. Creating
// makes every field ours, and the next apply would reset them.
func (c *Client) formerOwners(deleted, created *unstructured.Unstructured, kept []merge.Path) any {
	before, _ := merge.ReadOwnership(deleted.Object)
	after, _ := merge.ReadOwnership(created.Object)
	if !after.Restore(before, c.isOthers, kept...) {
		return nil
	}
	return after.ManagedFields()
}

// withoutHeldAddresses removes from a Service the IPs and node ports that its
// live self holds, and will have freed by the time it is created.
func (p *planner) withoutHeldAddresses(body map[string]any) map[string]any {
	if p.ref.Group != "" || p.ref.Kind != "Service" {
		return body
	}
	for _, key := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		if sameValue(nested.Value(body, "spec", key), nested.Value(p.live.Object, "spec", key)) && nested.Value(p.live.Object, "spec", "clusterIP") != "None" {
			body = without(body, "spec", key)
		}
	}
	held := nested.Maps(p.live.Object, "spec", "ports")
	var ports []any
	for _, port := range nested.Maps(body, "spec", "ports") {
		if slices.ContainsFunc(held, func(other map[string]any) bool { return sameValue(other["nodePort"], port["nodePort"]) }) {
			port = without(port, "nodePort")
		}
		ports = append(ports, port)
	}
	return with(body, ports, "spec", "ports")
}

// propagationFor spares the claims that a StatefulSet would take with it; its
// successor adopts them, and the pods.
func propagationFor(live *unstructured.Unstructured) metav1.DeletionPropagation {
	if nested.Text(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete" {
		return metav1.DeletePropagationOrphan
	}
	return metav1.DeletePropagationBackground
}
