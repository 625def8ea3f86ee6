package report

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/release"
)

// MaskRecord returns a copy of a record that is safe to show, as for a dry run.
// Secrets in the manifest and hooks keep their keys and lose their values,
// which also go from the notes. The user's values and the chart's content, from
// which those Secrets were made, are left out.
func MaskRecord(record *release.Release) *release.Release {
	if record == nil {
		return nil
	}
	var m masker
	masked := *record
	masked.Manifest = m.manifest(record.Manifest)
	masked.Hooks = slices.Clone(record.Hooks)
	for i, hook := range record.Hooks {
		masked.Hooks[i].Manifest = m.manifest(hook.Manifest)
	}
	masked.Notes = m.notes(record.Notes)
	masked.Values, masked.Inputs = nil, release.Inputs{}
	masked.Chart = release.NewChart(record.Chart.Metadata, release.Content{})
	return &masked
}

// masker collects the Secrets that it has masked.
type masker struct {
	secrets []*unstructured.Unstructured
}

// manifest rewrites only the documents that hold a Secret.
func (m *masker) manifest(text string) string {
	var out strings.Builder
	rest := text
	for document := range yamltree.Documents([]byte(text)) {
		original := string(document.Text)
		before, after, _ := strings.Cut(rest, original)
		out.WriteString(before + m.document(original))
		rest = after
	}
	return out.String() + rest
}

func (m *masker) document(text string) string {
	tree, err := yamltree.Decode([]byte(text), yamltree.Integers)
	known := len(m.secrets)
	if tree = m.object(tree); err == nil && len(m.secrets) == known {
		return text
	}
	// Other comments may quote a value.
	var head string
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) != "---" && !strings.HasPrefix(line, "# Source: ") {
			break
		}
		head += line
	}
	if err != nil {
		return head + "# hidden, as it is not valid YAML and may hold a Secret\n"
	}
	return head + yamlOf(tree)
}

func (m *masker) object(tree any) any {
	fields, ok := tree.(map[string]any)
	if !ok {
		return tree
	}
	u := &unstructured.Unstructured{Object: fields}
	if items, ok := fields["items"].([]any); ok && strings.HasSuffix(u.GetKind(), "List") {
		for i, item := range items {
			if object, ok := item.(map[string]any); ok && u.GetKind() == "SecretList" && object["kind"] == nil {
				object["apiVersion"], object["kind"] = "v1", "Secret"
			}
			items[i] = m.object(item)
		}
	}
	if ref := apply.RefOf(u); ref.Group == "" && ref.Kind == "Secret" {
		m.secrets = append(m.secrets, u)
		return (&apply.Change{Object: ref, Result: u}).Masked().Result.Object
	}
	return tree
}

// notes hides the Secrets' values, which notes often print for a first login.
// Values under four bytes would only garble the text.
func (m *masker) notes(text string) string {
	var values []string
	for _, secret := range m.secrets {
		for _, name := range []string{"data", "stringData"} {
			entries, _ := secret.Object[name].(map[string]any)
			for _, entry := range entries {
				value := fmt.Sprint(entry)
				if plain, err := base64.StdEncoding.DecodeString(value); name == "data" && err == nil {
					value = string(plain)
				}
				if len(value) >= 4 {
					values = append(values, base64.StdEncoding.EncodeToString([]byte(value)))
					values = append(values, strings.Split(value, "\n")...)
				}
			}
		}
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	for _, value := range values {
		if value = strings.TrimSpace(value); len(value) >= 4 {
			text = strings.ReplaceAll(text, value, "(hidden)")
		}
	}
	return text
}
