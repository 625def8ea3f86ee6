// Package testtools provides the programs that tests run: a Kubernetes control
// plane, kubectl, Helm 3 and 4, PostgreSQL, an OCI registry and Chromium.
//
// Pinned versions are installed on first use under the user's cache directory,
// in fairlead-tools: from conda-forge where micromamba is on the PATH, and
// otherwise built with Go from their makers' modules. Any number of test
// processes may ask at once. Two environment variables change this:
//
//	FAIRLEAD_KUBERNETES  another Kubernetes version, such as 1.30.3
//	FAIRLEAD_TOOLS       "source" builds with Go even where micromamba is installed
//
// PostgreSQL, docker-registry and Chromium are not built. A test that needs one
// of them is skipped where it is missing, or fails if CI is "true".
package testtools

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	kubernetesVersion = "1.34.3"
	condaEtcdVersion  = "3.4.16"
	postgresVersion   = "17.10"
	helm3Version      = "3.19.0"
	helm4Version      = "4.3.2"
	helmfileVersion   = "1.5.2"
	linterVersion     = "2.12.2"
	apidiffVersion    = "0.0.0-20261121134650-e1094eeca1b5"
)

// Names lists the programs that tests run. [Find] also knows helmfile, golangci-lint and apidiff.
func Names() []string {
	return []string{
		"etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm3", "helm4",
		"postgres", "initdb", "docker-registry", "chromium",
	}
}

// Kubernetes returns the version of the control plane and kubectl, such as "1.34.3".
func Kubernetes() string {
	return cmp.Or(strings.TrimPrefix(os.Getenv("FAIRLEAD_KUBERNETES"), "v"), kubernetesVersion)
}

// MissingError reports a program that has to come from the system's package
// manager and is not installed.
type MissingError struct {
	Program string
	Package string // Debian's name for it
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s is not installed (Debian package %s)", e.Program, e.Package)
}

// Tolerable reports whether err is a [MissingError] on a machine where the
// tests that need the program may be left out, which is anywhere but CI.
func Tolerable(err error) bool {
	var missing *MissingError
	return errors.As(err, &missing) && os.Getenv("CI") != "true"
}

// Path returns the file of the named program, installing it if need be. It
// skips the test under -short, and where the program's absence is [Tolerable].
func Path(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out tests that run %s", name)
	}
	path, err := Find(name)
	if Tolerable(err) {
		t.Skipf("LEFT OUT: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Find is [Path] for callers without a test. The files of helm3 and helm4 are
// both called "helm", since Helm names its field manager after its own file.
func Find(name string) (string, error) {
	switch name {
	case "etcd":
		if useConda() {
			return fromConda("etcd", condaEtcdVersion, name)
		}
		return fromToolsModule("etcd", name)
	case "kube-apiserver", "kube-controller-manager":
		return kubernetes("kubernetes-server", name)
	case "kubectl":
		return kubernetes("kubernetes-client", name)
	case "helm3":
		if useConda() {
			return fromConda("kubernetes-helm", helm3Version, "helm")
		}
		// Helm 3's releases are linked with the Kubernetes version that `helm template` assumes.
		return helmFromModule("helm.sh/helm/v3", helm3Version, "-X helm.sh/helm/v3/pkg/chartutil.k8sVersionMinor=34")
	case "helm4":
		return helmFromModule("helm.sh/helm/v4", helm4Version)
	case "helmfile":
		if useConda() {
			return fromConda(name, helmfileVersion, name)
		}
		return fromModule("github.com/helmfile/helmfile", helmfileVersion)
	case "golangci-lint":
		if useConda() {
			return fromConda(name, linterVersion, name)
		}
		return fromModule("github.com/golangci/golangci-lint/v2/cmd/golangci-lint", linterVersion)
	case "apidiff":
		return fromModule("golang.org/x/exp/cmd/apidiff", apidiffVersion)
	case "postgres", "initdb":
		return postgres(name)
	case "docker-registry", "chromium":
		return installed(name, name)
	}
	return "", fmt.Errorf("unknown program %q: want one of %s", name, strings.Join(Names(), ", "))
}

func useConda() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil && os.Getenv("FAIRLEAD_TOOLS") != "source"
}

func kubernetes(condaPackage, name string) (string, error) {
	if useConda() {
		return fromConda(condaPackage, Kubernetes(), name)
	}
	if Kubernetes() != kubernetesVersion {
		return "", fmt.Errorf("FAIRLEAD_KUBERNETES=%s needs micromamba: only %s can be built from source", Kubernetes(), kubernetesVersion)
	}
	return fromToolsModule("kubernetes", name, kubernetesStamp()...)
}

// postgres prefers Debian's build, which any user may run: the server refuses
// to run as root, and another user cannot reach into root's cache directory.
func postgres(name string) (string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // the pattern is well formed
	if len(debian) > 0 {
		return filepath.Join(filepath.Dir(slices.Max(debian)), name), nil
	}
	if useConda() && os.Geteuid() != 0 {
		return fromConda("postgresql", postgresVersion, name)
	}
	return installed(name, "postgresql")
}

func installed(name, debianPackage string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", &MissingError{Program: name, Package: debianPackage}
	}
	return path, nil
}

var homes sync.Map // testing.TB to its home directory

// Command prepares to run the named program away from the user's own settings:
// it has no kubeconfig, and its home and Helm directories last for the test.
// Append to Env to set more.
func Command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Path(t, name), args...)
	stored, ok := homes.Load(t)
	if !ok {
		stored, _ = homes.LoadOrStore(t, t.TempDir())
		t.Cleanup(func() { homes.Delete(t) })
	}
	home := stored.(string)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"KUBECONFIG=" + filepath.Join(home, "kubeconfig"),
		"HELM_CACHE_HOME=" + filepath.Join(home, "helm", "cache"),
		"HELM_CONFIG_HOME=" + filepath.Join(home, "helm", "config"),
		"HELM_DATA_HOME=" + filepath.Join(home, "helm", "data"),
	}
	return cmd
}

// Output runs cmd and returns its standard output. An error includes the standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w: %s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}
