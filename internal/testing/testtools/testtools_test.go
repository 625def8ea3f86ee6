//go:build unix

package testtools

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestCacheFillsOnceAndForgetsFailures(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	broken := errors.New("cut off")
	if _, err := cached("a", func(dir string) error { return errors.Join(os.MkdirAll(filepath.Join(dir, "half"), 0o755), broken) }); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	var fills atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			// Mkdir fails if the failed attempt has left anything.
			if _, err := cached("a", func(dir string) error { fills.Add(1); return os.Mkdir(dir, 0o755) }); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); fills.Load() != 1 {
		t.Errorf("filled %d times", fills.Load())
	}
}

func TestMissingProgramIsTolerableOnlyOutsideCI(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := Find("chromium")
	for ci, want := range map[string]bool{"": true, "true": false} {
		if t.Setenv("CI", ci); Tolerable(err) != want {
			t.Errorf("CI=%s: Tolerable(%v) is not %v", ci, err, want)
		}
	}
	t.Setenv("CI", "")
	t.Setenv("FAIRLEAD_KUBERNETES", "1.30.3")
	for _, name := range []string{"kubectl", "unknown"} {
		if _, err := Find(name); err == nil || Tolerable(err) {
			t.Errorf("%s: got %v, want a failure", name, err)
		}
	}
}

func TestPinnedVersions(t *testing.T) {
	for name, want := range map[string]string{"helm3": helm3Version, "helm4": helm4Version} {
		cmd := Command(t, name, "version", "--short")
		if out, err := Output(cmd); err != nil || !strings.HasPrefix(out, "v"+want) || filepath.Base(cmd.Path) != "helm" {
			t.Errorf("%s is %q, error %v; want helm %s", cmd.Path, out, err, want)
		}
	}
	if data, err := modules.ReadFile("modules/kubernetes.mod"); err != nil || !strings.Contains(string(data), "k8s.io/kubernetes v"+kubernetesVersion) {
		t.Errorf("modules/kubernetes.mod does not pin %s (%v)", kubernetesVersion, err)
	}
}

func TestServerDiesWithTheTestBinary(t *testing.T) {
	const inner = "TESTTOOLS_INNER"
	if os.Getenv(inner) != "" {
		server := exec.Command("sleep", "3600")
		server.Stdout = os.Stdout
		process, err := Start(server)
		if err != nil {
			t.Fatal(err)
		}
		defer process.Stop()
		fmt.Println("watched")
		<-process.Exited()
		return
	}
	binary := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	binary.Env = append(os.Environ(), inner+"=1")
	pipe, err := binary.StdoutPipe()
	if err == nil {
		err = binary.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	output := bufio.NewReader(pipe)
	if line, err := output.ReadString('\n'); line != "watched\n" {
		t.Fatalf("read %q, error %v", line, err)
	}
	// The pipe ends only when the server, which holds it open too, is dead.
	if err := binary.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(output); err != nil || binary.Wait() == nil {
		t.Errorf("the binary was not killed (%v)", err)
	}
}
