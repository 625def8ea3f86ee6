package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart/internal/atomicfile"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/internal/spelling"
)

// Config is a list of named repositories, as in Helm's repositories.yaml.
type Config struct {
	Repositories []Repository
}

// UnknownRepositoryError is a name that a [Config] does not hold. It matches
// [remote.ErrNotFound].
type UnknownRepositoryError struct {
	Name    string
	Nearest []string
}

func (e *UnknownRepositoryError) Error() string {
	if len(e.Nearest) > 0 {
		return fmt.Sprintf("no repository named %q; nearest: %s", e.Name, strings.Join(e.Nearest, ", "))
	}
	return fmt.Sprintf("no repository named %q", e.Name)
}

// Is matches [remote.ErrNotFound].
func (e *UnknownRepositoryError) Is(target error) bool { return target == remote.ErrNotFound }

// Get returns the repository of that name, or an [*UnknownRepositoryError].
func (c Config) Get(name string) (Repository, error) {
	var names []string
	for _, r := range c.Repositories {
		if r.Name == name {
			return r, nil
		}
		names = append(names, r.Name)
	}
	return Repository{}, &UnknownRepositoryError{Name: name, Nearest: spelling.Nearest(name, names, 3)}
}

// Set adds r, or replaces the repository of the same name.
func (c *Config) Set(r Repository) {
	if c == nil {
		return
	}
	if i := slices.IndexFunc(c.Repositories, func(old Repository) bool { return old.Name == r.Name }); i >= 0 {
		c.Repositories[i] = r
		return
	}
	c.Repositories = append(c.Repositories, r)
}

// Remove drops the repository of that name, or returns an [*UnknownRepositoryError].
func (c *Config) Remove(name string) error {
	if c == nil {
		return errors.New("the *repo.Config is nil")
	}
	if _, err := c.Get(name); err != nil {
		return err
	}
	c.Repositories = slices.DeleteFunc(c.Repositories, func(r Repository) bool { return r.Name == name })
	return nil
}

type configFile struct {
	APIVersion   string        `json:"apiVersion"`
	Generated    time.Time     `json:"generated"`
	Repositories []configEntry `json:"repositories"`
}

type configEntry struct {
	Name     string `json:"name"`
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
	CertFile string `json:"certFile"`
	KeyFile  string `json:"keyFile"`
	CAFile   string `json:"caFile"`
	Insecure bool   `json:"insecure_skip_tls_verify"`
	Pass     bool   `json:"pass_credentials_all"`
}

// maxConfigBytes is room for some 5,000 repositories.
const maxConfigBytes = 1 << 20

// LoadConfig reads a repositories.yaml of up to 1 MiB. A missing file is an empty list.
func LoadConfig(path string) (Config, error) {
	c, _, err := loadConfig(path)
	return c, err
}

// loadConfig also returns the top-level keys that are not Helm's.
func loadConfig(path string) (c Config, otherKeys []string, err error) {
	data, err := transfer.ReadText(path, maxConfigBytes)
	if errors.Is(err, os.ErrNotExist) {
		return c, nil, nil
	}
	if err != nil {
		return c, nil, err
	}
	entries, otherKeys, err := parseConfig(data)
	if err != nil {
		// Other messages may quote a password, such as one that starts with "*".
		if _, position, ok := strings.Cut(err.Error(), "yaml: line "); ok {
			return c, nil, fmt.Errorf("%s is not valid YAML: line %s", path, position)
		}
		return c, nil, fmt.Errorf("%s is not a list of repositories: a value has the wrong type or needs quotes", path)
	}
	for _, e := range entries {
		if e != (configEntry{}) {
			c.Repositories = append(c.Repositories, Repository{Name: e.Name, URL: e.URL, Access: remote.Access{
				Username: e.Username, Password: e.Password, PassCredentials: e.Pass,
				CertFile: e.CertFile, KeyFile: e.KeyFile, CAFile: e.CAFile, InsecureSkipVerify: e.Insecure,
			}})
		}
	}
	return c, otherKeys, nil
}

// parseConfig keeps each scalar's text, so that the password 0123 is not 83.
func parseConfig(data []byte) (_ []configEntry, otherKeys []string, _ error) {
	var document yamlv3.Node
	if err := yamlv3.Unmarshal(data, &document); err != nil || len(document.Content) == 0 {
		return nil, nil, err
	}
	tree, err := (&treeReader{expansions: 16 * maxConfigBytes}).tree(document.Content[0], 0)
	if err != nil {
		return nil, nil, err
	}
	fields, _ := tree.(map[string]any)
	otherKeys = slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(key string) bool {
		return slices.Contains([]string{"apiversion", "generated", "repositories"}, strings.ToLower(key))
	})
	entries, _ := fields["repositories"].([]any)
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		asBool(fields, "insecure_skip_tls_verify")
		asBool(fields, "pass_credentials_all")
	}
	var file struct {
		Repositories []configEntry `json:"repositories"`
	}
	err = convert(tree, &file)
	return file.Repositories, otherKeys, err
}

// ErrNotConfig is a file that [EditConfig] leaves alone, because it holds more than
// a list of repositories.
var ErrNotConfig = errors.New("not a repositories.yaml")

// EditConfig changes a repositories.yaml, making it if need be. It holds the
// lock that Helm takes, so edits from many processes are all kept. If edit
// fails nothing is written. Passwords are stored in clear text, as Helm
// stores them, in a file that only its owner can read.
func EditConfig(ctx context.Context, path string, edit func(*Config) error) error {
	if path == "" || edit == nil {
		return errors.New("editing the repositories needs a path and a function")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock := flock.New(strings.TrimSuffix(path, filepath.Ext(path)) + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	defer lock.Close()

	c, otherKeys, err := loadConfig(path)
	if err != nil {
		return err
	}
	if len(otherKeys) > 0 {
		return fmt.Errorf("%s: %w: rewriting it would lose the key %q", path, ErrNotConfig, otherKeys[0])
	}
	if err := edit(&c); err != nil {
		return err
	}
	file := configFile{Generated: time.Now().UTC(), Repositories: []configEntry{}}
	for _, r := range c.Repositories {
		a := r.Access
		if err := validateName(r.Name); err != nil {
			return err
		}
		if a.Token != "" || len(a.CA)+len(a.Cert)+len(a.Key) > 0 {
			return fmt.Errorf("repository %q: Helm's file has no place for a token, or for certificates that are not files", r.Name)
		}
		file.Repositories = append(file.Repositories, configEntry{
			Name: r.Name, URL: r.URL, Username: a.Username, Password: a.Password, Pass: a.PassCredentials,
			CertFile: a.CertFile, KeyFile: a.KeyFile, CAFile: a.CAFile, Insecure: a.InsecureSkipVerify,
		})
	}
	data, err := yaml.Marshal(file)
	if err != nil {
		return err
	}
	if len(data) > maxConfigBytes {
		return &remote.TooLargeError{URL: path, Limit: maxConfigBytes}
	}
	return atomicfile.Write(path, data, 0o600)
}
