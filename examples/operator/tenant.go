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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// A tenant holds clients that act as one ServiceAccount.
type tenant struct {
	releases *action.Client
	core     *corev1client.CoreV1Client
}

// tenants keeps the clients of recent tenants, since a client remembers API discovery.
type tenants struct {
	config *rest.Config
	recent *lru.Cache
}

func newTenants(config *rest.Config) *tenants {
	return &tenants{config: config, recent: lru.New(256)}
}

func (ts *tenants) get(cr *ChartRelease) (*tenant, error) {
	user := "system:serviceaccount:" + cr.Namespace + ":" + cr.Spec.ServiceAccountName
	if t, ok := ts.recent.Get(user); ok {
		return t.(*tenant), nil
	}
	config := rest.CopyConfig(ts.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	releases, err := action.New(config, action.Options{})
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	t := &tenant{releases: releases, core: core}
	ts.recent.Add(user, t)
	return t, nil
}

// fetch gets the chart with the tenant's own credentials, if it names any.
func (t *tenant) fetch(ctx context.Context, charts *fetch.Client, cr *ChartRelease) (*fetch.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, runOptions(cr).Timeout)
	defer cancel()
	c := cr.Spec.Chart
	request := fetch.Request{Ref: c.Ref, Repository: c.Repository, Version: c.Version, Digest: c.Digest, PlainHTTP: c.PlainHTTP}
	if c.SecretName != "" {
		secret, err := t.core.Secrets(cr.Namespace).Get(ctx, c.SecretName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		request.Access = remote.Access{Username: string(secret.Data["username"]), Password: string(secret.Data["password"]), CA: secret.Data["ca.crt"]}
	}
	return charts.Get(ctx, request)
}

// newFetcher returns a client that lends tenants nothing of the operator's: no
// files, logins or shared cache, and no private network but the allowed ones.
func newFetcher(allowed []netip.Prefix) *fetch.Client {
	carrierNAT := netip.MustParsePrefix("100.64.0.0/10") // some clouds keep pods and metadata here
	// Checking at the dial covers DNS names, redirects and the URLs in an index.
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		ip := target.Addr().Unmap()
		public := ip.IsGlobalUnicast() && !ip.IsPrivate() && !carrierNAT.Contains(ip)
		if !public && !slices.ContainsFunc(allowed, func(p netip.Prefix) bool { return p.Contains(ip) }) {
			return fmt.Errorf("%s is not public, and the operator has no -allow-network for it", ip)
		}
		return nil
	}}
	transport := &http.Transport{DialContext: dialer.DialContext, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
	return fetch.New(fetch.Options{RemoteOnly: true, Remote: remote.Options{HTTPClient: &http.Client{Transport: transport}}})
}
