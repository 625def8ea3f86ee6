package fairlead_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/fairlead-sdk/fairlead/"

// mayLink says which other top-level packages, with their subpackages, each may link.
var mayLink = map[string][]string{
	"chart":    {},
	"render":   {"chart"},
	"release":  {"chart"},
	"storage":  {"release", "chart"},
	"merge":    {},
	"apply":    {"merge"},
	"action":   {"chart", "render", "release", "storage", "merge", "apply"},
	"examples": {"chart", "render", "release", "storage", "merge", "apply", "action"},
}

var (
	// optIn is linked only by a program that imports it, or a package that needs it.
	optIn = strings.Fields(`chart/repo chart/oci chart/fetch chart/deps chart/provenance render/kustomize render/lint
		storage/postgres storage/helm2 storage/storagetest apply/memcluster action/report action/stack action/settings action/migrate
		oras.land github.com/google/go-containerregistry github.com/jackc github.com/ProtonMail sigs.k8s.io/kustomize`)
	// slowToStart registers every Kubernetes type when a program starts.
	slowToStart = strings.Fields(`k8s.io/client-go/kubernetes k8s.io/client-go/discovery k8s.io/client-go/dynamic k8s.io/client-go/restmapper
		k8s.io/api`)
	testKit = []string{"internal/testing"}
)

// goPackage has this module's paths without their prefix.
type goPackage struct {
	ImportPath    string
	Imports, Deps []string
}

func within(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

// brokenRule returns the rule that pkg breaks by linking dep, or "".
func brokenRule(pkg goPackage, dep string) string {
	area, _, _ := strings.Cut(pkg.ImportPath, "/")
	depArea, _, _ := strings.Cut(dep, "/")
	_, depIsOurs := mayLink[depArea]
	switch {
	case within(dep, "helm.sh", "k8s.io/helm"):
		return "the module never imports Helm"
	case area == "internal":
		return ""
	case depIsOurs && depArea != area && !slices.Contains(mayLink[area], depArea):
		return area + " may not link " + depArea
	case within(area, "chart", "render", "release", "merge") && within(dep, "k8s.io/client-go"):
		return area + " works without client-go"
	case pkg.ImportPath == area && within(dep, optIn...):
		return "a top-level package links nothing that users opt into"
	case area != "examples" && pkg.ImportPath != "apply/memcluster" && within(dep, slowToStart...):
		return "requests go through internal/kubeapi"
	case within(dep, testKit...) && !strings.Contains(pkg.ImportPath, "/internal/"):
		return "only tests use the test kit"
	case area == "examples" && slices.Contains(pkg.Imports, dep) && depArea != area && slices.Contains(strings.Split(dep, "/"), "internal"):
		return "examples use the public API only"
	}
	return ""
}

func TestImportRules(t *testing.T) {
	projectFiles(t, ".go") // makes go test's cache notice a changed file
	cmd := exec.Command("go", "list", "-json=ImportPath,Imports,Deps", "./...")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	// The standard library has an internal directory too.
	out = bytes.ReplaceAll(out, []byte(`"internal/`), []byte(`"std/internal/`))
	decoder := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(out, []byte(module), nil)))
	var seen []string
	for decoder.More() {
		var pkg goPackage
		if err := decoder.Decode(&pkg); err != nil {
			t.Fatal(err)
		}
		seen = append(seen, pkg.ImportPath)
		area, _, _ := strings.Cut(pkg.ImportPath, "/")
		if _, known := mayLink[area]; !known && area != "internal" && pkg.ImportPath+"/" != module {
			t.Errorf("%s is outside the project's layout", pkg.ImportPath)
		}
		reported := map[string]bool{"": true}
		for _, dep := range pkg.Deps {
			if rule := brokenRule(pkg, dep); !reported[rule] {
				reported[rule] = true
				t.Errorf("%s links %s, but %s", pkg.ImportPath, dep, rule)
			}
		}
	}
	if !slices.Contains(seen, "action") {
		t.Errorf("go list gave only %v", seen)
	}
}

func TestImportRulesCatchBreaches(t *testing.T) {
	for _, breach := range [][2]string{
		{"chart/repo", "render"}, {"apply", "release"}, {"storage/kube", "apply"}, {"render", "k8s.io/client-go/rest"},
		{"action", "oras.land/oras-go/v2"}, {"action", "storage/postgres"}, {"apply", "k8s.io/client-go/kubernetes/scheme"},
		{"examples/fleet", "internal/kubeapi"}, {"action/report", "internal/testing/faults"}, {"internal/testing/faults", "helm.sh/helm/v4/pkg/action"},
	} {
		if brokenRule(goPackage{ImportPath: breach[0], Imports: breach[1:]}, breach[1]) == "" {
			t.Errorf("%s may import %s", breach[0], breach[1])
		}
	}
}

func TestModuleDoesNotRequireHelm(t *testing.T) {
	if text := readFile(t, "go.mod"); strings.Contains(text, "helm.sh/") || strings.Contains(text, "k8s.io/helm") {
		t.Error("go.mod requires Helm; comparisons with it belong in internal/testing/peer")
	}
}
