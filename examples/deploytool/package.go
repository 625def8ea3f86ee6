package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/chart"
	"github.com/fairlead-sdk/fairlead/chart/deps"
	"github.com/fairlead-sdk/fairlead/chart/fetch"
	"github.com/fairlead-sdk/fairlead/chart/provenance"
	"github.com/fairlead-sdk/fairlead/chart/values"
)

func (t *tool) createCommand() *cobra.Command {
	var starter string
	cmd := &cobra.Command{
		Use:   "create PATH",
		Short: "Create a new chart",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			c, err := t.starter(starter, filepath.Base(dir))
			if err != nil {
				return err
			}
			if err := c.WriteDir(args[0]); err != nil {
				return err
			}
			t.sayf("Created %s", args[0])
			return nil
		},
	}
	cmd.Flags().StringVarP(&starter, "starter", "p", "", "name of a Helm starter, or its absolute path")
	return cmd
}

// starter fills in one of Helm's starters, or takes the SDK's own.
func (t *tool) starter(path, name string) (*chart.Chart, error) {
	if path == "" {
		return chart.Starter(name)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.paths.StarterDir, path)
	}
	c, err := chart.LoadPath(path, chart.LoadOptions{})
	if err != nil {
		return nil, err
	}
	files := c.AllFiles()
	for i, f := range files {
		files[i].Data = bytes.ReplaceAll(f.Data, []byte("<CHARTNAME>"), []byte(name))
	}
	if c, err = chart.New(files, chart.LoadOptions{}); err != nil {
		return nil, err
	}
	metadata := c.Metadata()
	metadata.Name, metadata.Version = name, "0.1.0"
	return c.WithMetadata(metadata)
}

type packageFlags struct {
	accessFlags
	verifyFlags
	load                             chart.LoadOptions
	destination, version, appVersion string
	update, sign                     bool
	key, passphraseFile              string
}

func (t *tool) packageCommand() *cobra.Command {
	var f packageFlags
	cmd := &cobra.Command{
		Use:   "package PATH...",
		Short: "Pack charts into reproducible archives, and sign them",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			signer, err := t.signer(cmd.Context(), &f)
			if err != nil {
				return err
			}
			for _, path := range args {
				c, err := t.chartToPack(cmd.Context(), path, &f)
				if err == nil {
					err = t.pack(c, f.destination, signer)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	f.accessFlags.register(flags)
	f.registerKeyring(flags)
	registerLoad(flags, &f.load)
	flags.StringVarP(&f.destination, "destination", "d", ".", "directory to write to")
	flags.StringVar(&f.version, "version", "", "set the chart's version")
	flags.StringVar(&f.appVersion, "app-version", "", "set the chart's appVersion")
	flags.BoolVarP(&f.update, "dependency-update", "u", false, "update charts/ first")
	flags.BoolVar(&f.sign, "sign", false, "write a provenance file too")
	flags.StringVar(&f.key, "key", "", "user ID or fingerprint of the signing key")
	flags.StringVar(&f.passphraseFile, "passphrase-file", "", "file with the key's passphrase, or - for stdin")
	return cmd
}

func (t *tool) signer(ctx context.Context, f *packageFlags) (*provenance.Signer, error) {
	if !f.sign {
		return nil, nil
	}
	keyring, err := provenance.LoadKeyring(cmp.Or(f.keyringFile, t.paths.Keyring))
	if err != nil {
		return nil, err
	}
	return keyring.Signer(f.key, func() (text []byte, err error) {
		switch fromEnv := t.getenv("HELM_KEY_PASSPHRASE"); {
		case f.passphraseFile == "-":
			text, err = t.readStdin(ctx)
		case f.passphraseFile != "":
			text, err = os.ReadFile(f.passphraseFile)
		case fromEnv != "":
			text = []byte(fromEnv)
		default:
			text, err = t.prompt(ctx, "Passphrase", "--passphrase-file")
		}
		return []byte(firstLine(text)), err
	})
}

func (t *tool) chartToPack(ctx context.Context, path string, f *packageFlags) (*chart.Chart, error) {
	if f.update {
		opts, err := t.dependencyOptions(f.accessFlags, f.verifyFlags, f.load)
		if err != nil {
			return nil, err
		}
		if _, err := deps.Update(ctx, path, opts); err != nil {
			return nil, err
		}
	}
	c, err := chart.LoadPath(path, f.load)
	if err != nil {
		return nil, err
	}
	_, err = c.Resolve(values.Values{})
	if missing, ok := errors.AsType[*chart.MissingDependencyError](err); ok {
		return nil, missing
	}
	if f.version == "" && f.appVersion == "" {
		return c, nil
	}
	m := c.Metadata()
	m.Version, m.AppVersion = cmp.Or(f.version, m.Version), cmp.Or(f.appVersion, m.AppVersion)
	return c.WithMetadata(m)
}

func (t *tool) pack(c *chart.Chart, dir string, signer *provenance.Signer) (err error) {
	var archive bytes.Buffer
	if err := c.WriteArchive(&archive); err != nil {
		return err
	}
	m := c.Metadata()
	path := filepath.Join(dir, m.Name+"-"+m.Version+".tgz")
	var signature []byte
	if signer != nil {
		if signature, err = signer.Sign(path, archive.Bytes()); err != nil {
			return err
		}
	}
	if err := saveArchive(path, archive.Bytes(), signature); err != nil {
		return err
	}
	t.sayf("Successfully packaged chart and saved it to: %s", path)
	return nil
}

// saveArchive writes an archive and, if there is one, its provenance file.
func saveArchive(path string, archive, signature []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := replaceFile(path, archive); err != nil || signature == nil {
		return err
	}
	return replaceFile(path+".prov", signature)
}

// replaceFile never leaves a part of a file where a web server may be reading.
func replaceFile(path string, data []byte) error {
	partial := fmt.Sprintf("%s.%d.partial", path, os.Getpid())
	defer os.Remove(partial)
	if err := os.WriteFile(partial, data, 0o644); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

func (t *tool) verifyCommand() *cobra.Command {
	f := chartFlags{verifyFlags: verifyFlags{verify: true}}
	cmd := &cobra.Command{
		Use:   "verify ARCHIVE",
		Short: "Check a chart archive against its provenance file",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := t.fetchChart(cmd.Context(), args[0], &f, true)
			if err == nil {
				t.sayVerified(result)
			}
			return err
		},
	}
	f.registerKeyring(cmd.Flags())
	return cmd
}

func (t *tool) sayVerified(result *fetch.Result) {
	if v := result.Verification; v != nil {
		t.sayf("Signed by: %s\nUsing Key With Fingerprint: %s\nChart Hash Verified: %s", strings.Join(v.SignedBy, ", "), v.Fingerprint, v.Digest)
	}
}
