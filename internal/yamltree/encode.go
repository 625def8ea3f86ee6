package yamltree

// Encode writes a tree, or any Go value that has a JSON form, as YAML under the
// default limits. A cyclic or oversized tree gives a *limit.Error.
func Encode(tree any) ([]byte, error) {
	return Limits{}.Encode(tree)
}

// Encode is the package's Encode under these limits.
func (l Limits) Encode(tree any) ([]byte, error) {
	w := writer{out: make([]byte, 0, 256), keys: make([]string, 0, 16), limits: l.withDefaults()}
	w.node(tree, atRoot, 0, 0)
	if w.newLine(0); w.err != nil {
		return nil, w.err
	}
	return w.out, nil
}
