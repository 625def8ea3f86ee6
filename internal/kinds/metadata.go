package kinds

import (
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// PolicyAnnotation holds an object's resource policy.
const PolicyAnnotation = "helm.sh/resource-policy"

// AsksToBeKept reports whether an object's resource policy is keep.
func AsksToBeKept(object map[string]any) bool {
	return strings.EqualFold(strings.TrimSpace(nested.Text(object, "metadata", "annotations", PolicyAnnotation)), "keep")
}

// ServerMetadata names the fields of metadata that only the server sets.
var ServerMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink",
}
