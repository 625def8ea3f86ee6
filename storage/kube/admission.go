package kube

import (
	"errors"
	"maps"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/kubeobject"
)

const (
	roleLabel = "fairlead-role"
	// releaseLabel stands in for "name" on a record-like object, which keeps it
	// out of the history that Helm reads.
	releaseLabel = "fairlead-release"
)

// ownObject returns a lock or a part, without its content. It has the release's
// labels, which a policy may demand.
//
// Policies and webhooks often exempt Helm's records, by type or by owner=helm.
// A record-like object has both, and a payload that Helm skips as undecodable.
func ownObject(key release.Key, role, name string, releaseLabels map[string]string, recordLike bool) kubeobject.Object {
	labels := map[string]string{}
	maps.Copy(labels, userLabels(releaseLabels))
	labels[roleLabel] = role
	obj := kubeobject.Object{Metadata: kubeobject.Metadata{Namespace: key.Location().Namespace, Name: name, Labels: labels}}
	if recordLike {
		labels["owner"], labels[releaseLabel] = "helm", key.Name
		obj.SecretType, obj.DummyRecord = storedname.RecordType, true
	} else {
		labels["owner"], labels["name"] = "fairlead", key.Name
		delete(labels, releaseLabel)
		obj.SecretType = "fairlead/" + role + ".v1"
	}
	return obj
}

func isRecordLike(labels map[string]string) bool { return labels[releaseLabel] != "" }

// isRefusal reports whether authorization or admission rejected a write, as
// opposed to the server being unable to take it.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || apierrors.IsAlreadyExists(err) || errors.Is(err, storage.ErrNoNamespace) {
		return false
	}
	switch code := status.ErrStatus.Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	default:
		return code < http.StatusInternalServerError || strings.Contains(status.ErrStatus.Message, "webhook")
	}
}
