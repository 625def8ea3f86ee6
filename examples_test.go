package fairlead_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/doc"
	"go/format"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// examplePrograms returns the whole program that the documentation shows for each
// example of a test file, by the example's name. It is empty where there is none.
func examplePrograms(t *testing.T, path string) map[string][]byte {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	programs := map[string][]byte{}
	for _, example := range doc.Examples(file) {
		var program bytes.Buffer
		if example.Play != nil {
			if err := format.Node(&program, files, example.Play); err != nil {
				t.Fatal(err)
			}
			if bytes.Contains(program.Bytes(), []byte(module+"internal/")) {
				t.Errorf("%s: Example%s imports an internal package, which users cannot", path, example.Name)
			}
		}
		programs["Example"+example.Name] = program.Bytes()
	}
	return programs
}

func TestExamplesCompileAlone(t *testing.T) {
	dir := t.TempDir()
	overlay := map[string]string{}
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	var packages []string
	for _, path := range projectFiles(t, ".go") {
		parents := strings.Split(filepath.Dir(path), string(filepath.Separator))
		if !strings.HasSuffix(path, "_test.go") || slices.Contains(parents, "internal") || parents[0] == "examples" {
			continue
		}
		for name, program := range examplePrograms(t, path) {
			if len(program) == 0 {
				t.Errorf("%s: %s needs a declaration of another file, or its package's name does not end in _test", path, name)
				continue
			}
			pkg := filepath.Join("alone", filepath.Dir(path), name)
			packages = append(packages, "./"+filepath.ToSlash(pkg))
			overlay[filepath.Join(pkg, "main.go")] = write(fmt.Sprint(len(overlay), ".go"), program)
		}
	}
	if len(packages) < 30 {
		t.Fatalf("found only these examples: %v", packages)
	}
	replace, err := json.Marshal(map[string]any{"Replace": overlay})
	if err != nil {
		t.Fatal(err)
	}
	// Unlike go build, this compiles the programs without linking them.
	args := slices.Concat([]string{"list", "-export", "-overlay", write("overlay.json", replace)}, packages)
	var problems bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Stderr = &problems
	if err := cmd.Run(); err != nil {
		t.Errorf("%v\n%s", err, &problems)
	}
}
