package apply

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/merge"
)

// holdsData reports whether deleting an object destroys more than itself.
func (r Ref) holdsData() bool {
	return r.isCRD() || r.Group == "" && slices.Contains([]string{"Namespace", "PersistentVolumeClaim", "PersistentVolume"}, r.Kind)
}

// planRecreate turns an update that was refused as immutable into a deletion and
// a creation, if the server would accept both.
func (p *planner) planRecreate(ctx context.Context, change *Change, immutable error) error {
	if p.ref.holdsData() {
		var refused *RefusedError
		errors.As(immutable, &refused)
		refused.Message += " (a " + p.ref.Kind + " is never recreated, as that would delete what it holds)"
		return refused
	}
	body, err := p.newObject()
	if err != nil {
		return err
	}
	if p.leavesReplicas() {
		body = with(body, nested.Value(p.live.Object, "spec", "replicas"), "spec", "replicas")
	}
	for _, conflict := range change.Conflicts {
		if conflict.Resolution == Yield && conflict.Live != nil {
			if body, err = conflict.Path.Set(body, conflict.Live); err != nil {
				return p.unmergeable(err)
			}
		}
	}
	if p.method == ServerSide {
		// The trial below is a POST, which lets duplicate list keys through.
		if _, err := merge.Conflicts(nil, body, p.manager, p.options); err != nil {
			return p.unmergeable(err)
		}
	}
	// The server looks for the name last, after validation and admission.
	trial := write{content: contentJSON, body: p.withoutHeldAddresses(body)}
	if _, err := p.send(ctx, p.target, trial, true); err != nil && !refusedFor(err, ReasonExists) {
		return err
	}
	if err := p.Delete(ctx, p.live, DeleteOptions{Propagation: propagationFor(p.live), DryRun: true}); err != nil {
		return err
	}
	change.Action, change.Ownership = Recreate, nil
	change.steps.repair, change.steps.write, change.steps.provisional = nil, p.creation(body), false
	return nil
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
