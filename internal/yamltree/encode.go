package yamltree

import "sigs.k8s.io/yaml"

// Encode writes a tree, or any Go value that has a JSON form, as YAML under the
// default limits. A cyclic or oversized tree gives a *LimitError.
func Encode(tree any) ([]byte, error) {
	return Limits{}.Encode(tree)
}

// Encode is the package's Encode under these limits.
func (l Limits) Encode(tree any) ([]byte, error) {
	if err := l.Check(tree); err != nil {
		return nil, err
	}
	return yaml.Marshal(tree)
}
