// Package testtiller stores made-up releases as Helm 2's Tiller did, for tests.
package testtiller

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Revision is one record.
type Revision struct {
	Name, Namespace  string
	Number           int
	Status           string    // as in the label; default "DEPLOYED"
	At               time.Time // default: Number hours after the first install
	Values, Manifest string    // YAML
	InSecret         bool
	Damaged          bool
}

var statuses = []string{"UNKNOWN", "DEPLOYED", "DELETED", "SUPERSEDED", "FAILED", "DELETING", "PENDING_INSTALL", "PENDING_UPGRADE", "PENDING_ROLLBACK"}

// Text encodes a string or message field.
func Text(field protowire.Number, value string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), value))
}

// Number encodes an integer field.
func Number(field protowire.Number, value int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value)))
}

func (r Revision) payload() string {
	if r.Damaged {
		return "H4sIcut="
	}
	installed := time.Date(2019, 12, 1, 0, 0, 0, 0, time.UTC)
	at := cmp.Or(r.At, installed.Add(time.Duration(r.Number)*time.Hour))
	info := Text(1, Number(1, int64(slices.Index(statuses, r.Status)))) + Text(2, Number(1, installed.Unix())) + Text(3, Number(1, at.Unix()))
	chart := Text(1, Text(1, "shop")+Text(4, "0.1.0"))
	return base64.StdEncoding.EncodeToString([]byte(Text(1, r.Name) + Text(2, info) + Text(3, chart) +
		Text(4, Text(1, r.Values)) + Text(5, "\n---\n"+r.Manifest) + Number(7, int64(r.Number)) + Text(8, r.Namespace)))
}

// Store writes records to Tiller's namespace. One in a ConfigMap may be replaced.
func Store(t testing.TB, cfg *rest.Config, tillerNamespace string, revisions ...Revision) {
	t.Helper()
	core := corev1client.NewForConfigOrDie(cfg)
	for _, r := range revisions {
		r.Status = cmp.Or(r.Status, "DEPLOYED")
		meta := metav1.ObjectMeta{Name: fmt.Sprintf("%s.v%d", strings.ToLower(r.Name), r.Number),
			Labels: map[string]string{"NAME": r.Name, "OWNER": "TILLER", "STATUS": r.Status, "VERSION": fmt.Sprint(r.Number)}}
		var err error
		if r.InSecret {
			_, err = core.Secrets(tillerNamespace).Create(t.Context(),
				&corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"release": r.payload()}}, metav1.CreateOptions{})
		} else {
			record, maps := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"release": r.payload()}}, core.ConfigMaps(tillerNamespace)
			if _, err = maps.Create(t.Context(), record, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
				_, err = maps.Update(t.Context(), record, metav1.UpdateOptions{})
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
