// Package settings builds a client the way Helm's command line does: from
// kubeconfig, the HELM_* variables and flags. It is for command-line tools; a
// program that already has a rest.Config does not need it.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubeconfigs may name this auth provider
)

// ErrNoCluster means that neither a kubeconfig nor a setting names a cluster.
var ErrNoCluster = errors.New("no cluster is configured")

// Settings say which cluster to talk to, as whom, and where releases are kept.
// Empty fields leave the choice to the kubeconfig. Each comment gives the flag
// and the variable.
type Settings struct {
	Namespace     string   // -n, HELM_NAMESPACE; see ReleaseNamespace
	Kubeconfig    string   // --kubeconfig; without it, KUBECONFIG or ~/.kube/config
	Context       string   // --kube-context, HELM_KUBECONTEXT
	APIServer     string   // --kube-apiserver, HELM_KUBEAPISERVER
	Token         string   // --kube-token, HELM_KUBETOKEN
	AsUser        string   // --kube-as-user, HELM_KUBEASUSER
	AsGroups      []string // --kube-as-group, HELM_KUBEASGROUPS
	CAFile        string   // --kube-ca-file, HELM_KUBECAFILE
	TLSServerName string   // --kube-tls-server-name, HELM_KUBETLS_SERVER_NAME
	Insecure      bool     // --kube-insecure-skip-tls-verify, HELM_KUBEINSECURE_SKIP_TLS_VERIFY
	QPS           float32  // --qps, HELM_QPS; zero sets no rate limit
	Burst         int      // --burst-limit, HELM_BURST_LIMIT; negative lifts the rate limit

	Driver        string // HELM_DRIVER: secret (the default), configmap, memory or sql
	SQLConnection string // HELM_DRIVER_SQL_CONNECTION_STRING
	MaxHistory    int    // HELM_MAX_HISTORY, 10 if unset; Helm's 0 means no limit

	searched []string // the kubeconfigs to merge when none is named
	inPod    bool
	invalid  error
}

var errNilSettings = errors.New("the *settings.Settings is nil")

// FromEnv returns the settings that the environment gives; pass os.Getenv. It
// reads no file. A malformed variable is reported by [Settings.Config], so that
// it does not break commands that need no cluster.
func FromEnv(getenv func(name string) string) *Settings {
	if getenv == nil {
		getenv = func(string) string { return "" }
	}
	s := &Settings{
		Namespace:     getenv("HELM_NAMESPACE"),
		Context:       getenv("HELM_KUBECONTEXT"),
		APIServer:     getenv("HELM_KUBEAPISERVER"),
		Token:         getenv("HELM_KUBETOKEN"),
		AsUser:        getenv("HELM_KUBEASUSER"),
		AsGroups:      strings.FieldsFunc(getenv("HELM_KUBEASGROUPS"), func(r rune) bool { return r == ',' }),
		CAFile:        getenv("HELM_KUBECAFILE"),
		TLSServerName: getenv("HELM_KUBETLS_SERVER_NAME"),
		Driver:        getenv("HELM_DRIVER"),
		SQLConnection: getenv("HELM_DRIVER_SQL_CONNECTION_STRING"),
		Burst:         100,
		MaxHistory:    10,
		searched:      filepath.SplitList(getenv("KUBECONFIG")),
		inPod:         getenv("KUBERNETES_SERVICE_HOST") != "",
	}
	if home := cmp.Or(getenv("HOME"), getenv("USERPROFILE")); len(s.searched) == 0 && home != "" {
		s.searched = []string{filepath.Join(home, ".kube", "config")}
	}
	s.invalid = errors.Join(
		parse(getenv, "HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "true or false", &s.Insecure, strconv.ParseBool),
		parse(getenv, "HELM_BURST_LIMIT", "a whole number", &s.Burst, strconv.Atoi),
		parse(getenv, "HELM_MAX_HISTORY", "a whole number", &s.MaxHistory, strconv.Atoi),
		parse(getenv, "HELM_QPS", "a number", &s.QPS, func(text string) (float32, error) {
			f, err := strconv.ParseFloat(text, 32)
			return float32(f), err
		}))
	return s
}

func parse[T any](getenv func(string) string, name, want string, into *T, convert func(string) (T, error)) error {
	text := strings.TrimSpace(getenv(name))
	if text == "" {
		return nil
	}
	value, err := convert(text)
	if err != nil {
		return fmt.Errorf("%s is %q, but must be %s", name, text, want)
	}
	*into = value
	return nil
}

// AddFlags declares Helm's global cluster flags, which override s.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	if s == nil || flags == nil {
		return
	}
	flags.StringVarP(&s.Namespace, "namespace", "n", s.Namespace, "namespace of the release")
	flags.StringVar(&s.Kubeconfig, "kubeconfig", s.Kubeconfig, "kubeconfig file")
	flags.StringVar(&s.Context, "kube-context", s.Context, "kubeconfig context")
	flags.StringVar(&s.APIServer, "kube-apiserver", s.APIServer, "address of the API server")
	flags.StringVar(&s.Token, "kube-token", s.Token, "bearer token")
	flags.Lookup("kube-token").DefValue = "" // help must not print a token from the environment
	flags.StringVar(&s.AsUser, "kube-as-user", s.AsUser, "user to impersonate")
	flags.StringArrayVar(&s.AsGroups, "kube-as-group", s.AsGroups, "group to impersonate; can be repeated")
	flags.StringVar(&s.CAFile, "kube-ca-file", s.CAFile, "certificate authority of the API server")
	flags.StringVar(&s.TLSServerName, "kube-tls-server-name", s.TLSServerName, "name to expect in the API server's certificate")
	flags.BoolVar(&s.Insecure, "kube-insecure-skip-tls-verify", s.Insecure, "accept any certificate from the API server")
	flags.Float32Var(&s.QPS, "qps", s.QPS, "requests per second to the API server; 0 sets no limit")
	flags.IntVar(&s.Burst, "burst-limit", s.Burst, "requests that may exceed --qps at once")
}

// Config returns the cluster's configuration. With no kubeconfig, a program in
// a pod gets its ServiceAccount's; any other gets [ErrNoCluster].
func (s *Settings) Config() (*rest.Config, error) {
	if s == nil {
		return nil, errNilSettings
	}
	if s.invalid != nil {
		return nil, s.invalid
	}
	loader, err := s.load()
	if err != nil {
		return nil, err
	}
	cfg, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		if files := cmp.Or(s.Kubeconfig, strings.Join(s.searched, " or ")); files != "" {
			return nil, fmt.Errorf("%w: there is no current context in %s", ErrNoCluster, files)
		}
		return nil, fmt.Errorf("%w: name a kubeconfig", ErrNoCluster)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// A pod's own configuration comes without the overrides for impersonation.
	if s.AsUser != "" || len(s.AsGroups) > 0 {
		cfg.Impersonate.UserName = cmp.Or(s.AsUser, cfg.Impersonate.UserName)
		if len(s.AsGroups) > 0 {
			cfg.Impersonate.Groups = s.AsGroups
		}
	}
	if s.QPS > 0 && s.Burst >= 0 {
		cfg.QPS, cfg.Burst = s.QPS, max(s.Burst, 1)
	}
	return cfg, nil
}

// ReleaseNamespace returns Namespace if it is set, else that of the kubeconfig's
// context or of the pod, else "default".
func (s *Settings) ReleaseNamespace() (string, error) {
	if s == nil {
		return "", errNilSettings
	}
	if s.Namespace != "" {
		return s.Namespace, nil
	}
	loader, err := s.load()
	if err != nil {
		return "", err
	}
	namespace, _, err := loader.Namespace()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return cmp.Or(namespace, "default"), nil
}

func (s *Settings) load() (clientcmd.ClientConfig, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: s.Kubeconfig, Precedence: s.searched}
	overrides := &clientcmd.ConfigOverrides{
		CurrentContext: s.Context,
		AuthInfo:       clientcmdapi.AuthInfo{Token: s.Token},
		ClusterInfo: clientcmdapi.Cluster{
			Server: s.APIServer, CertificateAuthority: s.CAFile, TLSServerName: s.TLSServerName, InsecureSkipTLSVerify: s.Insecure,
		},
	}
	// Only this loader falls back to the pod, and it asks the process's own
	// environment, which need not be the one that the caller gave.
	if s.inPod {
		return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides), nil
	}
	merged, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return clientcmd.NewNonInteractiveClientConfig(*merged, s.Context, overrides, rules), nil
}
