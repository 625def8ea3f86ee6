package action_test

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/render"
)

func TestAReleaseOfTwentyMebibytes(t *testing.T) {
	r := newRig(t)
	noise := make([]byte, 64<<10)
	random := rand.NewChaCha8([32]byte{})
	var ballast strings.Builder
	for i := 0; ballast.Len() < 20<<20; i++ {
		// A part that does not compress, so that the record needs several parts.
		_, _ = random.Read(noise)
		fmt.Fprintf(&ballast, "\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: big-%d}\ndata:\n  blob: x%s%s", i, hex.EncodeToString(noise), strings.Repeat("0", 800<<10))
	}
	opts := action.DeployOptions{Run: action.RunOptions{MaxHistory: 2}}
	for _, v := range []string{"1", "2"} {
		r.deploy(must(render.ReadManifests("all.yaml", strings.NewReader(configMap("a", v)+ballast.String()), render.ManifestOptions{}))(t), opts)
	}
	must(r.client.Rollback(t.Context(), r.key, action.RollbackOptions{Run: opts.Run}))(t)
	r.equal(r.field("ConfigMap/a", "data.v"), "1")
	if parts := r.kubectl("", "get", "secrets", "-l", "owner=fairlead", "-o", "name"); strings.Count(parts, "\n") < 4 {
		t.Fatalf("two revisions have the parts %s", parts)
	}
	r.contains(must(r.cluster.Helm4(t, "history", "web", "-n", r.key.Namespace))(t), "Rollback to 1")
	r.uninstall()
	r.equal(r.kubectl("", "get", "secrets,configmaps", "--field-selector=metadata.name!=kube-root-ca.crt", "-o", "name"), "")
}
