package preflight

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

// input reports whether making another change may alter a refusal. earlier
// says that Helm would make that change first.
type input func(other Change, earlier bool) bool

// inputsOf is the rule: for each refuser, what it bases its answer on.
func inputsOf(c Change) input {
	switch c.Reason {
	case Invalid, UnknownField, Immutable, UnknownKind:
		return c.apiDefinition
	case NamespaceMissing:
		return c.ownNamespace
	case NotFound:
		return either(c.ownNamespace, referable)
	case Forbidden, Escalation:
		return either(c.ownNamespace, c.permissions)
	case Quota:
		return c.limitsOrUsage
	case Allocated:
		return c.addressHolder
	case Policy, Webhook, WebhookUnreachable, Unavailable:
		if strings.Contains(c.Message, "violates PodSecurity") {
			return c.ownNamespace
		}
		return either(c.anythingEarlier, c.hinted())
	}
	return func(Change, bool) bool { return false }
}

// hooksMayHelp is false where the answer rests on the object alone. A hook can
// do anything else, such as delete a StatefulSet or upgrade a CRD.
func hooksMayHelp(c Change) bool {
	switch c.Reason {
	case Invalid, UnknownField, UnknownKind:
		// The update of a CRD is judged by the versions that its objects are stored at.
		return c.Role() == kinds.Custom || c.GroupKind() == kinds.CRD && c.Reason == Invalid && !c.Creates()
	case Owned, Exists:
		return false
	}
	return true
}

func either(a, b input) input {
	return func(other Change, earlier bool) bool { return a(other, earlier) || b(other, earlier) }
}

// apiDefinition matches the CRD or APIService of the object's kind.
func (c Change) apiDefinition(other Change, _ bool) bool {
	switch other.GroupKind() {
	case kinds.CRD:
		return kinds.DefinedBy(other.Desired) == c.GroupKind() && !other.MetadataOnly
	case kinds.APIService:
		return !other.Deletes() && nested.Text(other.Desired, "spec", "group") == c.Group
	}
	return false
}

// ownNamespace matches the object's Namespace. Its labels set Pod Security,
// and creating it may bring service accounts and permissions.
func (c Change) ownNamespace(other Change, _ bool) bool {
	return other.GroupKind() == kinds.Namespace && other.Name == c.Namespace && !other.Deletes()
}

// referable matches the creation of what the server checks references to.
func referable(other Change, _ bool) bool {
	role := other.Role()
	return other.Creates() && (role == kinds.Class || role == kinds.Permission || role == kinds.Config && other.Kind == "ServiceAccount")
}

// permissions matches a role or binding that may give the user more.
func (c Change) permissions(other Change, _ bool) bool {
	if other.Deletes() || other.MetadataOnly || other.Reason == Forbidden {
		return false
	}
	switch other.Role() {
	case kinds.Binding:
		return slices.ContainsFunc(nested.Maps(other.Desired, "subjects"), c.mayBeUser)
	case kinds.Permission:
		bound := nested.Text(c.Desired, "roleRef", "kind") == other.Kind && nested.Text(c.Desired, "roleRef", "name") == other.Name
		return bound || !other.Creates() // a binding that is not in the set may give it to the user
	}
	return false
}

var deniedUser = regexp.MustCompile(`[Uu]ser "([^"]+)"`)

// mayBeUser reports whether a binding's subject may be the user who was refused.
func (c Change) mayBeUser(subject map[string]any) bool {
	match := deniedUser.FindStringSubmatch(c.Message)
	if match == nil || subject["kind"] == "Group" {
		return true
	}
	name := nested.Text(subject, "name")
	return match[1] == name || strings.HasSuffix(match[1], ":"+name)
}

// limitsOrUsage matches a quota or limit range, and an update that may free quota.
func (c Change) limitsOrUsage(other Change, _ bool) bool {
	if other.Namespace != c.Namespace || other.MetadataOnly {
		return false
	}
	if other.Role() == kinds.Limit {
		return !other.Creates() || other.Kind == "LimitRange" // whose defaults a quota may demand
	}
	sameResource := other.GroupKind() == c.GroupKind() || other.Role() == kinds.Workload && c.GroupKind() == kinds.Pod
	return sameResource && !other.Creates() && !other.Deletes()
}

// addressHolder matches a Service that may give up a node port or cluster IP.
func (c Change) addressHolder(other Change, _ bool) bool {
	if other.GroupKind() != kinds.Service || other.Creates() || other.MetadataOnly {
		return false
	}
	held, wanted := addresses(other.Live), addresses(c.Desired)
	if len(wanted) == 0 { // the range is full
		return !other.Deletes()
	}
	return slices.ContainsFunc(wanted, func(address string) bool { return slices.Contains(held, address) })
}

func addresses(service map[string]any) []string {
	values := []any{nested.Value(service, "spec", "clusterIP"), nested.Value(service, "spec", "healthCheckNodePort")}
	for _, port := range nested.Maps(service, "spec", "ports") {
		values = append(values, port["nodePort"])
	}
	var found []string
	for _, value := range values {
		if text := fmt.Sprint(value); value != nil && text != "" && text != "None" && text != "0" {
			found = append(found, text)
		}
	}
	return found
}

// anythingEarlier matches all that Helm would have written by now: nobody knows
// what a webhook or policy looks at. Within the kind only a creation counts, so
// that one refused Deployment does not restart the others.
func (c Change) anythingEarlier(other Change, earlier bool) bool {
	return earlier && !other.Deletes() && (other.Kind != c.Kind || other.Creates())
}

// hinted matches later changes that the message points to, which Helm would not
// try first.
func (c Change) hinted() input {
	words := map[string]bool{}
	for word := range strings.FieldsFuncSeq(c.Message, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`/,;()[]{}\\", r) }) {
		words[strings.TrimRight(word, ".:")] = true
	}
	silent := c.Reason == WebhookUnreachable || c.Reason == Unavailable
	return func(other Change, _ bool) bool {
		switch role := other.Role(); {
		case other.MetadataOnly:
			return false
		case role == kinds.Admission: // the set changes or drops the refuser itself
			return !other.Creates() && (words[other.Name] || slices.ContainsFunc(nested.Maps(other.Live, "webhooks"),
				func(webhook map[string]any) bool { return words[nested.Text(webhook, "name")] }))
		case silent: // the set may bring up the server that does not answer
			serves := role == kinds.Workload || other.GroupKind() == kinds.Service
			return c.apiDefinition(other, false) || serves && !other.Deletes() && strings.Contains(c.Message, "."+other.Namespace+".svc")
		case other.Deletes(): // such as the old Ingress that holds a host
			return words[other.Name] && other.Name != c.Name && other.GroupKind() == c.GroupKind() && (role == kinds.Other || role == kinds.Class)
		}
		return words[other.Name] && other.Name != c.Name
	}
}
