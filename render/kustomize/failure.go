package kustomize

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/render"
)

// explainFailure prefers the line of a broken file to Kustomize's own message,
// which nests every layer, and may quote a Secret.
func (p *project) explainFailure(cause error) error {
	if len(p.files.order) == 0 || errors.Is(cause, ErrRemote) || errors.As(cause, new(*render.LimitError)) {
		return &Error{p.name, cause}
	}
	last := p.files.order[len(p.files.order)-1]
	resources := p.resourceFiles()
	if err := p.locateDuplicate(cause, resources); err != nil {
		return &Error{p.name, err}
	}
	listed := slices.Contains(resources, last)
	if listed || isKustomization(last) {
		_, err := p.parse(context.Background(), last)
		if located, ok := errors.AsType[*render.Error](err); ok && (listed || strings.HasPrefix(located.Message, "invalid YAML")) {
			if !listed {
				located.Frames = nil // a generator's literals may be secret
			}
			return &Error{p.name, located}
		}
	}
	cause = p.withoutSecrets(cause)
	if _, fault, ok := strings.Cut(cause.Error(), "invalid Kustomization: "); ok && isKustomization(last) {
		located := &render.Error{File: p.shown(last), Message: strings.TrimPrefix(strings.TrimRight(fault, "'"), "json: ")}
		if key, ok := strings.CutPrefix(located.Message, "unknown field "); ok {
			key = strings.Trim(key, `"\`)
			if _, atTop := firstMap(p.files.content[last])[key]; atTop {
				span, _ := yamltree.Locate(p.files.content[last], key)
				located.Line = span.Line
			}
		}
		return &Error{p.name, located}
	}
	return &Error{p.name, cause}
}

// resourceFiles returns the files that were read as resources, in that order.
func (p *project) resourceFiles() []string {
	listed := map[string]bool{}
	for path, data := range p.files.content {
		if isKustomization(path) {
			for _, name := range stringsIn(firstMap(data)["resources"]) {
				listed[filepath.Join(filepath.Dir(path), name)] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(p.files.order), func(path string) bool { return !listed[path] })
}

// locateDuplicate names the places that define an object which Kustomize met
// twice. It returns nil for another fault, or if a layer has renamed the object.
func (p *project) locateDuplicate(cause error, resources []string) error {
	id := regexp.MustCompile(`already registered id: (\w+)\.[^/]*/(\S+)\.([\w\[\]-]+)`).FindStringSubmatch(cause.Error())
	if id == nil {
		return nil
	}
	var places []string
	for _, path := range resources {
		for doc := range yamltree.Documents(p.files.content[path]) {
			o := unstructured.Unstructured{Object: firstMap(doc.Text)}
			if ns := o.GetNamespace(); o.GetKind() == id[1] && o.GetName() == id[2] && (ns == "" || ns == id[3]) {
				span, _ := yamltree.Locate(doc.Text, "metadata.name")
				places = append(places, fmt.Sprintf("%s:%d", p.shown(path), doc.Line+max(span.Line, 1)-1))
			}
		}
	}
	if len(places) < 2 {
		return nil
	}
	return fmt.Errorf("%w: %s/%s is defined in %s", render.ErrDuplicateObject, id[1], id[2], strings.Join(places, " and "))
}

// withoutPatches puts the place of each inline patch where a message quotes its
// text, which may set a Secret's values.
func (p *project) withoutPatches(text string) string {
	text = regexp.MustCompile("(?s) with config: `.*\n`").ReplaceAllStringFunc(text, func(config string) string {
		if file := regexp.MustCompile(`(?m)^path: (.*)`).FindStringSubmatch(config); file != nil {
			return " for " + file[1]
		}
		return ""
	})
	for _, path := range p.files.order {
		if !isKustomization(path) {
			continue
		}
		tree := firstMap(p.files.content[path])
		for _, key := range []string{"patches", "patchesJson6902", "patchesStrategicMerge"} {
			entries, _ := tree[key].([]any)
			for i, entry := range entries {
				if fields, isMap := entry.(map[string]any); isMap {
					entry = fields["patch"]
				}
				if patch, _ := entry.(string); strings.Contains(patch, ":") { // not a file's name
					span, _ := yamltree.Locate(p.files.content[path], fmt.Sprintf("%s[%d]", key, i))
					place, trimmed := fmt.Sprintf("(see %s:%d)", p.shown(path), span.Line), strings.TrimSpace(patch)
					text = strings.NewReplacer(strconv.Quote(patch), place, strconv.Quote(trimmed), place, filepath.Clean(patch), place, trimmed, place).Replace(text)
				}
			}
		}
	}
	return text
}

// withoutSecrets hides the literals and values of Secrets that a message quotes.
func (p *project) withoutSecrets(cause error) error {
	var secrets redact.Set
	for path, data := range p.files.content {
		for doc := range yamltree.Documents(data) {
			tree, _ := yamltree.Decode(doc.Text, yamltree.Integers)
			fields, _ := tree.(map[string]any)
			if generated, _ := fields["secretGenerator"].([]any); isKustomization(path) {
				for _, entry := range generated {
					entry, _ := entry.(map[string]any)
					for _, literal := range stringsIn(entry["literals"]) {
						secrets.Add(literal[strings.Index(literal, "=")+1:])
					}
				}
			}
			for _, secret := range redact.Secrets(fields) {
				for _, value := range redact.Values(secret) {
					secrets.Add(value)
				}
			}
		}
	}
	text := cause.Error()
	// These two go on to quote all of a generator's literals, or a line of its file.
	if before, _, ok := strings.Cut(text, "literal sources ["); ok {
		text = before + "a generator's literal is not of the form key=value"
	}
	text = p.withoutPatches(text)
	text = regexp.MustCompile(`(?s)line \[[\d ]*\] has invalid utf8 bytes.*`).ReplaceAllString(text, "a line is not UTF-8: save the file in that encoding")
	if text = secrets.Text(text); text == cause.Error() {
		return cause
	}
	return errors.New(text)
}
