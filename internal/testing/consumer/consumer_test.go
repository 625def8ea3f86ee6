package consumer

import (
	"crypto/rand"
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

const (
	module = "github.com/fairlead-sdk/fairlead"
	root   = "../../.."
)

// The builds use the user's module cache, because compiled packages are cached by
// their directory, and in any other every dependency would be compiled again.
// The version is one that no other run has, and is removed from the cache.
func TestAnotherModuleCanUseIt(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out tests that build programs")
	}
	version := "v0.0.0-consumer-" + strings.ToLower(rand.Text()[:12])
	files := workingTree(t)
	cache := strings.TrimSpace(run(t, root, nil, "go", "env", "GOMODCACHE"))
	// From here on nothing is downloaded, so the cache must hold every dependency.
	run(t, root, nil, "go", "mod", "graph")
	run(t, root, nil, "go", "list", "-deps", "./examples/quickstart", "./examples/deploytool")

	for _, source := range []struct {
		name    string
		publish func(t *testing.T, version string, files []file) (proxy string)
	}{{"zip", publishZip}, {"git", publishGit}} {
		t.Run(source.name, func(t *testing.T) {
			proxy := source.publish(t, version, files)
			t.Cleanup(func() { forget(t, cache, version) })
			env := []string{
				"GOPROXY=" + fileURL(proxy) + "," + fileURL(filepath.Join(cache, "cache", "download")),
				"GONOPROXY=none", "GOSUMDB=off", "GOWORK=off", "GOFLAGS=" + buildFlags(),
			}
			deployFromNewModule(t, env, version)
			installTool(t, env, version)
		})
	}
}

// buildFlags asks for the race detector if the test has it, as those are the
// packages that have just been compiled.
func buildFlags() string {
	flags := "-modcacherw -buildvcs=false -ldflags=-s"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags += " -race"
	}
	return flags
}

// deployFromNewModule makes the quickstart example a module of its own.
func deployFromNewModule(t *testing.T, env []string, version string) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, "examples", "quickstart"))))
	check(t, os.Remove(filepath.Join(dir, "main_test.go")))
	run(t, dir, env, "go", "mod", "init", "example.test/shop")
	run(t, dir, env, "go", "get", module+"@"+version)
	run(t, dir, env, "go", "build", "-mod=mod", "-o", "shop", ".")

	program := filepath.Join(dir, "shop")
	expectVersion(t, program, version)
	expect(t, run(t, dir, nil, program), "created Deployment", "rollback of fairlead-quickstart/web done", "deleted Service")
}

func installTool(t *testing.T, env []string, version string) {
	bin := t.TempDir()
	run(t, bin, append(slices.Clip(env), "GOBIN="+bin), "go", "install", module+"/examples/deploytool@"+version)

	program := filepath.Join(bin, "deploytool")
	expectVersion(t, program, version)
	home := []string{"HOME=" + bin, "KUBECONFIG=" + os.DevNull}
	expect(t, run(t, root, home, program, "template", "web", "./examples/quickstart/chart", "--set", "replicas=7"), "replicas: 7")
}

func expectVersion(t *testing.T, program, version string) {
	t.Helper()
	info, err := buildinfo.ReadFile(program)
	check(t, err)
	if !slices.ContainsFunc(append(info.Deps, &info.Main), func(m *debug.Module) bool {
		return m.Path == module && m.Version == version && m.Replace == nil
	}) {
		t.Errorf("%s was not built with %s@%s:\n%s", program, module, version, info)
	}
}

func expect(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("no %q in:\n%s", part, output)
		}
	}
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	out, err := testtools.Output(cmd)
	check(t, err)
	return out
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
