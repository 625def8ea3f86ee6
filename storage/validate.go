package storage

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage/internal/systemlabel"
)

// Validate checks what every store demands of a record before writing it. The
// error is a *release.KeyError, or wraps ErrInvalid.
func Validate(r *release.Release) error {
	if r == nil {
		return fmt.Errorf("%w: it is nil", ErrInvalid)
	}
	if err := r.Validate(); err != nil {
		return err
	}
	if r.Revision < 1 || r.Revision > math.MaxInt32 {
		return fmt.Errorf("%w: revision %d is out of range", ErrInvalid, r.Revision)
	}
	if r.Status == "" || len(validation.IsValidLabelValue(string(r.Status))) > 0 {
		return fmt.Errorf("%w: %q is not a status", ErrInvalid, r.Status)
	}
	return ValidateMetadata(r)
}

// ValidateMetadata checks a record's labels, annotations and owner references.
// The error wraps ErrInvalid.
func ValidateMetadata(r *release.Release) error {
	if r == nil {
		return fmt.Errorf("%w: it is nil", ErrInvalid)
	}
	problems := append(apivalidation.ValidateAnnotations(r.Annotations, field.NewPath("annotations")),
		apivalidation.ValidateOwnerReferences(r.OwnerReferences, field.NewPath("ownerReferences"))...)
	if len(problems) > 0 {
		return fmt.Errorf("%w: %w", ErrInvalid, problems.ToAggregate())
	}
	return ValidateLabels(r.Labels)
}

// ValidateLabels checks a release's labels. The error wraps ErrInvalid.
func ValidateLabels(labels map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		problems := append(validation.IsQualifiedName(name), validation.IsValidLabelValue(labels[name])...)
		if systemlabel.Is(name) {
			problems = append(problems, "the name is reserved")
		}
		if len(problems) > 0 {
			return fmt.Errorf("%w: label %q: %s", ErrInvalid, name, strings.Join(problems, "; "))
		}
	}
	return nil
}
