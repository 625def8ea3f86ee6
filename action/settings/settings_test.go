package settings_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/fairlead-sdk/fairlead/action/settings"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: one
clusters:
- {name: one, cluster: {server: "https://127.0.0.1:1"}}
- {name: two, cluster: {server: "https://127.0.0.1:2"}}
users: [{name: u, user: {token: from-file}}]
contexts:
- {name: one, context: {cluster: one, user: u}}
- {name: two, context: {cluster: two, user: u, namespace: shop}}
`

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func parse(t *testing.T, env map[string]string, args ...string) (*settings.Settings, *pflag.FlagSet) {
	t.Helper()
	s := settings.FromEnv(func(name string) string { return env[name] })
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	s.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return s, flags
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	home := t.TempDir()
	file := write(t, filepath.Join(home, ".kube", "config"), kubeconfig)
	saved := write(t, filepath.Join(home, "saved"), "\ufeff"+strings.ReplaceAll(kubeconfig, "\n", "\r\n"))
	overlay := write(t, filepath.Join(home, "overlay"), "apiVersion: v1\nkind: Config\ncurrent-context: two\n")
	type env = map[string]string
	for _, c := range []struct {
		env  env
		args []string
		want string
	}{
		{env{"HOME": home}, nil, "https://127.0.0.1:1 from-file default  [] 0"},
		{env{"KUBECONFIG": saved}, nil, "https://127.0.0.1:1 from-file default  [] 0"},
		{env{"KUBECONFIG": overlay + string(filepath.ListSeparator) + file}, nil, "https://127.0.0.1:2 from-file shop  [] 0"},
		{env{"KUBECONFIG": overlay}, []string{"--kubeconfig", file}, "https://127.0.0.1:1 from-file default  [] 0"},
		{env{"HOME": home, "HELM_KUBECONTEXT": "two", "HELM_NAMESPACE": "env", "HELM_KUBETOKEN": "from-env", "HELM_KUBEASUSER": "ann", "HELM_KUBEASGROUPS": "a,b", "HELM_QPS": "5"},
			nil, "https://127.0.0.1:2 from-env env ann [a b] 5"},
		{env{"HOME": home, "HELM_KUBECONTEXT": "two", "HELM_NAMESPACE": "env", "HELM_KUBEASGROUPS": "a,b", "HELM_QPS": "5"},
			[]string{"--kube-context=one", "-n=flag", "--kube-as-user=bo", "--kube-as-group=c", "--burst-limit=-1"}, "https://127.0.0.1:1 from-file flag bo [c] 0"},
		{nil, []string{"--kube-apiserver=https://127.0.0.1:3", "--kube-token=from-flag"}, "https://127.0.0.1:3 from-flag default  [] 0"},
	} {
		s, _ := parse(t, c.env, c.args...)
		cfg, err := s.Config()
		namespace, err2 := s.ReleaseNamespace()
		if err := errors.Join(err, err2); err != nil {
			t.Errorf("%v %v: %v", c.env, c.args, err)
			continue
		}
		if got := fmt.Sprintf("%s %s %s %s %v %v", cfg.Host, cfg.BearerToken, namespace, cfg.Impersonate.UserName, cfg.Impersonate.Groups, cfg.QPS); got != c.want {
			t.Errorf("%v %v:\n got %s\nwant %s", c.env, c.args, got, c.want)
		}
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	dir := t.TempDir()
	file := write(t, filepath.Join(dir, "config"), kubeconfig)
	for want, env := range map[string]map[string]string{
		"no cluster is configured": nil,
		"absent":                   {"KUBECONFIG": filepath.Join(dir, "absent")},
		"broken":                   {"KUBECONFIG": write(t, filepath.Join(dir, "broken"), "{")},
		"three":                    {"KUBECONFIG": file, "HELM_KUBECONTEXT": "three"},
		"HELM_QPS":                 {"KUBECONFIG": file, "HELM_QPS": "fast"},
	} {
		s, _ := parse(t, env)
		_, err := s.Config()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if noCluster := slices.Contains([]string{"no cluster is configured", "absent"}, want); errors.Is(err, settings.ErrNoCluster) != noCluster {
			t.Errorf("%v: ErrNoCluster should be %v", err, noCluster)
		}
	}
}

func TestHelpHidesTheToken(t *testing.T) {
	if _, flags := parse(t, map[string]string{"HELM_KUBETOKEN": "made-up-token"}); strings.Contains(flags.FlagUsages(), "made-up-token") {
		t.Error(flags.FlagUsages())
	}
}
