package report

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-sdk/fairlead/action/internal/sensitive"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

// MaskRecord returns a copy of a record that is safe to show, as for a dry run.
// Secrets keep their keys and lose their values, which also go from the other
// objects, the notes and the description. The user's values and the chart's
// content, from which those Secrets were made, are left out.
func MaskRecord(record *release.Release) *release.Release {
	if record == nil {
		return nil
	}
	sources := sensitive.Sources{Records: []*release.Release{record}}
	sources.Defaults, _ = record.AllValues()                 // a chart that cannot be decoded has none
	objects, _ := render.ParseManifest(record.Manifest, nil) // they only say which names are public
	for _, o := range objects {
		sources.Objects = append(sources.Objects, o.Unstructured)
	}
	m := masker{sources.Set()}
	masked := *record
	masked.Manifest = m.manifest(record.Manifest)
	masked.Hooks = slices.Clone(record.Hooks)
	for i, hook := range record.Hooks {
		masked.Hooks[i].Manifest = m.manifest(hook.Manifest)
	}
	masked.Notes, masked.Description = m.secrets.Text(record.Notes), m.secrets.Text(record.Description)
	masked.Values, masked.Inputs, masked.Sensitive.LookedUp = nil, release.Inputs{}, nil
	masked.Chart = release.NewChart(record.Chart.Metadata, release.Content{})
	return &masked
}

// MaskChanges returns copies of changes that are safe to show. Unlike
// [apply.Change.Masked], it hides a Secret's values in the other objects too.
func MaskChanges(changes []*apply.Change) []*apply.Change {
	var sources sensitive.Sources
	for _, c := range changes {
		if c != nil {
			sources.Objects = append(sources.Objects, c.Live, c.Result)
		}
	}
	secrets, masked := sources.Set(), make([]*apply.Change, len(changes))
	for i, c := range changes {
		masked[i] = sensitive.Change(secrets, c)
	}
	return masked
}

type masker struct{ secrets *redact.Set }

// manifest rewrites only the documents that hold a secret.
func (m masker) manifest(text string) string {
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

func (m masker) document(text string) string {
	tree, err := yamltree.Decode([]byte(text), yamltree.Integers)
	object, _ := tree.(map[string]any)
	secrets := redact.Secrets(object)
	for _, secret := range secrets {
		change := apply.Change{Object: apply.Ref{Kind: "Secret"}, Result: &unstructured.Unstructured{Object: secret}}
		maps.Copy(secret, change.Masked().Result.Object)
	}
	clean := m.secrets.Tree(tree)
	if err == nil && len(secrets) == 0 && reflect.DeepEqual(clean, tree) {
		return m.secrets.Text(text) // for its comments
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
	return head + yamlOf(clean)
}
