//go:build bench

package bench

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// build compiles a program with the versions that the module in dir requires.
func build(t *testing.T, dir, target string, env ...string) string {
	program := filepath.Join(t.TempDir(), "program")
	cmd := exec.Command("go", "build", "-o", program, target)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	must(testtools.Output(cmd))(t)
	return program
}

type weight struct {
	path    string
	bytes   float64
	modules []*debug.Module // the SDK's own among them
}

func (w weight) String() string {
	return fmt.Sprintf("%s, %d modules", megabytes(w.bytes), len(w.modules))
}

// weigh builds one of the programs under weight/. Naming its file lets it be
// built in fairlead's module, where Helm raises no dependency's version.
func weigh(t *testing.T, dir, name string) weight {
	path := build(t, dir, must(filepath.Abs(filepath.Join("weight", name, "main.go")))(t), "CGO_ENABLED=0")
	return weight{path, float64(must(os.Stat(path))(t).Size()), must(buildinfo.ReadFile(path))(t).Deps}
}

func compareWeight(t *testing.T, out *table) {
	const objects = 3
	archive := generated(t, objects).write(t)
	helm, ours, renderer := weigh(t, ".", "helm"), weigh(t, root, "deploy"), weigh(t, root, "render")

	cluster := startCluster(t)
	for _, program := range []weight{helm, ours} {
		s := newSide(t, cluster, cluster.Namespace(t), true)
		cmd := exec.Command(program.path, cluster.Kubeconfig(), s.namespace, archive)
		cmd.Env = []string{"HOME=" + t.TempDir()}
		must(testtools.Output(cmd))(t)
		s.expectObjects(objects, 1, state{"first", "hello"})
	}
	if found := objectsIn(t, must(testtools.Output(exec.Command(renderer.path, archive)))(t)); len(found) != objects {
		t.Fatalf("the program rendered %v", found)
	}

	out.add(row{"A program that loads a chart and deploys it", helm.String(), ours.String(), helm.bytes / ours.bytes,
		"at most 35 MB and 50 modules", ours.bytes <= 35*megabyte && len(ours.modules) <= 50})
	out.add(row{work: "A program that only renders", fairlead: renderer.String(), target: "no client-go",
		met: !slices.ContainsFunc(renderer.modules, func(m *debug.Module) bool { return m.Path == "k8s.io/client-go" })})
}
