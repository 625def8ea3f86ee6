package stack

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/crdschema"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// validate checks the custom resources that the server cannot judge yet against
// the CRDs that are only planned.
func validate(plan *action.Plan, earlier []*action.Plan) error {
	schemas := map[schema.GroupVersionKind]map[string]any{}
	mutated := false
	for _, p := range append(slices.Clip(earlier), plan) {
		for _, c := range p.Changes {
			if c.Action == apply.Delete || c.Result == nil {
				continue
			}
			mutated = mutated || strings.HasPrefix(c.Object.Kind, "Mutating")
			for _, version := range nested.Maps(c.Result.Object, "spec", "versions") {
				if kind := kinds.DefinedBy(c.Result.Object); !kind.Empty() {
					schemas[kind.WithVersion(nested.Text(version, "name"))] = nested.Map(version, "schema", "openAPIV3Schema")
				}
			}
		}
	}
	var problems []error
	for i, c := range plan.WithSecrets().Changes {
		if c.Deferred == "" || c.Result == nil || schemas[c.Result.GroupVersionKind()] == nil {
			continue
		}
		shown := plan.Changes[i] // whose values an error may quote
		if refusal := check(c, shown, schemas[c.Result.GroupVersionKind()], plan.Method == apply.ServerSide, mutated); refusal != nil {
			problems = append(problems, &action.ObjectError{Object: c.Object, Source: c.Source, Err: refusal})
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return &action.PreflightError{Problems: problems}
}

// check returns what the server would refuse. strict says that it refuses unknown
// fields, and mutated that a planned webhook may fill in required ones.
func check(c, shown action.Change, schema map[string]any, strict, mutated bool) *apply.RefusedError {
	object := yamltree.CopyMap(c.Result.Object)
	delete(object, "status")
	refusal := &apply.RefusedError{Object: c.Object, Reason: apply.ReasonInvalid}
	if unknown := crdschema.Conform(object, schema); strict && len(unknown) > 0 {
		refusal.Reason, refusal.Message = apply.ReasonUnknownField, errors.Join(unknown...).Error()
		return refusal
	}
	var texts []string
	for _, fault := range crdschema.Validate(object, schema) {
		if mutated && fault.Type == field.ErrorTypeRequired {
			continue
		}
		text := fault.ErrorBody()
		if !reflect.DeepEqual(c.Result, shown.Result) { // the object holds a secret
			text = fault.Type.String()
		}
		refusal.Causes, texts = append(refusal.Causes, apply.Cause{Field: fault.Field, Message: text}), append(texts, fault.Field+": "+text)
	}
	if refusal.Message = strings.Join(texts, "; "); len(texts) == 0 {
		return nil
	}
	return refusal
}
