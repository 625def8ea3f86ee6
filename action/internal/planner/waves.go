package planner

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-sdk/fairlead/action/internal/ownership"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/graph"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/render"
)

// The annotations by which objects ask for an order.
const (
	dependsOnAnnotation = "config.kubernetes.io/depends-on"
	syncWaveAnnotation  = "argocd.argoproj.io/sync-wave"
	groupAnnotation     = "helm.sh/resource-group"
	// The server refuses this key, which has two slashes, so it is never sent.
	groupsAnnotation = "helm.sh/depends-on/resource-groups"
)

// wave is a set of objects that depend only on those of earlier waves.
type wave struct {
	objects []*plan.Object
	// needed are those of them that later waves wait for.
	needed []*plan.Object
}

// dependencies is the graph of the order that some objects ask for.
type dependencies struct {
	graph   graph.Graph[apply.Ref]
	nodes   map[apply.Ref]graph.Node
	members map[string][]apply.Ref // of each sync wave, resource group and subchart
	joins   map[string]graph.Node
	needed  map[apply.Ref]bool
	// outside are the targets that are not among the objects.
	outside []apply.Ref
}

// annotationError reports an annotation that cannot be read.
func annotationError(o *plan.Object, name, problem string) error {
	return &plan.Problem{Object: o.Ref, Source: o.From.Source, Err: &apply.RefusedError{Object: o.Ref, Reason: apply.ReasonInvalid,
		Message: fmt.Sprintf("the annotation %s %s", name, problem)}}
}

// dependenciesOf reads the objects' annotations. charts maps the path of each
// subchart to those that it depends on.
func dependenciesOf(objects []*plan.Object, charts map[string][]string) (*dependencies, error) {
	d := &dependencies{nodes: map[apply.Ref]graph.Node{}, members: map[string][]apply.Ref{}, joins: map[string]graph.Node{}, needed: map[apply.Ref]bool{}}
	numbers, err := syncWaves(objects)
	if err != nil {
		return nil, err
	}
	paths := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(charts))...))))
	for i, o := range objects {
		d.nodes[o.Ref] = d.graph.Add(o.Ref)
		sets := []string{fmt.Sprint("wave ", numbers[i]), "group " + ownership.Annotation(o.From.Unstructured, groupAnnotation)}
		for _, path := range paths {
			if strings.HasPrefix(o.From.Source, path+"/") {
				sets = append(sets, "chart "+path)
			}
		}
		for _, set := range sets {
			d.members[set] = append(d.members[set], o.Ref)
		}
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(numbers)))
	for i, o := range objects {
		if at, _ := slices.BinarySearch(distinct, numbers[i]); at > 0 {
			d.followSet(o.Ref, fmt.Sprint("wave ", distinct[at-1]))
		}
		for _, path := range slices.Sorted(maps.Keys(charts)) {
			for _, other := range charts[path] {
				if strings.HasPrefix(o.From.Source, path+"/") {
					d.followSet(o.Ref, "chart "+other)
				}
			}
		}
		if err := d.followAnnotations(o); err != nil {
			return nil, err
		}
	}
	_, err = d.graph.Sorted()
	return d, err
}

// syncWaves returns each object's sync wave. A Namespace or CRD moves up to the
// first wave of the objects that cannot exist without it.
func syncWaves(objects []*plan.Object) (numbers []int, err error) {
	numbers = make([]int, len(objects))
	namespaces, crds := map[string]int{}, map[schema.GroupKind]int{}
	for i, o := range objects {
		if text := strings.TrimSpace(ownership.Annotation(o.From.Unstructured, syncWaveAnnotation)); text != "" {
			if numbers[i], err = strconv.Atoi(text); err != nil {
				return nil, annotationError(o, syncWaveAnnotation, fmt.Sprintf("is %q, and must be an integer", text))
			}
		}
		switch o.Ref.GroupKind() {
		case kinds.Namespace:
			namespaces[o.Ref.Name] = i
		case kinds.CRD:
			crds[kinds.DefinedBy(o.From.Object)] = i
		}
	}
	for i, o := range objects {
		if at, found := namespaces[o.Ref.Namespace]; found {
			numbers[at] = min(numbers[at], numbers[i])
		}
		if at, found := crds[o.Ref.GroupKind()]; found {
			numbers[at] = min(numbers[at], numbers[i])
		}
	}
	return numbers, nil
}

func (d *dependencies) followAnnotations(o *plan.Object) error {
	var groups []string
	if text := ownership.Annotation(o.From.Unstructured, groupsAnnotation); text != "" && json.Unmarshal([]byte(text), &groups) != nil {
		return annotationError(o, groupsAnnotation, `must be a JSON array of names, such as '["database"]'`)
	}
	for _, group := range groups {
		if group != "" {
			d.followSet(o.Ref, "group "+group)
		}
	}
	for text := range strings.SplitSeq(ownership.Annotation(o.From.Unstructured, dependsOnAnnotation), ",") {
		var target apply.Ref
		switch parts := strings.Split(strings.TrimSpace(text), "/"); {
		case strings.TrimSpace(text) == "":
			continue
		case len(parts) == 3:
			target = apply.Ref{Group: parts[0], Kind: parts[1], Name: parts[2]}
		case len(parts) == 5 && parts[1] == "namespaces" && parts[2] != "":
			target = apply.Ref{Group: parts[0], Namespace: parts[2], Kind: parts[3], Name: parts[4]}
		}
		if target.Kind == "" || target.Name == "" {
			return annotationError(o, dependsOnAnnotation, fmt.Sprintf("contains %q, but each entry must be GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME", text))
		}
		if _, known := d.nodes[target]; !known {
			d.nodes[target], d.outside = d.graph.Add(target), append(d.outside, target)
		}
		d.needed[target] = true
		d.graph.Follow(d.nodes[o.Ref], d.nodes[target])
	}
	return nil
}

// followSet makes an object wait for a set, which may be empty.
func (d *dependencies) followSet(ref apply.Ref, set string) {
	if _, known := d.joins[set]; !known {
		d.joins[set] = d.graph.Join()
		for _, member := range d.members[set] {
			d.needed[member] = true
			d.graph.Follow(d.joins[set], d.nodes[member])
		}
	}
	d.graph.Follow(d.nodes[ref], d.joins[set])
}

// waves sorts objects, which keep their order within each wave.
func (d *dependencies) waves(objects []*plan.Object) []wave {
	numbers := map[apply.Ref]int{}
	all := d.graph.Waves()
	for number, refs := range all {
		for _, ref := range refs {
			numbers[ref] = number
		}
	}
	waves := make([]wave, len(all))
	for _, o := range objects {
		w := &waves[numbers[o.Ref]]
		if o.Role != plan.External {
			w.objects = append(w.objects, o)
		}
		if d.needed[o.Ref] {
			w.needed = append(w.needed, o)
		}
	}
	return waves
}

// orderWanted sorts the wanted objects into waves, if the revision is ordered.
func (sc *scope) orderWanted(ctx context.Context, d *draft, placer *placer) error {
	inputs := sc.desired.Record.Inputs
	if !inputs.Ordered && !sc.options.Ordered() || len(sc.compared(d)) == 0 || sc.verb.partial {
		return nil
	}
	deps, err := dependenciesOf(d.wanted, inputs.SubchartOrder)
	if err != nil {
		return err
	}
	for _, ref := range deps.outside {
		u := &unstructured.Unstructured{}
		resource, err := sc.cluster.Resolve(ctx, ref.GroupKind().WithVersion(""))
		if u.SetGroupVersionKind(resource.GroupVersionKind()); err != nil {
			version, planned := placer.plannedVersion(ref.GroupKind())
			if !planned {
				return fmt.Errorf("an object depends on %s: %w", ref, err)
			}
			u.SetGroupVersionKind(ref.GroupKind().WithVersion(version))
		} else if resource.Namespaced != (ref.Namespace != "") {
			return fmt.Errorf("%w: %s names %s with the wrong scope: give a namespace for a namespaced kind, and none for a cluster-scoped kind", plan.ErrInvalidOptions, dependsOnAnnotation, ref)
		}
		u.SetNamespace(ref.Namespace)
		u.SetName(ref.Name)
		d.external = append(d.external, &plan.Object{Role: plan.External, Ref: ref, From: render.Object{Unstructured: u}, Desired: u})
	}
	d.waves, d.wanted = deps.waves(slices.Concat(d.external, d.wanted)), nil
	for _, w := range d.waves {
		d.wanted = append(d.wanted, w.objects...)
	}
	return nil
}

// deletionWaves sorts dropped objects so that each goes before what it depends
// on, if the stored revision was ordered.
func (sc *scope) deletionWaves(objects []*plan.Object) []wave {
	if r := sc.history.Base(); r != nil && (r.Inputs.Ordered || sc.options.Ordered()) {
		// An order that cannot be read must not block a deletion.
		if deps, err := dependenciesOf(objects, r.Inputs.SubchartOrder); err == nil {
			waves := deps.waves(objects)
			slices.Reverse(waves)
			return slices.DeleteFunc(waves, func(w wave) bool { return len(w.objects) == 0 })
		}
	}
	return []wave{{objects: objects}}
}
