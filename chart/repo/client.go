package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/chart/internal/atomicfile"
	"github.com/fairlead-sdk/fairlead/chart/internal/transfer"
	"github.com/fairlead-sdk/fairlead/chart/remote"
)

// Repository says where a chart repository is, and how to authenticate to it.
type Repository struct {
	// Name is the short name in references such as "name/chart". It is needed
	// only for those, and to keep a copy of the index.
	Name string
	// URL is the directory that holds index.yaml. A query is kept on every
	// request to the same server.
	URL    string
	Access remote.Access
}

// indexPath returns where Helm keeps the repository's index under dir.
func (r Repository) indexPath(dir string) (string, error) {
	if err := validateName(r.Name); err != nil {
		return "", err
	}
	if dir == "" {
		return "", errors.New("no directory is set for repository indexes")
	}
	return filepath.Join(dir, r.Name+"-index.yaml"), nil
}

func (r Repository) namesPath(dir string) string { return filepath.Join(dir, r.Name+"-charts.txt") }

// RemoveIndex deletes what [Client.SaveIndex] wrote under dir, if anything.
func (r Repository) RemoveIndex(dir string) error {
	index, err := r.indexPath(dir)
	if err != nil {
		return err
	}
	for _, path := range []string{index, r.namesPath(dir)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func validateName(name string) error {
	if name == "" || strings.ContainsAny(name, `/\`) {
		return &remote.ReferenceError{Reference: name, Reason: "a repository's name must not be empty or contain a slash"}
	}
	return nil
}

// Client talks to one repository. It is safe for concurrent use.
type Client struct {
	repository Repository
	base       *url.URL // ends in a slash
	transfer   *transfer.Client
}

var errNoClient = errors.New("the repository client was not made by repo.New")

// New returns a client for r. It reads the certificate files that r names, and
// does no other I/O.
func New(r Repository, opts remote.Options) (*Client, error) {
	home, err := transfer.ParseURL(r.URL, opts)
	if err != nil {
		return nil, err
	}
	t, err := transfer.New(home, r.Access, opts)
	if err != nil {
		return nil, err
	}
	if home.Path == "" {
		home.Path = "/"
	}
	base := home.JoinPath("/")
	if base.Fragment = ""; transfer.IsHTTP(base) {
		base.User = nil // the transfer client sends it
	}
	return &Client{repository: r, base: base, transfer: t}, nil
}

func (c *Client) streamIndex(ctx context.Context, consume func(io.Reader) error) error {
	request := transfer.Request{URL: c.base.JoinPath("index.yaml"), Limit: c.transfer.Options.MaxIndexBytes, Text: true}
	return c.transfer.Stream(ctx, request, consume)
}

func (c *Client) indexName() string { return transfer.Display(c.base.JoinPath("index.yaml")) }

// Index downloads the index. Given names, it keeps only those charts; see
// [ReadIndex].
func (c *Client) Index(ctx context.Context, names ...string) (*Index, error) {
	if c == nil || c.transfer == nil {
		return nil, errNoClient
	}
	return read(ctx, c.indexName(), selecting(names), func(parse func(io.Reader) error) error {
		return c.streamIndex(ctx, parse)
	})
}

// SaveIndex downloads the index to where Helm keeps it under dir. The former
// copy is replaced in one step, and only by a valid index.
func (c *Client) SaveIndex(ctx context.Context, dir string) error {
	if c == nil || c.transfer == nil {
		return errNoClient
	}
	path, err := c.repository.indexPath(dir)
	if err != nil {
		return err
	}
	var index *Index
	err = atomicfile.Fill(path, 0o644, func(f *os.File) error {
		err := c.streamIndex(ctx, func(body io.Reader) error {
			if err := f.Truncate(0); err != nil {
				return err
			}
			_, err := io.Copy(io.NewOffsetWriter(f, 0), body)
			return err
		})
		if err == nil {
			index, err = readSeeker(ctx, f, c.indexName(), selector{chart: func(string) bool { return false }})
		}
		return err
	})
	if err != nil {
		return err
	}
	// Helm's shell completion reads this list.
	return atomicfile.Write(c.repository.namesPath(dir), []byte(strings.Join(index.Names(), "\n")+"\n"), 0o644)
}

// SavedIndex reads the index that [Client.SaveIndex] or Helm saved under dir.
// Given names, it keeps only those charts; see [ReadIndex].
func (c *Client) SavedIndex(ctx context.Context, dir string, names ...string) (*Index, error) {
	if c == nil || c.transfer == nil {
		return nil, errNoClient
	}
	path, err := c.repository.indexPath(dir)
	if err != nil {
		return nil, err
	}
	return readFile(ctx, path, selecting(names))
}

// URL returns the absolute address of an entry's archive. It may hold the
// repository's query, and may start with oci://.
func (c *Client) URL(e Entry) (string, error) {
	if c == nil || c.transfer == nil {
		return "", errNoClient
	}
	if len(e.URLs) == 0 {
		return "", &IndexError{Source: c.indexName(), Err: fmt.Errorf("%s %s has no URL", e.Name, e.Version)}
	}
	given, err := url.Parse(e.URLs[0])
	if err != nil {
		return "", &IndexError{Source: c.indexName(), Err: fmt.Errorf("%s %s has an invalid URL", e.Name, e.Version)}
	}
	u := c.base.ResolveReference(given)
	if u.Scheme != "oci" && !transfer.Supported(u, c.transfer.Options) {
		return "", &IndexError{Source: c.indexName(), Err: fmt.Errorf("%s %s has a URL of the scheme %q, for which no fetcher is set", e.Name, e.Version, u.Scheme)}
	}
	if given.Scheme == "" && given.Host == "" {
		u.RawQuery = overrideQuery(given.RawQuery, c.base.RawQuery)
	}
	return u.String(), nil
}

// overrideQuery adds the repository's parameters to an entry's, in place of those
// of the same name. Their spelling and order stay, since they may be signed.
func overrideQuery(entry, repository string) string {
	split := func(query string) []string { return strings.FieldsFunc(query, func(r rune) bool { return r == '&' }) }
	name := func(parameter string) string {
		name, _, _ := strings.Cut(parameter, "=")
		return name
	}
	overrides := split(repository)
	kept := slices.DeleteFunc(split(entry), func(parameter string) bool {
		return slices.ContainsFunc(overrides, func(override string) bool { return name(override) == name(parameter) })
	})
	return strings.Join(append(kept, overrides...), "&")
}

// Download returns an entry's archive. If the entry has a digest, content that
// differs is a [*remote.DigestError].
func (c *Client) Download(ctx context.Context, e Entry) ([]byte, error) {
	u, err := c.archiveURL(e)
	if err != nil {
		return nil, err
	}
	archive, err := c.transfer.Get(ctx, transfer.Request{URL: u, Limit: c.transfer.Options.MaxArchiveBytes})
	if err != nil {
		return nil, err
	}
	if want, got := transfer.NormalDigest(e.Digest), transfer.Digest(archive); want != "" && want != got {
		return nil, &remote.DigestError{URL: transfer.Display(u), Want: want, Got: got}
	}
	return archive, nil
}

// Provenance returns the provenance file beside an entry's archive. For an
// unsigned chart the error matches [remote.ErrNotFound].
func (c *Client) Provenance(ctx context.Context, e Entry) ([]byte, error) {
	u, err := c.archiveURL(e)
	if err != nil {
		return nil, err
	}
	u.Path, u.RawPath = u.Path+".prov", u.EscapedPath()+".prov"
	return c.transfer.Get(ctx, transfer.Request{URL: u, Limit: transfer.MaxSmallBytes, Quiet: true})
}

func (c *Client) archiveURL(e Entry) (*url.URL, error) {
	address, err := c.URL(e)
	if err != nil {
		return nil, err
	}
	return transfer.ParseURL(address, c.transfer.Options)
}
