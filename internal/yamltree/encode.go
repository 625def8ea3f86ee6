package yamltree

import "sigs.k8s.io/yaml"

// Encode writes a tree, or any Go value that has a JSON form, as YAML under the
// default limits. A cyclic or oversized tree gives a *limit.Error.
func Encode(tree any) ([]byte, error) {
	return Limits{}.Encode(tree)
}

// Encode is the package's Encode under these limits.
func (l Limits) Encode(tree any) ([]byte, error) {
	if text, ok, err := encodeCommon(tree, l.withDefaults()); ok || err != nil {
		return text, err
	}
	if err := l.Check(tree); err != nil {
		return nil, err
	}
	return yaml.Marshal(tree)
}

// encodeCommon reports false if the tree needs the library.
func encodeCommon(tree any, l Limits) ([]byte, bool, error) {
	w := writer{out: make([]byte, 0, 256), keys: make([]string, 0, 16), limits: l}
	w.node(tree, atRoot, 0, 0)
	if w.newLine(0); w.gaveUp {
		return nil, false, w.err
	}
	return w.out, true, nil
}
