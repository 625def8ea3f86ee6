package action

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/internal/nested"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/merge"
)

// newGrants says what an object will allow or expose that it does not now.
func newGrants(c *apply.Change) []string {
	if c.Result == nil || c.Action == apply.Delete {
		return nil
	}
	var live map[string]any
	if c.Live != nil && c.Action != apply.Create {
		live = c.Live.Object
	}
	had := map[string]bool{}
	for _, grant := range grantsOf(c.Object, live) {
		had[grant] = true
	}
	var added []string
	for _, grant := range grantsOf(c.Object, c.Result.Object) {
		if !had[grant] {
			had[grant], added = true, append(added, grant)
		}
	}
	if kinds.RoleOf(c.Object.GroupKind()) == kinds.Permission {
		added = append(added, newPermissions(live, c.Result.Object)...)
	}
	if live != nil {
		added = append(added, liftedLimits(c)...)
	}
	return added
}

// grantsOf lists what an object, which may be nil, allows or exposes.
func grantsOf(ref apply.Ref, object map[string]any) (grants []string) {
	addf := func(format string, args ...any) { grants = append(grants, fmt.Sprintf(format, args...)) }
	spec := nested.Map(object, "spec")
	switch role := kinds.RoleOf(ref.GroupKind()); {
	case object == nil:
	case role == kinds.Binding:
		for _, s := range nested.Maps(object, "subjects") {
			name := strings.TrimPrefix(nested.Text(s, "namespace")+"/"+nested.Text(s, "name"), "/")
			addf("%s %s to %s %s", nested.Text(object, "roleRef", "kind"), nested.Text(object, "roleRef", "name"), nested.Text(s, "kind"), name)
		}
	case role == kinds.Permission:
		for _, selector := range nested.Maps(object, "aggregationRule", "clusterRoleSelectors") {
			addf("the rules of the roles that match %v", selector)
		}
		for _, label := range slices.Sorted(maps.Keys(nested.Map(object, "metadata", "labels"))) {
			if _, into, found := strings.Cut(label, "/aggregate-to-"); found && nested.Text(object, "metadata", "labels", label) != "false" {
				addf("its rules to the role %s", into)
			}
		}
	case role == kinds.Workload:
		return podGrants(podSpec(object))
	case ref.GroupKind() == kinds.Service:
		for _, port := range nested.Maps(spec, "ports") {
			if kind := nested.Text(spec, "type"); kind == "NodePort" || kind == "LoadBalancer" {
				addf("port %v as a %s", port["port"], kind)
			}
		}
		for _, address := range redact.Scalars(spec["externalIPs"]) {
			addf("traffic to %s", address)
		}
	case ref.Kind == "Ingress":
		for _, rule := range nested.Maps(spec, "rules") {
			for _, path := range nested.Maps(rule, "http", "paths") {
				addf("requests for %s%s", cmp.Or(nested.Text(rule, "host"), "*"), nested.Text(path, "path"))
			}
		}
		if spec["defaultBackend"] != nil {
			addf("requests for any host")
		}
	case ref.Group == "gateway.networking.k8s.io" && strings.HasSuffix(ref.Kind, "Route"), ref.Group == "route.openshift.io":
		hosts := redact.Scalars([]any{spec["hostnames"], spec["host"]})
		if len(hosts) == 0 {
			hosts = []string{"any host"}
		}
		for _, host := range hosts {
			addf("requests for %s", host)
		}
	case ref.Group == "gateway.networking.k8s.io":
		for _, listener := range nested.Maps(spec, "listeners") {
			addf("port %v for %s", listener["port"], cmp.Or(nested.Text(listener, "hostname"), "any host"))
		}
	}
	return grants
}

// podSpec returns that of a Pod, a CronJob or any other workload.
func podSpec(workload map[string]any) map[string]any {
	spec := nested.Map(workload, "spec")
	for _, template := range []string{"jobTemplate", "template"} {
		if inner := nested.Map(spec, template, "spec"); inner != nil {
			spec = inner
		}
	}
	return spec
}

func podGrants(spec map[string]any) (grants []string) {
	addf := func(format string, args ...any) { grants = append(grants, fmt.Sprintf(format, args...)) }
	for _, field := range []string{"hostNetwork", "hostPID", "hostIPC"} {
		if spec[field] == true {
			addf("%s", field)
		}
	}
	for _, volume := range nested.Maps(spec, "volumes") {
		if path := nested.Text(volume, "hostPath", "path"); path != "" {
			addf("the host's %s", path)
		}
	}
	for _, c := range slices.Concat(nested.Maps(spec, "initContainers"), nested.Maps(spec, "containers")) {
		name, context := nested.Text(c, "name"), nested.Map(c, "securityContext")
		for _, field := range []string{"privileged", "allowPrivilegeEscalation"} {
			if context[field] == true {
				addf("%s to %s", field, name)
			}
		}
		if cmp.Or(context["runAsUser"], nested.Value(spec, "securityContext", "runAsUser")) == int64(0) {
			addf("root to %s", name)
		}
		for _, capability := range redact.Scalars(nested.Value(context, "capabilities", "add")) {
			addf("%s to %s", capability, name)
		}
		for _, port := range nested.Maps(c, "ports") {
			if number, _ := port["hostPort"].(int64); number > 0 && spec["hostNetwork"] != true {
				addf("the host's port %d", number)
			}
		}
	}
	return grants
}

// liftedLimits names the restrictions that an update changes, and so may loosen.
func liftedLimits(c *apply.Change) (lifted []string) {
	for _, f := range c.Fields {
		path := f.Path.String()
		under := func(names ...string) bool { return f.Path.HasPrefix(merge.FieldPath(names...)) }
		var limit string
		switch {
		case c.Object.Kind == "NetworkPolicy" && under("spec"):
			limit = "traffic that the policy did not allow"
		case c.Object.GroupKind() == kinds.Service && under("spec", "loadBalancerSourceRanges") && nested.Value(c.Live.Object, "spec", "loadBalancerSourceRanges") != nil:
			limit = "traffic from other addresses"
		case c.Object.GroupKind() == kinds.Namespace && under("metadata", "labels", "pod-security.kubernetes.io/enforce") && f.Before != nil && f.After != "restricted":
			limit = "pods that Pod Security refused"
		case kinds.RoleOf(c.Object.GroupKind()) != kinds.Workload:
		case strings.HasSuffix(path, ".serviceAccountName") && f.After != nil:
			limit = fmt.Sprintf("the permissions of the account %v", f.After)
		case strings.HasSuffix(path, ".runAsNonRoot") && f.Before == true:
			limit = "running as root"
		case strings.HasSuffix(path, ".allowPrivilegeEscalation") && f.Before == false && f.After == nil:
			limit = "allowPrivilegeEscalation"
		case strings.Contains(path, ".capabilities.drop") && f.Kind != merge.Added:
			limit = "capabilities that were dropped"
		}
		if limit != "" && !slices.Contains(lifted, limit) {
			lifted = append(lifted, limit)
		}
	}
	return lifted
}

// target is what a role's rule is about. An empty name is any.
type target struct{ group, resource, name string }

// eachTarget visits those of a role's rules, with the verbs that each allows.
func eachTarget(role map[string]any, visit func(target, []string)) {
	for _, rule := range nested.Maps(role, "rules") {
		verbs, names := redact.Scalars(rule["verbs"]), redact.Scalars(rule["resourceNames"])
		if len(names) == 0 {
			names = []string{""}
		}
		for _, url := range redact.Scalars(rule["nonResourceURLs"]) {
			visit(target{group: "URL", resource: url}, verbs)
		}
		for _, group := range redact.Scalars(rule["apiGroups"]) {
			for _, resource := range redact.Scalars(rule["resources"]) {
				for _, name := range names {
					visit(target{group, resource, name}, verbs)
				}
			}
		}
	}
}

// newPermissions lists what after allows and before does not, as "get,list pods".
func newPermissions(before, after map[string]any) (added []string) {
	allowed := map[target][]string{}
	eachTarget(before, func(t target, verbs []string) { allowed[t] = append(allowed[t], verbs...) })
	eachTarget(after, func(t target, verbs []string) {
		var had []string
		for _, wider := range []target{t, {"*", t.resource, ""}, {t.group, "*", ""}, {"*", "*", ""}, {t.group, t.resource, ""}} {
			if t.group != "URL" || wider.group == "URL" {
				had = append(had, allowed[wider]...)
			}
		}
		verbs = slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool { return slices.Contains(had, verb) || slices.Contains(had, "*") })
		if len(verbs) == 0 {
			return
		}
		allowed[t] = append(allowed[t], verbs...)
		resource := t.resource
		if t.group != "" && t.group != "URL" {
			resource += "." + t.group
		}
		added = append(added, strings.TrimSpace(strings.Join(verbs, ",")+" "+resource+" "+t.name))
	})
	return added
}
