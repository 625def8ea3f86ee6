package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-sdk/fairlead/chart/remote"
	"github.com/fairlead-sdk/fairlead/chart/repo"
)

const defaultIndexTimeout = 2 * time.Minute

func (t *tool) repoCommand() *cobra.Command {
	return group("repo", "Manage chart repositories, which are shared with Helm",
		t.repoAddCommand(), t.repoRemoveCommand(), t.repoListCommand(), t.repoUpdateCommand(), t.repoIndexCommand())
}

func (t *tool) repoAddCommand() *cobra.Command {
	var f accessFlags
	var fromStdin, force bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "add NAME URL",
		Short: "Add a chart repository",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := t.password(cmd.Context(), &f.access, fromStdin); err != nil {
				return err
			}
			r, err := portable(repo.Repository{Name: args[0], URL: args[1], Access: f.access})
			if err != nil {
				return err
			}
			err = repo.EditConfig(cmd.Context(), t.paths.RepositoryFile, func(c *repo.Config) error {
				switch old, err := c.Get(r.Name); {
				case err != nil || force:
					c.Set(r)
				case !reflect.DeepEqual(normalized(old), normalized(r)):
					return fmt.Errorf("repository %q already exists with other settings; use --force-update to replace it", r.Name)
				}
				return t.saveIndex(cmd.Context(), r, t.network(), timeout)
			})
			if err == nil {
				t.sayf("%q has been added to your repositories", r.Name)
			}
			return err
		},
	}
	flags := cmd.Flags()
	f.registerTLS(flags)
	flags.StringVar(&f.access.Username, "username", "", "user name")
	flags.StringVar(&f.access.Password, "password", "", "password")
	flags.BoolVar(&fromStdin, "password-stdin", false, "read the password from stdin")
	flags.BoolVar(&f.access.PassCredentials, "pass-credentials", false, "also send the credentials to other servers that the index names")
	flags.BoolVar(&force, "force-update", false, "replace a repository of the same name")
	flags.DurationVar(&timeout, "timeout", defaultIndexTimeout, "time limit for the download of the index")
	return cmd
}

// portable makes r fit to be stored: its files are found from any directory. A
// password in its URL stays there, since Helm compares URLs as they are written.
func portable(r repo.Repository) (_ repo.Repository, err error) {
	for _, file := range []*string{&r.Access.CAFile, &r.Access.CertFile, &r.Access.KeyFile} {
		if *file != "" && err == nil {
			*file, err = filepath.Abs(*file)
		}
	}
	return r, err
}

// normalized makes the spellings of one repository equal.
func normalized(r repo.Repository) repo.Repository {
	r, _ = portable(r) // a path that stays relative only makes two differ
	if u, err := url.Parse(r.URL); err == nil {
		if u.User != nil && r.Access.Username == "" {
			r.Access.Username = u.User.Username()
			r.Access.Password, _ = u.User.Password()
		}
		u.User, u.Path = nil, strings.TrimRight(u.Path, "/")
		r.URL = u.String()
	}
	return r
}

func (t *tool) saveIndex(ctx context.Context, r repo.Repository, network remote.Options, timeout time.Duration) error {
	client, err := repo.New(r, network)
	if err != nil {
		return err
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return client.SaveIndex(ctx, t.paths.IndexDir)
}

func (t *tool) repoRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME...",
		Aliases: []string{"rm"},
		Short:   "Forget repositories",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, name := range args {
				if err := repo.EditConfig(cmd.Context(), t.paths.RepositoryFile, func(c *repo.Config) error { return c.Remove(name) }); err != nil {
					return err
				}
				if err := (repo.Repository{Name: name}).RemoveIndex(t.paths.IndexDir); err != nil {
					return err
				}
				t.sayf("%q has been removed from your repositories", name)
			}
			return nil
		},
	}
}

func (t *tool) repoListCommand() *cobra.Command {
	var format outputFormat
	var noHeaders bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the named repositories",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			config, err := repo.LoadConfig(t.paths.RepositoryFile)
			if err != nil {
				return err
			}
			list := []map[string]string{}
			var rows [][]string
			if !noHeaders {
				rows = append(rows, []string{"NAME", "URL"})
			}
			for _, r := range config.Repositories {
				list = append(list, map[string]string{"name": r.Name, "url": remote.Redact(r.URL)})
				rows = append(rows, []string{r.Name, remote.Redact(r.URL)})
			}
			return t.print(format, list, func() error { return t.table(rows) })
		},
	}
	format.register(cmd.Flags())
	cmd.Flags().BoolVar(&noHeaders, "no-headers", false, "leave out the header")
	return cmd
}

// repositories returns those that are named, or all of them.
func (t *tool) repositories(names []string) ([]repo.Repository, error) {
	config, err := repo.LoadConfig(t.paths.RepositoryFile)
	switch {
	case err != nil:
		return nil, err
	case len(config.Repositories) == 0:
		return nil, errors.New(`there are no repositories; add one with "repo add"`)
	case len(names) == 0:
		return config.Repositories, nil
	}
	chosen := make([]repo.Repository, len(names))
	for i, name := range names {
		if chosen[i], err = config.Get(name); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

func (t *tool) repoUpdateCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "update [NAME...]",
		Aliases: []string{"up"},
		Short:   "Download the repositories' indexes again",
		RunE: func(cmd *cobra.Command, args []string) error {
			repositories, err := t.repositories(args)
			if err != nil {
				return err
			}
			network, errs := t.network(), make([]error, len(repositories))
			var all errgroup.Group
			all.SetLimit(8)
			for i, r := range repositories {
				all.Go(func() error {
					errs[i] = t.saveIndex(cmd.Context(), r, network, timeout)
					return nil
				})
			}
			_ = all.Wait() // every outcome is in errs
			for i, r := range repositories {
				if errs[i] == nil {
					t.sayf("Updated %q", r.Name)
				} else {
					errs[i] = fmt.Errorf("repository %q: %w", r.Name, errs[i])
				}
			}
			return errors.Join(errs...)
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", defaultIndexTimeout, "time limit for the download of each index")
	return cmd
}

func (t *tool) repoIndexCommand() *cobra.Command {
	var opts repo.IndexOptions
	var merge string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "index DIR",
		Short: "Write the index.yaml of a directory of chart archives",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if merge != "" { // a first release has no index to merge yet
				if opts.Merge, err = repo.ReadIndexFile(merge); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			index, err := repo.IndexFS(os.DirFS(args[0]), opts)
			if err != nil {
				return fmt.Errorf("indexing %s: %w", args[0], err)
			}
			for _, skipped := range index.Skipped {
				t.warnf("skipped %s", skipped)
			}
			marshal := yaml.Marshal
			if asJSON {
				marshal = json.Marshal
			}
			data, err := marshal(index)
			if err != nil {
				return err
			}
			return replaceFile(filepath.Join(args[0], "index.yaml"), data)
		},
	}
	cmd.Flags().StringVar(&opts.URL, "url", "", "URL of the repository (default: relative paths)")
	cmd.Flags().StringVar(&merge, "merge", "", "keep the entries of this index too")
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}
