package render_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/render"
)

// notesOf returns a function that renders text as a chart's notes.
func notesOf(t *testing.T, text string) func(render.Input) string {
	c, err := chart.New([]chart.File{
		{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n")},
		{Name: "templates/_helpers.tpl", Data: []byte(`{{ define "password" }}{{ randAlpha 20 }}{{ end }}`)},
		{Name: "templates/NOTES.txt", Data: []byte(text)},
	}, chart.LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	source := render.Chart(c, render.ChartOptions{Funcs: map[string]any{"token": rand.Text}})
	return func(in render.Input) string {
		result, err := source.Render(t.Context(), in)
		if err != nil {
			t.Fatal(err)
		}
		return result.Notes
	}
}

func TestDrawsAreRepeatedAcrossBranches(t *testing.T) {
	for _, call := range []string{
		`randAlpha 20`, `randAlphaNum 20`, `randAscii 20`, `randNumeric 20`, `randBytes 20`, `randInt 0 1000000000000`,
		`shuffle "abcdefghijklmnopqrstuvwxyz"`, `uuidv4`, `now.UnixNano`, `date "05.000000000" "not a time"`,
		`encryptAES "key" "text"`, `htpasswd "user" "password"`, `genPrivateKey "ed25519"`, `token`,
		`genSignedCertWithKey "a" nil (list "a") 1 (genCAWithKey "ca" 1 (genPrivateKey "ecdsa")) (genPrivateKey "ecdsa")`,
		`include "password" .`, `tpl "{{ uuidv4 }}" .`,
	} {
		notes := notesOf(t, `{{ if .Release.IsInstall }}{{ $_ := `+call+` }}{{ end }}{{ `+call+` }}`)
		draws := new(render.Draws)
		first := notes(render.Input{Draws: draws})
		if again := notes(render.Input{Draws: draws, IsUpgrade: true}); again != first {
			t.Errorf("%s gave %q, and then %q", call, first, again)
		}
		if notes(render.Input{Draws: new(render.Draws)}) == first {
			t.Errorf("%s gave the same with other draws", call)
		}
	}
}

func TestDrawsDifferByTurnAndByArgument(t *testing.T) {
	notes := notesOf(t, `{{ range until 2 }}{{ include "password" . }} {{ end }}{{ randAlpha .Release.Revision }}`)
	draws := new(render.Draws)
	a := strings.Fields(notes(render.Input{Draws: draws, Revision: 5}))
	b := strings.Fields(notes(render.Input{Draws: draws, Revision: 6}))
	if a[0] == a[1] || a[0] != b[0] || a[1] != b[1] || len(b[2]) != 6 {
		t.Errorf("got %q, and then %q", a, b)
	}
}
