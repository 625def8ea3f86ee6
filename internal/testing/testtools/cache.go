package testtools

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// modules holds a go.mod and go.sum for each project that `go install` cannot
// build, because its own go.mod replaces modules with local directories.
//
//go:embed modules
var modules embed.FS

// cached returns the cache directory called key, calling fill first unless an
// earlier call has succeeded. Conda environments cannot be moved, so the
// directory is filled in place, and a marker file tells that it is complete.
func cached(key string, fill func(dir string) error) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(base, "fairlead-tools")
	dir := filepath.Join(root, key)
	marker := filepath.Join(dir, ".complete")
	if _, err := os.Stat(marker); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(root, 0o755); err != nil {
		return "", err
	}
	held, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer held.Close()
	if err := lock(held); err != nil {
		return "", fmt.Errorf("lock %s: %w", held.Name(), err)
	}
	if _, err := os.Stat(marker); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "testtools: installing %s\n", dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", key, err)
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

func fromConda(pkg, version, program string) (string, error) {
	dir, err := cached("conda-"+pkg+"-"+version, func(dir string) error {
		_, err := Output(exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", dir,
			"--override-channels", "--channel", "conda-forge", pkg+"=="+version))
		return err
	})
	return filepath.Join(dir, "bin", program), err
}

func fromModule(pkg, version string, ldflags ...string) (string, error) {
	program := path.Base(pkg)
	dir, err := cached("go-"+program+"-"+version, func(dir string) error { return goInstall(dir, pkg+"@v"+version, ldflags) })
	return filepath.Join(dir, program), err
}

func helmFromModule(module, version string, ldflags ...string) (string, error) {
	return fromModule(module+"/cmd/helm", version, append(ldflags, "-X "+module+"/internal/version.version=v"+version)...)
}

// fromToolsModule builds every tool that the project's go.mod in modules names.
func fromToolsModule(project, program string, ldflags ...string) (string, error) {
	files := map[string][]byte{}
	for _, suffix := range []string{".mod", ".sum"} {
		data, err := modules.ReadFile("modules/" + project + suffix)
		if err != nil {
			return "", err
		}
		files["go"+suffix] = data
	}
	digest := sha256.Sum256(files["go.mod"])
	dir, err := cached(fmt.Sprintf("go-%s-%x", project, digest[:4]), func(dir string) error {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		for name, data := range files {
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
				return err
			}
		}
		return goInstall(dir, "tool", ldflags)
	})
	if program == "etcd" {
		program = "server" // named after its package, go.etcd.io/etcd/server/v3
	}
	return filepath.Join(dir, program), err
}

func goInstall(dir, pattern string, ldflags []string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	cmd := exec.Command("go", "install", "-buildvcs=false", "-ldflags", "-s -w "+strings.Join(ldflags, " "), pattern)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOBIN="+dir, "GOWORK=off")
	_, err := Output(cmd)
	return err
}

// kubernetesStamp gives the linker flags without which Kubernetes calls itself v0.0.0.
func kubernetesStamp() []string {
	parts := strings.Split(kubernetesVersion, ".")
	var flags []string
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags = append(flags, "-X "+pkg+".gitVersion=v"+kubernetesVersion, "-X "+pkg+".gitMajor="+parts[0], "-X "+pkg+".gitMinor="+parts[1])
	}
	return flags
}
