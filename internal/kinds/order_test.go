package kinds

import (
	"slices"
	"strings"
	"testing"
)

func TestOrders(t *testing.T) {
	kinds := strings.Fields("Widget Service Deployment Gadget Namespace Ingress ValidatingWebhookConfiguration")
	for name, c := range map[string]struct {
		order func(a, b string) int
		want  string
	}{
		"install":   {CompareInstall, "Namespace Service Deployment Ingress ValidatingWebhookConfiguration Gadget Widget"},
		"uninstall": {CompareUninstall, "ValidatingWebhookConfiguration Ingress Service Deployment Namespace Gadget Widget"},
	} {
		if got := strings.Join(slices.SortedFunc(slices.Values(kinds), c.order), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
