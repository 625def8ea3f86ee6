package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/chart/oci"
)

func (t *tool) pullCommand() *cobra.Command {
	var f chartFlags
	var destination, untarDir string
	var untar, withProvenance bool
	cmd := &cobra.Command{
		Use:     "pull CHART...",
		Aliases: []string{"fetch"},
		Short:   "Download charts",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !filepath.IsAbs(untarDir) {
				untarDir = filepath.Join(destination, untarDir)
			}
			for _, ref := range args {
				result, err := t.fetchChart(cmd.Context(), ref, &f, withProvenance)
				switch {
				case err != nil:
					return err
				case !strings.Contains(result.Source, "://"):
					return fmt.Errorf("%s is a local path: there is nothing to download", ref)
				case untar:
					err = result.Chart.WriteDir(filepath.Join(untarDir, result.Chart.Metadata().Name))
				default:
					err = saveArchive(filepath.Join(destination, result.FileName), result.Archive, result.Provenance)
				}
				if err != nil {
					return err
				}
				if strings.HasPrefix(result.Source, oci.Scheme) {
					t.sayArtifact("Pulled", result.Source)
				}
				t.sayVerified(result)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	f.registerLocation(flags)
	flags.StringVarP(&destination, "destination", "d", ".", "directory to write to")
	flags.BoolVar(&untar, "untar", false, "unpack the chart")
	flags.StringVar(&untarDir, "untardir", ".", "directory to unpack into, below the destination")
	flags.BoolVar(&withProvenance, "prov", false, "save the provenance file too, without checking it")
	return cmd
}

func (t *tool) sayArtifact(verb, reference string) {
	name, digest, _ := strings.Cut(strings.TrimPrefix(reference, oci.Scheme), "@")
	t.sayf("%s: %s\nDigest: %s", verb, name, digest)
}

func (t *tool) registryOptions(f accessFlags) oci.Options {
	return oci.Options{Remote: t.network(), Access: f.access, PlainHTTP: f.plainHTTP, ConfigFiles: t.paths.Options().RegistryConfigFiles}
}

func (t *tool) pushCommand() *cobra.Command {
	var f accessFlags
	cmd := &cobra.Command{
		Use:   "push ARCHIVE oci://HOST/PATH",
		Short: "Upload a chart archive, with its provenance file, to a registry",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			archive, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			opts := oci.PushOptions{Options: t.registryOptions(f)}
			if opts.Provenance, err = os.ReadFile(args[0] + ".prov"); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			artifact, err := oci.Push(cmd.Context(), args[1], archive, opts)
			if err == nil {
				t.sayArtifact("Pushed", artifact.Reference.String())
			}
			return err
		},
	}
	f.register(cmd.Flags())
	return cmd
}

func (t *tool) registryCommand() *cobra.Command {
	var f accessFlags
	var fromStdin bool
	login := &cobra.Command{
		Use:   "login HOST[/PATH]",
		Short: "Check credentials against a registry, and store them",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := t.password(cmd.Context(), &f.access, fromStdin); err != nil {
				return err
			}
			opts := oci.LoginOptions{Options: t.registryOptions(f), Keychain: true}
			if err := oci.Login(cmd.Context(), args[0], t.paths.RegistryConfig, opts); err != nil {
				return err
			}
			t.sayf("Login Succeeded")
			return nil
		},
	}
	flags := login.Flags()
	f.registerTLS(flags)
	flags.StringVarP(&f.access.Username, "username", "u", "", "user name")
	flags.StringVarP(&f.access.Password, "password", "p", "", "password, or an identity token if there is no user name")
	flags.BoolVar(&fromStdin, "password-stdin", false, "read the password from stdin")
	flags.BoolVar(&f.access.InsecureSkipVerify, "insecure", false, "accept any server certificate")
	flags.BoolVar(&f.plainHTTP, "plain-http", false, "reach the registry without TLS")

	logout := &cobra.Command{
		Use:   "logout HOST[/PATH]",
		Short: "Remove the stored credentials for a registry",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := oci.Logout(cmd.Context(), args[0], t.paths.RegistryConfig); err != nil {
				return err
			}
			t.sayf("Removed the credentials for %s", args[0])
			return nil
		},
	}
	return group("registry", "Log in to or out of a registry", login, logout)
}
