// Package release defines the record of one revision of a release, and its
// encoding. The encoding is Helm's, so Helm 3 and 4 read what is written here
// and the reverse. JSON fields that this package does not know are kept.
package release

import (
	"cmp"
	"fmt"
	"regexp"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/chart"
)

// Key identifies a release.
type Key struct {
	// Namespace is where the release's objects go, unless they name another.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// StorageNamespace holds the release's records, if Namespace does not.
	StorageNamespace string `json:"storageNamespace,omitempty"`
}

// Location returns the namespace and name under which the records are stored.
func (k Key) Location() Key {
	return Key{Namespace: cmp.Or(k.StorageNamespace, k.Namespace), Name: k.Name}
}

// StoredIn returns the key of the same release with its records in namespace.
// StorageNamespace is left empty if that is the release's own.
func (k Key) StoredIn(namespace string) Key {
	if k.StorageNamespace = namespace; namespace == k.Namespace {
		k.StorageNamespace = ""
	}
	return k
}

// FoundAt returns the key of a record that states k, and that a store found at
// place. The name comes from the place; the namespace too, if k has none.
func (k Key) FoundAt(place Key) Key {
	place = place.Location()
	return Key{Namespace: cmp.Or(k.Namespace, place.Namespace), Name: place.Name}.StoredIn(place.Namespace)
}

// String returns "namespace/name".
func (k Key) String() string { return k.Namespace + "/" + k.Name }

const dnsLabel = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`

var (
	namespacePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + dnsLabel + `$`) })
	namePattern      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + dnsLabel + `(\.` + dnsLabel + `)*$`) })
)

// Validate returns a *KeyError unless Helm and Kubernetes accept the key.
func (k Key) Validate() error {
	switch {
	case len(k.Name) > 53 || !namePattern().MatchString(k.Name):
		return &KeyError{Key: k, Reason: fmt.Sprintf(
			"release name %q must be 1 to 53 lower-case letters, digits, '-' or '.', with a letter or digit at each end and beside each dot", k.Name)}
	case len(k.Namespace) > 63 || !namespacePattern().MatchString(k.Namespace):
		return &KeyError{Key: k, Reason: fmt.Sprintf(
			"namespace %q must be 1 to 63 lower-case letters, digits or '-', with a letter or digit at each end", k.Namespace)}
	case k.StorageNamespace != "":
		return k.Location().Validate()
	}
	return nil
}

// KeyError reports a release name or namespace that cannot be used.
type KeyError struct {
	Key    Key
	Reason string
}

func (e *KeyError) Error() string { return e.Reason }

// Status is the state of a revision.
type Status string

// The statuses that Helm defines.
const (
	Unknown         Status = "unknown"
	Deployed        Status = "deployed"
	Superseded      Status = "superseded"
	Failed          Status = "failed"
	Uninstalling    Status = "uninstalling"
	Uninstalled     Status = "uninstalled"
	PendingInstall  Status = "pending-install"
	PendingUpgrade  Status = "pending-upgrade"
	PendingRollback Status = "pending-rollback"
)

// IsPending reports whether an install, upgrade or rollback has begun and not
// recorded its outcome.
func (s Status) IsPending() bool {
	return s == PendingInstall || s == PendingUpgrade || s == PendingRollback
}

// Release is the record of one revision. It marshals to Helm's JSON, which
// holds everything but Labels and OwnerReferences. A copy of the struct keeps unknown JSON fields.
type Release struct {
	Key
	Revision    int
	Status      Status
	Description string
	Notes       string // the rendered NOTES.txt

	FirstDeployed time.Time
	LastDeployed  time.Time
	Deleted       time.Time

	// RollbackRevision is the revision that a rollback went back to, or 0.
	RollbackRevision int

	Chart Chart
	// Values are the user's values, without the chart's defaults. Numbers come
	// back from a store as they went in, float64 or int64; in a record that
	// Helm wrote last, they are float64 up to 2^53.
	Values map[string]any
	// Manifest holds the rendered objects, without hooks and crds/.
	Manifest string
	Hooks    []Hook

	// Method is "ssa" for server-side apply, and "csa" or "" for client-side.
	Method string
	// Labels are the user's labels. Stores keep them beside the record.
	Labels map[string]string
	// Annotations are the user's. They are part of the record, and the Kubernetes
	// store also puts them on the objects that hold it.
	Annotations map[string]string
	// OwnerReferences are those of the object that holds the record. Kubernetes
	// deletes the record once all of its owners are gone.
	OwnerReferences []metav1.OwnerReference

	Inputs    Inputs
	Sensitive Sensitive

	unknown, unknownInfo, unknownOwn members
}

// Inputs says what a revision was rendered from, so that an equal request need
// not be rendered again. Helm drops it when it rewrites a record.
type Inputs struct {
	Source  string   // digest of the chart or other source
	Digest  string   // digest of all inputs
	APIs    []string // the API versions that templates asked about
	Lookups []Lookup // the lists, and the objects of others, that templates looked up
	CRDs    []string // the kinds that crds/ defines, as "Kind.group"
	// CRDsNotUpgraded says that those of them that existed were left alone.
	CRDsNotUpgraded bool
	// Ordered says that the objects were written in the order that they ask for.
	// SubchartOrder maps the path of each subchart to those that it depends on.
	Ordered       bool
	SubchartOrder map[string][]string
	// Ignore holds the rules for fields that the revision leaves alone.
	Ignore []IgnoreRule

	// KubeVersion is the cluster's version, which is part of Digest.
	KubeVersion string
	// OwnLookups are the lookups that can find the release's own objects.
	OwnLookups []OwnLookup
	// ReadsUIDs says that the output may depend on those objects' UIDs or
	// creation times.
	ReadsUIDs bool
	// InstallOnly is what the manifest has, and an upgrade would not render so.
	InstallOnly []InstallOnly
	// Rendering is nil if the record does not say how it was rendered.
	Rendering *Rendering
}

// Rendering is what it takes, besides the stored chart, to render a revision's
// source again. It is empty for a source that is not a chart.
type Rendering struct {
	// ChartDigest is the digest of the chart as it was loaded.
	ChartDigest string `json:"chartDigest,omitempty"`
	// Subcharts says that the chart had some, enabled or not.
	Subcharts bool `json:"subcharts,omitempty"`
	// SubchartsDigest covers those subcharts, and the chart's list of dependencies.
	SubchartsDigest string `json:"subchartsDigest,omitempty"`
	// PostRendered says that another source, such as a post-renderer, was wrapped
	// around the chart's.
	PostRendered bool `json:"postRendered,omitempty"`
	// PostRenderers are the IDs of the post-renderers, in the order in which they ran.
	PostRenderers []string `json:"postRenderers,omitempty"`
	// Funcs are the names of the caller's template functions. This field and the
	// rest come from render.ChartOptions.
	Funcs         []string `json:"funcs,omitempty"`
	EnableDNS     bool     `json:"enableDNS,omitempty"`
	SkipSchema    bool     `json:"skipSchema,omitempty"`
	SubchartNotes bool     `json:"subchartNotes,omitempty"`
}

// IgnoreRule is the stored form of the type of that name in package apply.
type IgnoreRule struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Path      string `json:"path,omitempty"`
	Manager   string `json:"manager,omitempty"`
}

// Sensitive says what reports must hide, besides the values of the release's own
// Secrets. Helm drops it when it rewrites a record.
type Sensitive struct {
	// Paths are those of the values that the user marked, as --set takes them.
	Paths []string
	// LookedUp is what lookup read from Secrets, as far as the record holds it.
	LookedUp []string
}

// Lookup holds the arguments of one call of the template function lookup.
type Lookup struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
}

// OwnLookup is a lookup, with a digest of the release's objects that it found.
type OwnLookup struct {
	Lookup
	Digest string `json:"digest"`
}

// InstallOnly names an object, or some fields of one, that is written once and
// then left alone.
type InstallOnly struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	// Namespace is the release's if the manifest names none.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Fields are paths in the form of package merge. None means the whole object.
	Fields []string `json:"fields,omitempty"`
	// IfMissing says that the chart renders the object whenever it does not
	// exist, so it is restored if it is deleted.
	IfMissing bool `json:"ifMissing,omitempty"`
}

// Hook is an object that is created at some events in a release's life, and is
// not part of its manifest. It marshals to Helm's JSON.
type Hook struct {
	Name, Kind     string
	Path           string // the template
	Manifest       string
	Events         []string // such as "pre-install" and "test"
	Weight         int
	DeletePolicies []string
	LogPolicies    []string
	LastRun        HookRun

	unknown, unknownRun members
}

// HookRun is the last run of a hook; it is zero if there was none.
type HookRun struct {
	StartedAt   time.Time
	CompletedAt time.Time
	Phase       string // "Running", "Succeeded", "Failed" or "Unknown"
}

// Summary is what a listing shows of a revision.
type Summary struct {
	Key
	Revision         int               `json:"revision"`
	Status           Status            `json:"status"`
	Description      string            `json:"description,omitempty"`
	LastDeployed     time.Time         `json:"lastDeployed,omitzero"`
	RollbackRevision int               `json:"rollbackRevision,omitempty"`
	Chart            chart.Metadata    `json:"chart"`
	Labels           map[string]string `json:"labels,omitempty"`
}

// Summary returns what a listing shows of r.
func (r *Release) Summary() Summary {
	if r == nil {
		return Summary{}
	}
	return Summary{Key: r.Key, Revision: r.Revision, Status: r.Status, Description: r.Description,
		LastDeployed: r.LastDeployed, RollbackRevision: r.RollbackRevision, Chart: r.Chart.Metadata, Labels: r.Labels}
}
