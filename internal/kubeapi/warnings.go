package kubeapi

import (
	"context"
	"net/http"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// warningHandler returns nil if cfg has none: client-go's default would print.
func warningHandler(cfg *rest.Config) func(ctx context.Context, code int, agent, text string) {
	switch handler := cfg.WarningHandler; {
	case cfg.WarningHandlerWithContext != nil:
		return cfg.WarningHandlerWithContext.HandleWarningHeaderWithContext
	case handler != nil:
		return func(_ context.Context, code int, agent, text string) { handler.HandleWarningHeader(code, agent, text) }
	}
	return nil
}

func warningsOf(header http.Header) []utilnet.WarningHeader {
	warnings, _ := utilnet.ParseWarningHeaders(header["Warning"]) // a malformed warning is no failure
	return warnings
}

// passWarnings gives a reply's warnings to the config's handler. A warning about
// a Secret may quote its values, so it is passed on only if r can hide them.
func (c *Client) passWarnings(ctx context.Context, r Request, header http.Header) {
	if c.warn == nil || r.Redact == nil && isAboutSecrets(r.Path) {
		return
	}
	for _, w := range warningsOf(header) {
		if r.Redact != nil {
			w.Text = r.Redact(w.Text)
		}
		c.warn(ctx, w.Code, w.Agent, w.Text)
	}
}

func isAboutSecrets(path string) bool {
	rest, core := strings.CutPrefix(path, "/api/v1/")
	if inNamespace, ok := strings.CutPrefix(rest, "namespaces/"); ok {
		_, rest, _ = strings.Cut(inNamespace, "/")
	}
	resource, _, _ := strings.Cut(rest, "/")
	return core && resource == "secrets"
}
