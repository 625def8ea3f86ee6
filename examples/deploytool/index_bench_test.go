//go:build linux

package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

// BenchmarkLargeIndex runs this program and Helm 4, as processes, to get one chart
// from a repository with a 69 MB index, and to search the saved index. Beside the
// wall time it reports CPU time and peak memory.
func BenchmarkLargeIndex(b *testing.B) {
	www, program := b.TempDir(), filepath.Join(b.TempDir(), "deploytool")
	for _, command := range [][]string{
		{"go", "build", "-o", program, "."},
		{program, "create", filepath.Join(www, "chart-060")},
		{program, "package", filepath.Join(www, "chart-060"), "--version", "1.99.0", "-d", www},
	} {
		if _, err := testtools.Output(exec.Command(command[0], command[1:]...)); err != nil {
			b.Fatal(err)
		}
	}
	if err := writeLargeIndex(www, "chart-060-1.99.0.tgz"); err != nil {
		b.Fatal(err)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(www)))
	defer server.Close()

	env := []string{"HOME=" + b.TempDir()}
	add := exec.Command(program, "repo", "add", "large", server.URL)
	add.Env = env
	if _, err := testtools.Output(add); err != nil {
		b.Fatal(err)
	}
	for _, row := range [][2]string{
		{"resolve", "show chart chart-060 --version ^1 --repo " + server.URL},
		{"search", "search repo chart-060 --version ^1"},
		{"versions", "search repo chart-060 --versions"},
		{"everything", "search repo --versions"},
	} {
		for _, c := range [][2]string{{"fairlead", program}, {"helm4", testtools.Path(b, "helm4")}} {
			b.Run(row[0]+"/"+c[0], func(b *testing.B) { measureProcess(b, env, c[1], strings.Fields(row[1])) })
		}
	}
}

func measureProcess(b *testing.B, env []string, program string, args []string) {
	var cpu time.Duration
	var peakKiB int64
	for b.Loop() {
		cmd := exec.Command(program, args...)
		cmd.Env = env
		if out, err := testtools.Output(cmd); err != nil || !strings.Contains(out, "1.99.0") {
			b.Fatal(out, err)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		peakKiB = max(peakKiB, int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)) //nolint:unconvert // 32 bits on some systems
	}
	b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
}

// writeLargeIndex lists 200 versions each of as many charts as make 69 MB. It
// streams, since a child's peak memory is never reported below its parent's.
func writeLargeIndex(dir, file string) error {
	const entry = `  - annotations:
      category: Infrastructure
      images: |
        - name: %[1]s
          image: registry.example.test/images/%[1]s:%[2]s-r1
        - name: %[1]s-exporter
          image: registry.example.test/images/%[1]s-exporter:%[2]s-r4
      licenses: Apache-2.0
    apiVersion: v2
    appVersion: %[2]s
    created: "2025-03-04T05:06:07.123456789Z"
    dependencies:
    - name: common
      repository: oci://registry.example.test/charts
      tags:
      - common
      version: 2.x.x
    description: A server that keeps data and serves it again, with replication, metrics,
      backups and everything else that a description usually goes on about.
    digest: %[3]x
    home: https://example.test/%[1]s
    icon: https://example.test/assets/%[1]s/icon-220x234.png
    keywords:
    - database
    - cache
    maintainers:
    - name: Example Project
      url: https://example.test/charts
    name: %[1]s
    sources:
    - https://example.test/charts/tree/main/%[1]s
    urls:
    - %[1]s-%[2]s.tgz
    version: %[2]s
`
	archive, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return err
	}
	f, err := os.Create(filepath.Join(dir, "index.yaml"))
	if err != nil {
		return err
	}
	defer f.Close()
	w, digest := bufio.NewWriter(f), sha256.Sum256(archive)
	fmt.Fprint(w, "apiVersion: v1\nentries:\n")
	for chart, size := 0, 0; size < 69e6; chart++ {
		name := fmt.Sprintf("chart-%03d", chart)
		fmt.Fprintf(w, "  %s:\n", name)
		for v := 299; v >= 100; v-- {
			n, _ := fmt.Fprintf(w, entry, name, fmt.Sprintf("%d.%d.0", v/100, v%100), digest) // Flush reports a failure
			size += n
		}
	}
	return w.Flush()
}
