package readiness

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/internal/nested"
)

const (
	// newFor is the age up to which an object without a status may yet get one.
	newFor = time.Minute
	// reuseFor is how long an answer that can change is reused.
	reuseFor = 900 * time.Millisecond

	firstConsumer = "WaitForFirstConsumer"
)

var storageClasses = kubeapi.Resource{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass", Name: "storageclasses"}

// Lookup asks the cluster about the objects of one wait, and keeps the answers.
// It is for one goroutine.
type Lookup struct {
	api     *kubeapi.Client
	started time.Time

	reportsStatus map[schema.GroupVersionKind]bool
	bindingModes  map[string]string // by class
	asked         map[classInNamespace]time.Time
	unused        map[types.UID]bool // claims that an event says wait for a pod
}

type classInNamespace struct{ class, namespace string }

// NewLookup returns a Lookup for a wait that starts now.
func NewLookup(api *kubeapi.Client) *Lookup {
	return &Lookup{
		api: api, started: time.Now(), reportsStatus: map[schema.GroupVersionKind]bool{},
		bindingModes: map[string]string{}, asked: map[classInNamespace]time.Time{}, unused: map[types.UID]bool{},
	}
}

// AllowUnusedClaim calls a claim ready that will stay unbound until a pod uses it.
// If that pod is awaited, its own readiness covers the claim's.
func (l *Lookup) AllowUnusedClaim(ctx context.Context, live *unstructured.Unstructured, result Result) Result {
	if result.Unbound && l.awaitsFirstUse(ctx, live) {
		return Result{State: Ready, Message: "it is bound when a pod first uses it"}
	}
	return result
}

func (l *Lookup) awaitsFirstUse(ctx context.Context, claim *unstructured.Unstructured) bool {
	annotations := claim.GetAnnotations()
	class := cmp.Or(annotations["volume.beta.kubernetes.io/storage-class"], nested.Text(claim.Object, "spec", "storageClassName"))
	inUse := annotations["volume.kubernetes.io/selected-node"] != ""
	if class == "" || inUse || nested.Text(claim.Object, "spec", "volumeName") != "" {
		return false
	}
	if key := (classInNamespace{class, claim.GetNamespace()}); l.bindingModes[class] == "" && time.Since(l.asked[key]) > reuseFor {
		l.readBindingMode(ctx, key)
		l.asked[key] = time.Now()
	}
	return l.bindingModes[class] == firstConsumer || l.unused[claim.GetUID()]
}

// readBindingMode reads the class or, as tenants often may not, the claims' events.
func (l *Lookup) readBindingMode(ctx context.Context, key classInNamespace) {
	class, err := l.api.Get(ctx, storageClasses, "", key.class)
	if class != nil {
		l.bindingModes[key.class] = cmp.Or(nested.Text(class.Object, "volumeBindingMode"), "Immediate")
	}
	if !apierrors.IsForbidden(err) {
		return
	}
	request := kubeapi.Request{Path: kubeapi.Path("", "v1", "events", key.namespace, ""), Query: url.Values{"fieldSelector": {"reason=" + firstConsumer}}}
	events, _ := kubeapi.List[struct{ InvolvedObject struct{ UID types.UID } }](ctx, l.api, request, json.Unmarshal)
	for _, event := range events.Items {
		l.unused[event.InvolvedObject.UID] = true
	}
}

// ExpectsStatus reports whether a custom resource is new, and of a kind whose
// status can tell whether it is ready.
func (l *Lookup) ExpectsStatus(ctx context.Context, live *unstructured.Unstructured) bool {
	gvk := live.GroupVersionKind()
	served, err := l.api.Resolve(ctx, gvk, kubeapi.ResolveFor)
	ageAtStart := l.api.ServerTime().Sub(live.GetCreationTimestamp().Time) - time.Since(l.started)
	if err != nil || ageAtStart > newFor {
		return false
	}
	reports, known := l.reportsStatus[gvk]
	if !known {
		reports = ruleFor(popularRules, live) != nil || l.readStatusSchema(ctx, served)
		l.reportsStatus[gvk] = reports
	}
	return reports
}

func (l *Lookup) readStatusSchema(ctx context.Context, served kubeapi.Served) bool {
	crd, err := l.api.Get(ctx, kubeapi.CRDs, "", served.Name+"."+served.Group)
	if crd == nil {
		return err != nil && served.HasStatus
	}
	for _, version := range nested.Maps(crd.Object, "spec", "versions") {
		if version["name"] == served.Version {
			fields := nested.Map(version, "schema", "openAPIV3Schema", "properties", "status", "properties")
			return fields["conditions"] != nil || fields["observedGeneration"] != nil || len(fields) == 0 && served.HasStatus
		}
	}
	return false
}
