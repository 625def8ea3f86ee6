package kustomize

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render"
)

// explainFailure prefers the line of a broken file to Kustomize's own message,
// which nests every layer, and may quote a Secret.
func (p *project) explainFailure(cause error) error {
	if len(p.files.order) == 0 || errors.Is(cause, ErrRemote) {
		return &Error{p.name, cause}
	}
	last := p.files.order[len(p.files.order)-1]
	listed := slices.ContainsFunc(slices.Collect(maps.Keys(p.files.content)), func(path string) bool {
		return isKustomization(path) && slices.ContainsFunc(stringsIn(firstMap(p.files.content[path])["resources"]),
			func(name string) bool { return filepath.Join(filepath.Dir(path), name) == last })
	})
	if listed || isKustomization(last) {
		_, err := p.parse(context.Background(), last)
		if located, ok := errors.AsType[*render.Error](err); ok && (listed || strings.HasPrefix(located.Message, "invalid YAML")) {
			if !listed {
				located.Frames = nil // a generator's literals may be secret
			}
			return &Error{p.name, located}
		}
	}
	return &Error{p.name, p.withoutSecrets(cause)}
}

// withoutSecrets hides the literals and values of Secrets that a message quotes.
func (p *project) withoutSecrets(cause error) error {
	var secrets []string
	for path, data := range p.files.content {
		for _, doc := range yamltree.Documents(data) {
			tree, _ := yamltree.Decode(doc.Text, yamltree.Integers)
			fields, _ := tree.(map[string]any)
			if generated, _ := fields["secretGenerator"].([]any); isKustomization(path) {
				for _, entry := range generated {
					entry, _ := entry.(map[string]any)
					for _, literal := range stringsIn(entry["literals"]) {
						secrets = append(secrets, literal[strings.Index(literal, "=")+1:])
					}
				}
			}
			for _, key := range []string{"data", "stringData"} {
				if values, _ := fields[key].(map[string]any); fields["kind"] == "Secret" {
					for _, value := range values {
						secrets = append(secrets, fmt.Sprint(value))
					}
				}
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	text := cause.Error()
	for _, secret := range secrets {
		if len(secret) >= 4 {
			text = strings.ReplaceAll(text, secret, "(hidden)")
		}
	}
	if text == cause.Error() {
		return cause
	}
	return errors.New(text)
}
