package action

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/sensitive"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Change is the write of one object.
type Change struct {
	apply.Change
	// Source is the template or file that the object comes from.
	Source string `json:"source,omitempty"`
	// Risk is the highest risk that applies to the change.
	Risk Risk `json:"risk,omitzero"`
	// Grants are the permissions and the exposure that the change adds.
	Grants []string `json:"grants,omitempty"`
	// Images are the container images that change, or are new.
	Images []ImageChange `json:"images,omitempty"`
	// Takes are the objects that this change deletes indirectly, without a change of
	// their own in the plan: the contents of a Namespace, the objects of a CRD, and a
	// StatefulSet's claims if it does not retain them.
	Takes []apply.Ref `json:"takes,omitempty"`
	// Causes say why fields change, where that is known.
	Causes []Cause `json:"causes,omitempty"`
	// Refusal is set if the change is refused in the cluster's current state.
	Refusal *Refusal `json:"refusal,omitempty"`
	// Deferred describes, in one sentence, a Refusal after which the change is
	// retried. The fields of a deferred change are predicted locally.
	Deferred string `json:"deferred,omitempty"`
}

// Refusal is why a change cannot be made now.
type Refusal struct {
	// Reason is set only if the API server refused the change.
	Reason apply.Reason `json:"reason,omitempty"`
	// Message is the server's message, if the server refused the change.
	Message string `json:"message"`
	// Retry says when the change is tried again. It is empty if the refusal is final,
	// in which case it is among the plan's Problems.
	Retry string `json:"retry,omitempty"`
}

// ImageChange is a container image that replaces another or, without Before, is new.
type ImageChange struct {
	Before string `json:"before,omitempty"`
	After  string `json:"after"`
}

// Assess adds Risk, Grants, Images and Takes to a change that was planned without a
// release, as by [apply.Client.Apply]. It masks nothing.
func Assess(change apply.Change) Change {
	c := Change{Change: change, Grants: newGrants(&change), Images: imagesOf(&change), Takes: deletedClaims(&change)}
	c.Risk = riskOf(&c)
	return c
}

func changeOf(o *plan.Object, cascade Cascade) Change {
	change := Assess(*o.Change)
	if cascade == CascadeOrphan { // a StatefulSet's claims are its dependents, and stay
		change.Takes = nil
		change.Risk = riskOf(&change)
	}
	change.Source = o.From.Source
	change.Takes = slices.SortedFunc(slices.Values(slices.Concat(change.Takes, o.Contents.Objects)), dataFirst)
	if o.Contents.Unknown {
		change.Warnings = append(slices.Clip(change.Warnings), "the objects that would be deleted with it could not be listed")
	}
	if o.Refusal == nil {
		return change
	}
	change.Refusal = &Refusal{Message: o.Refusal.Error(), Retry: o.Deferred}
	if refused, ok := errors.AsType[*apply.RefusedError](o.Refusal); ok {
		change.Refusal.Reason, change.Refusal.Message = refused.Reason, refused.Message
	} else if errors.As(o.Refusal, new(*apply.UnknownKindError)) {
		change.Refusal.Reason = apply.ReasonUnknownKind
	} else if errors.As(o.Refusal, new(*apply.ConflictError)) { // whose text cuts values short, and so past masking
		change.Refusal.Message = "some of its fields conflict with another field manager"
	}
	if o.Deferred != "" {
		// Where the plan brings the kind, its spelling is not in doubt.
		change.Refusal.Message, _, _ = strings.Cut(change.Refusal.Message, "; check the spelling")
		change.Deferred = fmt.Sprintf("%v; %s", o.Refusal, o.Deferred)
	}
	return change
}

// withClaims lists the claims that grow with a StatefulSet as changes of their
// own, before it.
func (c Change) withClaims() (changes []Change) {
	for _, claim := range c.Claims {
		change := Assess(*claim)
		change.Source = c.Source
		changes = append(changes, change)
	}
	c.Claims = nil
	return append(changes, c)
}

func dataFirst(a, b apply.Ref) int {
	if holds := kinds.HoldsData(a.GroupKind()); holds != kinds.HoldsData(b.GroupKind()) {
		if holds {
			return -1
		}
		return 1
	}
	return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// masked returns a copy without the values of a Secret, or any of secrets.
func (c Change) masked(secrets *redact.Set) Change {
	inner := sensitive.Change(secrets, &c.Change)
	c.Change = apply.Change{}
	c = redact.Fields(secrets, c)
	c.Change, c.Causes = *inner, slices.Clone(c.Causes)
	for i, cause := range c.Causes {
		c.Causes[i].Path = sensitive.Path(secrets, cause.Path)
	}
	return c
}

func (c Change) withCopiedObjects() Change {
	for _, object := range []**unstructured.Unstructured{&c.Live, &c.Result} {
		if *object != nil {
			*object = &unstructured.Unstructured{Object: yamltree.CopyMap((*object).Object)}
		}
	}
	c.Fields = slices.Clone(c.Fields)
	for i, f := range c.Fields {
		c.Fields[i].Before, c.Fields[i].After = yamltree.Copy(f.Before), yamltree.Copy(f.After)
	}
	return c
}

func imagesOf(c *apply.Change) []ImageChange {
	if role := kinds.RoleOf(c.Object.GroupKind()); role != kinds.Workload && role != kinds.Custom {
		return nil
	}
	var images []ImageChange
	seen := map[ImageChange]bool{}
	add := func(before, after string) {
		if image := (ImageChange{before, after}); !seen[image] {
			seen[image], images = true, append(images, image)
		}
	}
	var addNew func(tree any)
	addNew = func(tree any) {
		items, _ := tree.([]any)
		for _, item := range items {
			addNew(item)
		}
		fields, _ := tree.(map[string]any)
		if image, _ := fields["image"].(string); image != "" {
			add("", image)
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			addNew(fields[name])
		}
	}
	if c.Action == apply.Create && c.Result != nil {
		addNew(c.Result.Object["spec"])
	}
	for _, f := range c.Fields {
		before, _ := f.Before.(string)
		if after, _ := f.After.(string); after != "" && strings.HasSuffix(f.Path.String(), ".image") && f.Path.HasPrefix(specPath) {
			add(before, after)
		} else if f.Kind == merge.Added {
			addNew(f.After)
		}
	}
	return images
}
