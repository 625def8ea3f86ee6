package order

import (
	"fmt"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// need names something that one write provides and another waits for. To add
// an edge, return the same need from provides and from needs. The provider's
// level must not be later than that of the write that needs it.
type need struct {
	what, namespace, name string
}

const (
	needNamespace = "Namespace"
	needLimits    = "quotas and limit ranges"
	needStorage   = "storage classes and volumes"
	needAccount   = "ServiceAccount"
	needBuiltIn   = "built-in dependents of an API group"
	needWebhooks  = "webhooks for an API group"
	needDependent = "any dependent"
	anyGroup      = "*"
)

func provides(w Change) []need {
	switch role := w.Role(); {
	case w.GroupKind() == kinds.Namespace:
		return []need{{what: needNamespace, name: w.Name}}
	case w.MetadataOnly && w.Kind != "StorageClass": // whose annotation makes it the default
		return nil
	case role == kinds.Limit:
		return []need{{what: needLimits, namespace: w.Namespace}}
	case role == kinds.Permission:
		return []need{{w.Kind, w.Namespace, w.Name}}
	case role == kinds.Config && w.Kind == "ServiceAccount":
		return []need{{needAccount, w.Namespace, w.Name}}
	case role == kinds.Class && w.Group == "storage.k8s.io", role == kinds.Volume && w.Kind == "PersistentVolume":
		return []need{{what: needStorage}}
	case role == kinds.Other:
		return []need{{what: needDependent}, {what: needBuiltIn, name: w.Group}, {what: needBuiltIn, name: anyGroup}}
	case role == kinds.Custom:
		return []need{{what: needDependent}}
	case isWebhookConfiguration(w):
		return intercepted(w, needWebhooks)
	}
	return nil
}

func needs(w Change) []need {
	all := []need{{what: needNamespace, name: w.Namespace}}
	role := w.Role()
	if role != kinds.Limit {
		all = append(all, need{what: needLimits, namespace: w.Namespace})
	}
	switch {
	case role == kinds.Binding:
		granted := need{nested.Text(w.Desired, "roleRef", "kind"), w.Namespace, nested.Text(w.Desired, "roleRef", "name")}
		if granted.what == "ClusterRole" {
			granted.namespace = ""
		}
		return append(all, granted)
	case role == kinds.Volume && w.Kind == "PersistentVolumeClaim":
		return append(all, need{what: needStorage})
	case w.GroupKind() == kinds.Secret: // a token is deleted if its account is missing
		return append(all, need{needAccount, w.Namespace, nested.Text(w.Desired, "metadata", "annotations", "kubernetes.io/service-account.name")})
	case role == kinds.Custom:
		return append(all, need{what: needWebhooks, name: w.Group}, need{what: needWebhooks, name: anyGroup})
	case role != kinds.Admission || w.MetadataOnly:
		return all
	case isWebhookConfiguration(w):
		// As under Helm, a webhook meets the release's custom resources, but
		// not its built-in objects, which it could refuse before its pod runs.
		return append(all, intercepted(w, needBuiltIn)...)
	}
	return append(all, need{what: needDependent}) // Helm installs admission policies last
}

func isWebhookConfiguration(w Change) bool {
	return w.Role() == kinds.Admission && strings.HasSuffix(w.Kind, "WebhookConfiguration")
}

// intercepted returns a need for each API group in a webhook configuration's rules.
func intercepted(w Change, what string) []need {
	var groups []need
	for _, webhook := range nested.Maps(w.Desired, "webhooks") {
		for _, rule := range nested.Maps(webhook, "rules") {
			names, _ := rule["apiGroups"].([]any)
			for _, name := range names {
				groups = append(groups, need{what: what, name: fmt.Sprint(name)})
			}
		}
	}
	return groups
}
