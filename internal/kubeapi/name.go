package kubeapi

import "k8s.io/apimachinery/pkg/util/rand"

// GenerateName expands a metadata.generateName as the server would, into a name
// that fits a label value. A client that knows the name before it creates the
// object can repeat the request safely. An empty prefix gives an empty name.
func GenerateName(prefix string) string {
	const longestPrefix, suffix = 58, 5
	if prefix == "" {
		return ""
	}
	return prefix[:min(len(prefix), longestPrefix)] + rand.String(suffix)
}
