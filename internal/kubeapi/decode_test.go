package kubeapi

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestATruncatedListIsNeverAShorterOne(t *testing.T) {
	sent := metav1.PartialObjectMetadataList{Items: make([]metav1.PartialObjectMetadata, 2)}
	raw, _ := sent.Marshal()
	envelope, _ := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}, Raw: raw}).Marshal()
	body := append([]byte(protobufPrefix), envelope...)
	for end := range len(body) + 1 {
		var got metav1.PartialObjectMetadataList
		if err := Decode(body[:end], &got); err == nil && len(got.Items) != 2 || err != nil && end == len(body) {
			t.Errorf("cut at %d of %d: got %d items, %v", end, len(body), len(got.Items), err)
		}
	}
}
