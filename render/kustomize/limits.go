package kustomize

import (
	"errors"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Kustomize has no limits, and no way to stop a build, so what it is given is
// bounded. These count over one build, and a file each time that it is read.
const (
	maxBytes  = 64 << 20
	maxNodes  = 1_000_000
	maxLayers = 10_000
	// maxWidth is the entries of one map, each of whose keys is compared with all others.
	maxWidth = 50_000
	// maxAliasBytes is what aliases may add to one document.
	maxAliasBytes = 4 << 20
	// maxCopiedBytes is what copy operations and replacements may add.
	maxCopiedBytes = 16 << 20
	// nodeSize is what a key, value or item counts towards that, besides its text.
	nodeSize = 64
	// maxInlineDepth is how deep YAML may stand in strings of other YAML, as a
	// patch does in a transformer that a kustomization holds.
	maxInlineDepth = 8
)

func errTooLarge() error { return limit.Exceeded("the size of the files, in bytes,", maxBytes) }

func errCopies() error {
	return limit.Exceeded("what copy operations and replacements may add, in bytes,", maxCopiedBytes)
}

// usage is what a build has read.
type usage struct{ bytes, nodes int64 }

// add counts a file before Kustomize parses it and expands its aliases.
func (u *usage) add(data []byte) error {
	if u.bytes += int64(len(data)); u.bytes > maxBytes {
		return errTooLarge()
	}
	return u.addYAML(data, 0)
}

// mayGrow reports whether a string could take much memory if Kustomize read it as
// a patch or configuration. Escapes may hide the aliases of a string within it.
func mayGrow(text string) bool {
	return strings.Contains(text, "*") && strings.Contains(text, "&") || strings.Contains(text, `\`) || len(text) > 64<<10
}

func (u *usage) addYAML(data []byte, depth int) error {
	if depth > maxInlineDepth {
		return limit.Exceeded("the nesting of YAML within strings", maxInlineDepth)
	}
	for doc := range yamltree.Documents(data) {
		var inline []string
		extent, err := yamltree.Limits{AliasBytes: maxAliasBytes}.Inspect(doc.Text, func(text string) {
			if strings.ContainsAny(text, ":[") && mayGrow(text) {
				inline = append(inline, text)
			}
		})
		// What is not YAML may be a generator's file, and is Kustomize's to judge.
		if _, tooLarge := errors.AsType[*limit.Error](err); tooLarge {
			return err
		}
		if u.nodes += extent.Nodes; u.nodes > maxNodes {
			return limit.Exceeded("the number of keys, values and items in the files", maxNodes)
		}
		if extent.Width > maxWidth {
			return limit.Exceeded("the number of entries in a map", maxWidth)
		}
		if extent.Nodes <= 2 {
			continue // the document is one string
		}
		for _, text := range inline {
			if err := u.addYAML([]byte(text), depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
