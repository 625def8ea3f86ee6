package kubeobject

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// wireObject decodes a Secret or a ConfigMap. The types of k8s.io/api would link
// the whole core group into every program, and copy each value once more.
type wireObject struct {
	metav1.PartialObjectMetadata
	configMap bool
	values    map[string][]byte // data, and a ConfigMap's binaryData
}

func (w *wireObject) UnmarshalJSON(text []byte) error {
	if !w.configMap {
		return json.Unmarshal(text, &struct {
			Metadata *metav1.ObjectMeta
			Data     *map[string][]byte
		}{&w.ObjectMeta, &w.values})
	}
	var configMap struct {
		Metadata   metav1.ObjectMeta
		Data       map[string]string
		BinaryData map[string][]byte
	}
	err := json.Unmarshal(text, &configMap)
	w.ObjectMeta = configMap.Metadata
	maps.Copy(w.values, configMap.BinaryData)
	for key, value := range configMap.Data {
		w.values[key] = []byte(value)
	}
	return err
}

// Unmarshal reads protobuf, and keeps slices of message.
func (w *wireObject) Unmarshal(message []byte) error {
	const metadata, data, binaryData = 1, 2, 3 // field 3 of a Secret is its type
	return eachField(message, func(number uint64, field []byte) error {
		if number == metadata {
			return w.ObjectMeta.Unmarshal(field)
		}
		if number != data && (number != binaryData || !w.configMap) {
			return nil
		}
		entry := map[uint64][]byte{} // of a map: field 1 is the key, and 2 the value
		err := eachField(field, func(number uint64, field []byte) error {
			entry[number] = field
			return nil
		})
		w.values[string(entry[1])] = entry[2]
		return err
	})
}

// wireList decodes a list of Secrets or ConfigMaps.
type wireList struct {
	metav1.PartialObjectMetadataList
	configMaps bool
	items      []Stored
}

func (l *wireList) add(decode func(*wireObject, []byte) error, item []byte) error {
	object := wireObject{configMap: l.configMaps, values: map[string][]byte{}}
	err := decode(&object, item)
	l.items = append(l.items, Stored{metadataOf(&object.ObjectMeta), object.values})
	return err
}

func (l *wireList) UnmarshalJSON(text []byte) error {
	var list struct{ Items []json.RawMessage }
	err := json.Unmarshal(text, &list)
	for _, item := range list.Items {
		err = errors.Join(err, l.add((*wireObject).UnmarshalJSON, item))
	}
	return err
}

// Unmarshal reads protobuf, and keeps slices of message.
func (l *wireList) Unmarshal(message []byte) error {
	const items = 2
	return eachField(message, func(number uint64, field []byte) error {
		if number != items {
			return nil
		}
		return l.add((*wireObject).Unmarshal, field)
	})
}

var errWire = errors.New("malformed protobuf")

// eachField calls read for the strings and messages in a message, and skips its
// integers. Kubernetes uses no other wire type in these kinds.
func eachField(message []byte, read func(number uint64, field []byte) error) error {
	const integer, delimited = 0, 2
	for len(message) > 0 {
		tag, n := binary.Uvarint(message)
		if n <= 0 {
			return errWire
		}
		length, m := binary.Uvarint(message[n:])
		if m <= 0 {
			return errWire
		}
		if message = message[n+m:]; tag&7 == integer {
			continue
		}
		if tag&7 != delimited || length > uint64(len(message)) {
			return errWire
		}
		if err := read(tag>>3, message[:length:length]); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}
