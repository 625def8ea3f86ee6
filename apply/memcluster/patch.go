package memcluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const applyPatch = string(types.ApplyYAMLPatchType)

// serveWrite turns a create, update or patch into the object that it asks for, and commits that.
func (c *Cluster) serveWrite(r *request) (reply, error) {
	if err := r.checkOptions(); err != nil {
		return reply{}, err
	}
	agent, _, _ := strings.Cut(r.UserAgent(), "/")
	w := write{
		resource: r.resource, namespace: r.access.Namespace, subresource: r.access.Subresource,
		manager: cmp.Or(r.query.Get("fieldManager"), agent), dryRun: r.query.Has("dryRun"),
		applied: r.access.Verb == "patch" && r.mediaType == applyPatch,
	}
	var live *object
	var err error
	if r.access.Verb != "create" {
		if live, err = c.existing(r); err != nil && (!w.applied || w.subresource != "") {
			return reply{}, err
		}
	}
	content, err := r.content(live, w)
	if err != nil {
		return reply{}, err
	}
	o, warnings, err := r.decode(content)
	if err != nil {
		return reply{}, err
	}
	if err := r.checkIdentity(live, o); err != nil {
		return reply{}, err
	}
	code := http.StatusOK
	if live == nil {
		code = http.StatusCreated
		o, err = c.create(w, o)
	} else {
		o, err = c.update(w, live, o)
	}
	if err != nil {
		return reply{}, err
	}
	return reply{code: code, body: r.present(o), warnings: warnings}, nil
}

func (r *request) checkOptions() error {
	kind, q := "CreateOptions", r.query
	errs := metavalidation.ValidateCreateOptions(&metav1.CreateOptions{DryRun: q["dryRun"], FieldManager: q.Get("fieldManager"), FieldValidation: q.Get("fieldValidation")})
	if r.access.Verb == "patch" {
		opts := metav1.PatchOptions{DryRun: q["dryRun"], FieldManager: q.Get("fieldManager"), FieldValidation: q.Get("fieldValidation")}
		if q.Has("force") {
			opts.Force = new(r.flag("force"))
		}
		kind, errs = "PatchOptions", metavalidation.ValidatePatchOptions(&opts, types.PatchType(r.mediaType))
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", errs)
	}
	return nil
}

// content returns the whole object that the request asks for.
func (r *request) content(live *object, w write) (tree, error) {
	if w.applied && w.subresource != "scale" {
		return r.apply(live, w)
	}
	var content tree
	var err error
	switch {
	case r.access.Verb != "patch" && !slices.Contains([]string{"", runtime.ContentTypeJSON, runtime.ContentTypeYAML}, r.mediaType):
		return nil, errMediaType(r.mediaType)
	case r.access.Verb != "patch":
		content, err = parse(r.body)
	case w.subresource == "scale":
		content, err = r.patch(scaleOf(live))
	default:
		content, err = r.patch(live.Object)
	}
	if err != nil || w.subresource != "scale" {
		return content, err
	}
	scaled := live.DeepCopy()
	scaled.SetResourceVersion(nested.Text(content, "metadata", "resourceVersion"))
	child(scaled.Object, "spec")["replicas"] = cmp.Or[any](nested.Value(content, "spec", "replicas"), int64(0))
	return scaled.Object, nil
}

// parse reads JSON or YAML.
func parse(data []byte) (content tree, err error) {
	if !json.Valid(data) {
		data, err = yaml.YAMLToJSON(data)
	}
	if err == nil {
		err = utiljson.Unmarshal(data, &content)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding the body: " + err.Error())
	}
	if content == nil {
		return nil, apierrors.NewBadRequest("the body holds no object")
	}
	return content, nil
}

func (r *request) apply(live *object, w write) (tree, error) {
	content, err := parse(r.body)
	if err != nil {
		return nil, err
	}
	if live == nil {
		live = r.resource.blank()
	}
	merged, err := r.resource.fieldManager(w.subresource).Apply(live.DeepCopy(), &object{Object: content}, w.manager, r.flag("force"))
	if err != nil {
		return nil, err
	}
	return merged.(*object).Object, nil
}

func (r *request) patch(original tree) (tree, error) {
	data := must(json.Marshal(original))
	var err error
	switch kind := types.PatchType(r.mediaType); {
	case kind == types.MergePatchType:
		data, err = jsonpatch.MergePatch(data, r.body)
	case kind == types.StrategicMergePatchType && r.resource.schema == nil:
		data, err = strategicpatch.StrategicMergePatch(data, r.body, must(scheme.Scheme.New(r.resource.GroupVersionKind)))
	case kind == types.StrategicMergePatchType && !r.resource.custom:
		data, err = jsonpatch.MergePatch(data, r.body) // the specs of CRDs and APIServices have no keyed list
	case kind == types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(r.body); err != nil {
			break
		}
		if data, err = operations.Apply(data); err != nil {
			return nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
		}
	default:
		return nil, errMediaType(r.mediaType)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	return parse(data)
}

// decode normalizes content, and treats unknown fields as the request's fieldValidation says.
func (r *request) decode(content tree) (o *object, warnings []string, err error) {
	res, mode := r.resource, r.query.Get("fieldValidation")
	if version := nested.Text(content, "apiVersion"); version != "" && version != res.GroupVersion().String() {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("the API version in the data (%s) does not match the expected API version (%s)", version, res.GroupVersion()))
	}
	if kind := nested.Text(content, "kind"); kind != "" && kind != res.Kind {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("%s cannot be handled as a %s", kind, res.Kind))
	}
	o, unknown, err := res.normalize(content)
	if err == nil && len(unknown) > 0 && mode == metav1.FieldValidationStrict {
		err = runtime.NewStrictDecodingError(unknown)
	}
	switch {
	case err != nil && r.mediaType == applyPatch:
		return nil, nil, fmt.Errorf("failed to convert new object to proper version: %w", err)
	case err != nil && r.access.Verb == "patch":
		return nil, nil, apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, err.Error())})
	case err != nil:
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("%s in version %q cannot be handled as a %[1]s: %[3]v", res.Kind, res.Version, err))
	case mode != metav1.FieldValidationIgnore:
		for _, problem := range unknown {
			warnings = append(warnings, problem.Error())
		}
	}
	return o, warnings, nil
}

// checkIdentity compares the object with the request's path, and with the one that it is to replace.
func (r *request) checkIdentity(live, o *object) error {
	res, a := r.resource, r.access
	switch uid := o.GetUID(); {
	case a.Name != "" && o.GetName() != a.Name:
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", o.GetName(), a.Name))
	case res.namespaced && o.GetNamespace() != "" && o.GetNamespace() != a.Namespace:
		return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	case a.Verb == "create" && o.GetResourceVersion() != "":
		return errors.New("resourceVersion should not be set on objects to be created")
	case a.Verb == "patch" && live == nil && uid != "":
		return apierrors.NewConflict(res.name, a.Name, fmt.Errorf("uid mismatch: the provided object specified UID %s, and no existing object was found", uid))
	case a.Verb == "update" && uid != "" && uid != live.GetUID():
		return errPrecondition(res, a.Name, "UID", string(uid), string(live.GetUID()))
	case a.Verb == "update" && res.schema != nil && o.GetResourceVersion() == "":
		problem := field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update")
		return apierrors.NewInvalid(res.GroupKind(), a.Name, field.ErrorList{problem})
	}
	return nil
}

func errPrecondition(r *resource, name, what, want, have string) error {
	return apierrors.NewConflict(r.name, name, fmt.Errorf("Precondition failed: %s in precondition: %s, %[1]s in object meta: %[3]s", what, want, have)) //nolint:staticcheck // the real server's wording
}

func scaleOf(workload *object) tree {
	metadata := tree{}
	carry(metadata, nested.Map(workload.Object, "metadata"), "name", "namespace", "uid", "resourceVersion", "creationTimestamp")
	return tree{
		"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata,
		"spec":   tree{"replicas": numberAt(workload.Object, "spec", "replicas")},
		"status": tree{"replicas": numberAt(workload.Object, "status", "replicas")},
	}
}
