package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/redact"
)

// LastAppliedAnnotation holds the object as kubectl or the LastApplied method
// last applied it.
const LastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"

// secretsOf returns the values of those objects that are Secrets, for messages
// about these very objects. There, even a common word is their value.
func secretsOf(objects ...*unstructured.Unstructured) *redact.Set {
	set := &redact.Set{}
	for _, object := range objects {
		if RefOf(object).isSecret() {
			for _, value := range redact.Values(object.Object) {
				set.Force(value)
			}
		}
	}
	return set
}
