package yamltree

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testcorpus"
	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

func TestCorpusRenderedByHelm(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("needs Helm")
	}
	archives := testcorpus.Archives(t)
	helm := testtools.Path(t, "helm4")
	files := map[string][]byte{}
	for _, name := range archives {
		cmd := exec.CommandContext(t.Context(), helm, "template", name)
		cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}
		if out, err := cmd.Output(); err == nil { // some charts need values
			files[filepath.Base(name)] = out
		}
	}
	if len(files) < len(archives)/2 {
		t.Fatalf("Helm rendered only %d of %d charts", len(files), len(archives))
	}
	checkStreams(t, files)
}
