// Package storagetest checks that a [storage.Store] keeps its contract. Every
// store in this module passes it; run it on your own with [Run].
package storagetest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Config describes the store under test. Only Open is required.
type Config struct {
	// Open returns a client of the store, as another process would have it. All
	// clients must see the same records. It is called from parallel tests.
	Open func(t *testing.T) storage.Store

	// Namespace returns a namespace that no other test uses. By default the name
	// is random, and nothing is created.
	Namespace func(t *testing.T) string

	// OpenMortal is like Open, but after kill the client can no longer reach the
	// store. Its locks should expire within seconds. Without it, the loss of a
	// lock is not checked.
	OpenMortal func(t *testing.T) (store storage.Store, kill func())

	// Damage overwrites the body of a stored record with text that cannot be decoded.
	// Without it, undecodable records are not checked.
	Damage func(t *testing.T, key release.Key, revision int)

	// StorageNamespaces says that the store supports [release.Key]'s
	// StorageNamespace. Without it, no key has one.
	StorageNamespaces bool
}

// Run checks the store in parallel subtests.
func Run(t *testing.T, cfg Config) {
	if cfg.Open == nil {
		t.Fatal("storagetest: Config.Open is nil")
	}
	if cfg.Namespace == nil {
		cfg.Namespace = func(*testing.T) string { return "test-" + strings.ToLower(rand.Text()) }
	}
	checks := map[string]func(*suite){
		"RoundTrip": roundTrip, "Absent": absent, "CreateOnce": createOnce, "Update": update, "History": history,
		"List": list, "LongName": longName, "Large": large, "BadInput": badInput, "Cancelled": cancelled, "Failures": failures, "Watch": watch,
		"LockExcludes": lockExcludes, "LockOutlivesContext": lockOutlivesContext, "LockUnderContention": lockUnderContention,
	}
	if cfg.OpenMortal != nil {
		checks["LockOfTheDead"] = lockOfTheDead
	}
	if cfg.StorageNamespaces {
		checks["StorageNamespace"] = storageNamespace
	}
	if cfg.Damage != nil {
		checks["Damaged"] = damaged
	}
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(&suite{T: t, cfg: cfg, store: cfg.Open(t), key: release.Key{Namespace: cfg.Namespace(t), Name: "web"}})
		})
	}
}

// Sample returns a deployed revision that uses every field of a record.
func Sample(key release.Key, revision int) *release.Release {
	at := time.Date(2026, 3, 4, 5, 6, 7, 890, time.UTC)
	return &release.Release{
		Key: key, Revision: revision, Status: release.Deployed, Description: "Upgrade complete", Notes: "Visit <https://é.example>.\n",
		FirstDeployed: at, LastDeployed: at.Add(time.Duration(revision) * time.Hour), RollbackRevision: revision - 1,
		Chart: release.NewChart(chart.Metadata{APIVersion: "v2", Name: "web", Version: "1.2.3", AppVersion: "4"}, release.Content{
			Templates: []chart.File{{Name: "templates/map.yaml", Data: []byte("kind: {{ .Values.kind }}\n")}},
			Files:     []chart.File{{Name: "logo.bin", Data: []byte{0, 0xff, 0xfe}}},
			Values:    map[string]any{"kind": "ConfigMap"},
			Schema:    []byte(`{"type":"object"}`),
		}),
		Values:   map[string]any{"set": int64(3), "file": 3.0, "id": int64(1<<53 + 1), "list": []any{0.5, "a\\\"b", nil, true}},
		Manifest: fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  revision: \"%d\"\n", key.Name, revision),
		Hooks: []release.Hook{{
			Name: "check", Kind: "ConfigMap", Path: "web/templates/check.yaml", Events: []string{"test"}, Weight: -5,
			Manifest:       "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: check\n",
			DeletePolicies: []string{"before-hook-creation"}, LogPolicies: []string{"hook-failed"},
			LastRun: release.HookRun{StartedAt: at, CompletedAt: at.Add(time.Second), Phase: "Succeeded"},
		}},
		Method: "ssa",
		Labels: map[string]string{"team": "shop", "example.com/tier": ""},
		Inputs: release.Inputs{Source: "sha256:1", Digest: "sha256:2", APIs: []string{"v1"}, CRDs: []string{"a.example.com"},
			Ignore:      []release.IgnoreRule{{Kind: "Deployment", Path: "spec.replicas"}},
			KubeVersion: "v1.34.1", ReadsUIDs: true,
			OwnLookups:  []release.OwnLookup{{Lookup: release.Lookup{APIVersion: "v1", Kind: "Service"}, Digest: "sha256:3"}},
			InstallOnly: []release.InstallOnly{{Kind: "Secret", Namespace: "db", Name: "first", Fields: []string{"data.key"}}},
			Lookups:     []release.Lookup{{APIVersion: "v1", Kind: "Secret", Namespace: "db", Name: "password"}}},
	}
}

// Noise returns size bytes of text that barely compresses, the same for a seed.
func Noise(seed byte, size int) string {
	random := make([]byte, size*3/4+3)
	_, _ = mathrand.NewChaCha8([32]byte{seed}).Read(random) // never fails
	return base64.StdEncoding.EncodeToString(random)[:size]
}

// suite is the state of one check.
type suite struct {
	*testing.T
	cfg   Config
	store storage.Store
	key   release.Key
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) is(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

func (s *suite) create(records ...*release.Release) {
	s.Helper()
	for _, r := range records {
		s.must(s.store.Create(s.Context(), r))
	}
}

func (s *suite) history() []storage.Entry {
	s.Helper()
	entries, err := s.store.History(s.Context(), s.key)
	s.must(err)
	return entries
}

// stored checks that another client reads back want.
func (s *suite) stored(want *release.Release) *release.Release {
	s.Helper()
	got, err := s.cfg.Open(s.T).Get(s.Context(), want.Key, want.Revision)
	s.must(err)
	a, err := json.Marshal(got)
	s.must(err)
	b, err := json.Marshal(want)
	s.must(err)
	if string(a) != string(b) || !reflect.DeepEqual(got.Values, want.Values) {
		s.Errorf("read back\n%.2000s\nwant\n%.2000s", a, b)
	}
	if fmt.Sprint(got.Labels) != fmt.Sprint(want.Labels) {
		s.Errorf("read back labels %v, want %v", got.Labels, want.Labels)
	}
	return got
}
