package kubeobject

import (
	"encoding/json"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBothEncodingsGiveTheSameObject(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "a", Labels: map[string]string{"owner": "helm"}}
	want := map[string][]byte{"release": []byte("H4sI"), "part": {0, 255, 1}}
	for configMap, object := range map[bool]interface{ Marshal() ([]byte, error) }{
		false: &corev1.Secret{ObjectMeta: meta, Type: "helm.sh/release.v1", Immutable: new(true), Data: want},
		true: &corev1.ConfigMap{ObjectMeta: meta, Immutable: new(true),
			Data: map[string]string{"release": "H4sI"}, BinaryData: map[string][]byte{"part": want["part"]}},
	} {
		empty := func() *wireObject { return &wireObject{configMap: configMap, values: map[string][]byte{}} }
		message, _ := object.Marshal()
		text, _ := json.Marshal(object)
		fromMessage, fromText := empty(), empty()
		for got, err := range map[*wireObject]error{fromMessage: fromMessage.Unmarshal(message), fromText: json.Unmarshal(text, fromText)} {
			if err != nil || !reflect.DeepEqual(got.values, want) || !reflect.DeepEqual(got.ObjectMeta, meta) {
				t.Errorf("%T: got %+v, %v", object, got, err)
			}
		}
		for end := range message {
			if cut := empty(); cut.Unmarshal(message[:end]) == nil && len(cut.values["release"])%4 != 0 {
				t.Errorf("%T cut at %d: got a part of a value, %q", object, end, cut.values["release"])
			}
		}
	}
}
