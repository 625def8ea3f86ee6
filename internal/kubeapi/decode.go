package kubeapi

import (
	"bytes"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
)

// protobufPrefix begins every reply in the Kubernetes protobuf encoding.
const protobufPrefix = "k8s\x00"

var errMalformedProtobuf = errors.New("the server's reply is not well-formed protobuf")

// Message is a built-in type with its generated protobuf decoder.
type Message interface {
	runtime.Object
	Unmarshal([]byte) error
}

// Decode reads a reply in protobuf or JSON, whichever the server chose.
func Decode(body []byte, into Message) error {
	body, isProtobuf := bytes.CutPrefix(body, []byte(protobufPrefix))
	if !isProtobuf {
		if json.Unmarshal(body, into) != nil {
			return errMalformed
		}
		return nil
	}
	var envelope runtime.Unknown
	// An envelope that ends before its content would read as an empty list.
	if envelope.Unmarshal(body) != nil || envelope.Raw == nil || into.Unmarshal(envelope.Raw) != nil {
		return errMalformedProtobuf
	}
	into.GetObjectKind().SetGroupVersionKind(envelope.GroupVersionKind())
	return nil
}
