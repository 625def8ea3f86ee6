package fetch

import (
	"context"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

// Repositories returns the configured repositories: those of
// Options.Repositories, then those of Options.RepositoryFile.
func (c *Client) Repositories() (repo.Config, error) {
	if !c.usable() {
		return repo.Config{}, errNoClient
	}
	var config repo.Config
	var err error
	if c.opts.RepositoryFile != "" {
		config, err = repo.LoadConfig(c.opts.RepositoryFile)
	}
	config.Repositories = slices.Concat(c.opts.Repositories, config.Repositories)
	return config, err
}

// batch is what the requests of one call share.
type batch struct {
	opts    Options
	config  func() (repo.Config, error)
	indexes []*sharedIndex
}

func (c *Client) newBatch() *batch {
	return &batch{opts: c.opts, config: sync.OnceValues(c.Repositories)}
}

// byURL describes an address with the settings of the closest configured
// repository at or above it, and with its name if it is that very repository.
func (b *batch) byURL(address string, access remote.Access) (repo.Repository, error) {
	config, err := b.config()
	if err != nil {
		return repo.Repository{}, err
	}
	var closest repo.Repository
	wanted, longest := comparableURL(address), 0
	for _, known := range config.Repositories {
		if prefix := comparableURL(known.URL); len(prefix) > longest && strings.HasPrefix(wanted, prefix) {
			closest, longest = known, len(prefix)
		}
	}
	if user := userOf(closest.URL); user != nil && userOf(address) == nil {
		password, _ := user.Password()
		closest.Access = overlay(remote.Access{Username: user.Username(), Password: password}, closest.Access)
	}
	source := repo.Repository{URL: address, Access: overlay(closest.Access, access)}
	if strings.TrimRight(closest.URL, "/") == strings.TrimRight(address, "/") {
		source.Name = closest.Name
	}
	return source, nil
}

// userOf returns the credentials in an http or https URL, or nil.
func userOf(address string) *url.Userinfo {
	if u, err := url.Parse(address); err == nil && transfer.IsHTTP(u) {
		return u.User
	}
	return nil
}

// comparableURL returns an origin and clean path that ends in a slash.
func comparableURL(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	return transfer.Origin(u) + strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/"
}

// overlay completes a request's settings with a configured repository's.
func overlay(configured, given remote.Access) remote.Access {
	if given.Username == "" && given.Password == "" && given.Token == "" {
		given.Username, given.Password, given.Token = configured.Username, configured.Password, configured.Token
	}
	if len(given.Cert) == 0 && given.CertFile == "" {
		given.Cert, given.CertFile, given.Key, given.KeyFile = configured.Cert, configured.CertFile, configured.Key, configured.KeyFile
	}
	if len(given.CA) == 0 && given.CAFile == "" {
		given.CA, given.CAFile = configured.CA, configured.CAFile
	}
	given.PassCredentials = given.PassCredentials || configured.PassCredentials
	given.InsecureSkipVerify = given.InsecureSkipVerify || configured.InsecureSkipVerify
	return given
}

// sharedIndex reads one repository's index once, for all the charts that a
// batch wants of it. Names are added before any is looked up.
type sharedIndex struct {
	source repo.Repository
	client *repo.Client
	dir    string // of the saved copy; empty for none
	names  []string

	savedOnce, liveOnce   sync.Once
	savedIndex, liveIndex *repo.Index
	liveErr               error
}

func (b *batch) index(source repo.Repository, name string, saved bool) (*sharedIndex, error) {
	var dir string
	if saved && source.Name != "" {
		dir = b.opts.IndexDir
	}
	for _, index := range b.indexes {
		if index.dir == dir && index.source.URL == source.URL && reflect.DeepEqual(index.source, source) {
			index.names = append(index.names, name)
			return index, nil
		}
	}
	client, err := repo.New(source, b.opts.Remote)
	if err != nil {
		return nil, err
	}
	index := &sharedIndex{source: source, client: client, dir: dir, names: []string{name}}
	b.indexes = append(b.indexes, index)
	return index, nil
}

// saved returns nil if the saved copy is not to be used, missing or damaged.
func (s *sharedIndex) saved(ctx context.Context) *repo.Index {
	s.savedOnce.Do(func() {
		if s.dir != "" {
			s.savedIndex, _ = s.client.SavedIndex(ctx, s.dir, s.names...)
		}
	})
	return s.savedIndex
}

func (s *sharedIndex) live(ctx context.Context) (*repo.Index, error) {
	s.liveOnce.Do(func() { s.liveIndex, s.liveErr = s.client.Index(ctx, s.names...) })
	return s.liveIndex, s.liveErr
}
