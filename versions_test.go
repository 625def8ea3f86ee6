package fairlead_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
)

// An older library than Helm's can render a chart differently. The peer module
// requires Helm, so its go.mod has each library at Helm's version or later.
// Kubernetes' libraries, and those that only they bring in, stay old on purpose.
func TestRenderingLibrariesAreNoOlderThanHelms(t *testing.T) {
	readFile(t, "go.mod") // makes go test's cache notice a change
	peer := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^\t(\S+) (v\S+)`).FindAllStringSubmatch(readFile(t, "internal/testing/peer/go.mod"), -1) {
		peer[match[1]] = match[2]
	}
	modulesOf := func(pattern, condition string) string {
		cmd := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if "+condition+"}}{{.Path}} {{.Version}}{{end}}{{end}}", pattern)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	compared := map[string]bool{}
	for line := range strings.Lines(modulesOf("./render", "not (or .Main .Indirect)") + modulesOf("github.com/Masterminds/sprig/v3", "true")) {
		path, version, _ := strings.Cut(strings.TrimSpace(line), " ")
		if peer[path] == "" || compared[path] || strings.Contains(path, "k8s.io/") && path != "sigs.k8s.io/yaml" {
			continue
		}
		compared[path] = true
		if semver.MustParse(version).LessThan(semver.MustParse(peer[path])) {
			t.Errorf("%s is at %s, and Helm has %s", path, version, peer[path])
		}
	}
	if !compared["github.com/Masterminds/sprig/v3"] || !compared["github.com/Masterminds/semver/v3"] {
		t.Errorf("only these were compared: %v", compared)
	}
}
