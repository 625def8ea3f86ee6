package memcluster

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/internal/crdschema"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

func fieldPath(names ...string) *field.Path { return field.NewPath(names[0], names[1:]...) }

// validate checks o and, unless live is nil, the change from live to it. The
// messages are the real server's, since clients tell faults apart by them.
func (r *resource) validate(o, live *object) error {
	kind := r.builtInKind()
	errs := apivalidation.ValidateObjectMetaAccessor(o, r.namespaced, nameRule(kind), fieldPath("metadata"))
	if r.schema != nil {
		errs = append(errs, crdschema.Validate(o.Object, r.schema)...)
	}
	if place := podTemplatePath(kind); place != nil {
		errs = append(errs, validateWorkload(kind, o.Object, place)...)
	}
	switch kind {
	case "Pod":
		errs = append(errs, validateContainers(nested.Map(o.Object, "spec"), fieldPath("spec"))...)
	case "Service":
		errs = append(errs, validateService(nested.Map(o.Object, "spec"))...)
	case "ConfigMap", "Secret":
		errs = append(errs, validateData(kind, o.Object)...)
	case "CustomResourceDefinition":
		errs = append(errs, validateDefinition(o)...)
	}
	if live != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(o.GetUID(), live.GetUID(), fieldPath("metadata", "uid"))...)
		if terminating(live) {
			errs = append(errs, apivalidation.ValidateNoNewFinalizers(o.GetFinalizers(), live.GetFinalizers(), fieldPath("metadata", "finalizers"))...)
		}
		errs = append(errs, validateChange(kind, o.Object, live.Object)...)
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(r.GroupKind(), o.GetName(), errs)
	}
	return nil
}

func nameRule(kind string) apivalidation.ValidateNameFunc {
	switch kind {
	case "Namespace", "StatefulSet":
		return apivalidation.NameIsDNSLabel
	case "Service":
		return apivalidation.NameIsDNS1035Label
	case "APIService", "CertificateSigningRequest", "ClusterRole", "ClusterRoleBinding", "Event", "IPAddress", "PodDisruptionBudget", "Role", "RoleBinding":
		return func(name string, _ bool) []string { return rest.IsValidPathSegmentName(name) }
	}
	return apivalidation.NameIsDNSSubdomain
}

func validateWorkload(kind string, o tree, place []string) field.ErrorList {
	template, spec := &object{Object: nested.Map(o, place...)}, nested.Map(o, "spec")
	path := fieldPath(place...)
	errs := validateContainers(nested.Map(template.Object, "spec"), path.Child("spec"))
	errs = append(errs, metavalidation.ValidateLabels(template.GetLabels(), path.Child("labels"))...)
	errs = append(errs, apivalidation.ValidateNonnegativeField(numberAt(spec, "replicas"), fieldPath("spec", "replicas"))...)
	policy, policyPath := nested.Text(template.Object, "spec", "restartPolicy"), path.Child("spec", "restartPolicy")
	if kind == "Job" || kind == "CronJob" {
		if policy == "Always" {
			errs = append(errs, field.Required(policyPath, `valid values: "OnFailure", "Never"`))
		}
		return errs
	}
	if policy != "Always" {
		errs = append(errs, field.NotSupported(policyPath, policy, []string{"Always"}))
	}
	if nested.Text(spec, "strategy", "type") == "Recreate" && nested.Value(spec, "strategy", "rollingUpdate") != nil {
		errs = append(errs, field.Forbidden(fieldPath("spec", "strategy", "rollingUpdate"), "may not be specified when strategy `type` is 'Recreate'"))
	}
	if kind == "ReplicationController" {
		return errs
	}
	var wanted metav1.LabelSelector
	if spec["selector"] == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(nested.Map(spec, "selector"), &wanted) != nil {
		return append(errs, field.Required(fieldPath("spec", "selector"), ""))
	}
	if selector, err := metav1.LabelSelectorAsSelector(&wanted); err != nil || selector.Empty() {
		errs = append(errs, field.Invalid(fieldPath("spec", "selector"), spec["selector"], "must be a valid selector that is not empty"))
	} else if !selector.Matches(labels.Set(template.GetLabels())) {
		errs = append(errs, field.Invalid(path.Child("metadata", "labels"), template.GetLabels(), "`selector` does not match template `labels`"))
	}
	return errs
}

func invalidIf(path *field.Path, value any, messages []string) (errs field.ErrorList) {
	for _, message := range messages {
		errs = append(errs, field.Invalid(path, value, message))
	}
	return errs
}

func validateContainers(podSpec tree, path *field.Path) (errs field.ErrorList) {
	if len(nested.Maps(podSpec, "containers")) == 0 {
		errs = append(errs, field.Required(path.Child("containers"), ""))
	}
	seen := map[string]bool{}
	for _, list := range []string{"containers", "initContainers"} {
		for i, container := range nested.Maps(podSpec, list) {
			name, item := nested.Text(container, "name"), path.Child(list).Index(i)
			errs = append(errs, invalidIf(item.Child("name"), name, validation.IsDNS1123Label(name))...)
			if seen[name] {
				errs = append(errs, field.Duplicate(item.Child("name"), name))
			}
			if seen[name] = true; nested.Text(container, "image") == "" {
				errs = append(errs, field.Required(item.Child("image"), ""))
			}
			for j, port := range nested.Maps(container, "ports") {
				n := numberAt(port, "containerPort")
				errs = append(errs, invalidIf(item.Child("ports").Index(j).Child("containerPort"), n, validation.IsValidPortNum(int(n)))...)
			}
		}
	}
	return errs
}

func validateService(spec tree) (errs field.ErrorList) {
	if kinds := []string{"ClusterIP", "ExternalName", "LoadBalancer", "NodePort"}; !slices.Contains(kinds, nested.Text(spec, "type")) {
		errs = append(errs, field.NotSupported(fieldPath("spec", "type"), spec["type"], kinds))
	}
	ports := nested.Maps(spec, "ports")
	if len(ports) == 0 && spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
		errs = append(errs, field.Required(fieldPath("spec", "ports"), ""))
	}
	for i, port := range ports {
		n, item := numberAt(port, "port"), fieldPath("spec", "ports").Index(i)
		errs = append(errs, invalidIf(item.Child("port"), n, validation.IsValidPortNum(int(n)))...)
		if len(ports) > 1 && port["name"] == nil {
			errs = append(errs, field.Required(item.Child("name"), ""))
		}
	}
	return errs
}

func validateData(kind string, o tree) (errs field.ErrorList) {
	size := 0
	for _, part := range []string{"data", "binaryData"} {
		for _, name := range slices.Sorted(maps.Keys(nested.Map(o, part))) {
			errs = append(errs, invalidIf(fieldPath(part).Key(name), name, validation.IsConfigMapKey(name))...)
			if value := nested.Text(o, part, name); kind == "ConfigMap" && part == "data" {
				size += len(value)
			} else {
				size += base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(value, "=")))
			}
		}
	}
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(fieldPath("data"), "", corev1.MaxSecretSize))
	}
	return errs
}

// validateChange refuses changes to immutable fields.
func validateChange(kind string, o, live tree) (errs field.ErrorList) {
	fixed := func(message string, path ...string) {
		if differ(o, live, path...) {
			errs = append(errs, field.Invalid(fieldPath(path...), nested.Value(o, path...), message))
		}
	}
	fixedSpec := func(message string, except ...string) {
		rest := maps.Clone(nested.Map(o, "spec"))
		if carry(rest, nested.Map(live, "spec"), except...); differ(rest, live["spec"]) {
			errs = append(errs, field.Forbidden(fieldPath("spec"), message))
		}
	}
	const immutable = apivalidation.FieldImmutableErrorMsg
	switch kind {
	case "DaemonSet", "Deployment", "ReplicaSet":
		fixed(immutable, "spec", "selector")
	case "Job":
		fixed(immutable, "spec", "selector")
		fixed(immutable, "spec", "template")
		fixed(immutable, "spec", "completions")
	case "StatefulSet":
		fixedSpec("updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden",
			"replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy", "minReadySeconds")
	case "PersistentVolumeClaim":
		fixedSpec("spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims", "resources", "volumeAttributesClassName")
	case "Pod":
		if differ(fixedPartOfPod(o), fixedPartOfPod(live)) {
			errs = append(errs, field.Forbidden(fieldPath("spec"), "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations`"))
		}
	case "Service":
		if before, after := nested.Text(live, "spec", "clusterIP"), nested.Text(o, "spec", "clusterIP"); before != "" && after != "" && before != after {
			errs = append(errs, field.Invalid(fieldPath("spec", "clusterIPs").Index(0), []string{after}, "may not change once set"))
		}
	case "ClusterRoleBinding", "RoleBinding":
		fixed("cannot change roleRef", "roleRef")
	case "CustomResourceDefinition":
		fixed(immutable, "spec", "scope")
		fixed(immutable, "spec", "names", "kind")
	case "ConfigMap", "Secret":
		fixed(immutable, "type")
		for _, part := range []string{"immutable", "data", "binaryData"} {
			if live["immutable"] == true && differ(o, live, part) {
				errs = append(errs, field.Forbidden(fieldPath(part), "field is immutable when `immutable` is set"))
			}
		}
	}
	return errs
}

func fixedPartOfPod(pod tree) tree {
	spec := runtime.DeepCopyJSON(nested.Map(pod, "spec"))
	carry(spec, nil, "activeDeadlineSeconds", "tolerations")
	for _, container := range containersOf(spec) {
		delete(container, "image")
	}
	return spec
}
