package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// newCharts lends tenants no files or logins, and no private network but the allowed ones.
func newCharts(allowed []netip.Prefix) *fetch.Memory {
	carrierNAT := netip.MustParsePrefix("100.64.0.0/10") // some clouds keep pods and metadata here
	// Checking at the dial covers DNS names, redirects and the URLs in an index.
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		ip := target.Addr().Unmap()
		public := ip.IsGlobalUnicast() && !ip.IsPrivate() && !carrierNAT.Contains(ip)
		if err == nil && !public && !slices.ContainsFunc(allowed, func(p netip.Prefix) bool { return p.Contains(ip) }) {
			return fmt.Errorf("%s is not public, and the operator has no -allow-network for it", ip)
		}
		return err
	}}
	transport := &http.Transport{DialContext: dialer.DialContext, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
	network := remote.Options{HTTPClient: &http.Client{Transport: transport}, Attempts: 2, StallTimeout: 15 * time.Second}
	return fetch.NewMemory(fetch.New(fetch.Options{RemoteOnly: true, Remote: network}), 128<<20)
}

// fetch gets the chart with the tenant's own credentials, if it names any.
func (r *reconciler) fetch(ctx context.Context, cr *ChartRelease, w *watched, maxAge time.Duration) (*fetch.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, cr.Spec.runOptions().Timeout)
	defer cancel()
	c, secret := cr.Spec.Chart, corev1.Secret{}
	if c.SecretName != "" {
		if found, err := w.client.Lookup().Lookup(ctx, "v1", "Secret", cr.Namespace, c.SecretName); err != nil {
			return nil, err
		} else if found == nil {
			return nil, fmt.Errorf("the Secret %q was not found", c.SecretName)
		} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(found, &secret); err != nil {
			return nil, err
		}
	}
	access := remote.Access{Username: string(secret.Data["username"]), Password: string(secret.Data["password"]), CA: secret.Data["ca.crt"]}
	return r.charts.Get(ctx, fetch.Request{Ref: c.Ref, Repository: c.Repository, Version: c.Version, Digest: c.Digest, PlainHTTP: c.PlainHTTP, Access: access}, maxAge)
}
