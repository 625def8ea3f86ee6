package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/release"
)

func (t *tool) getCommand() *cobra.Command {
	return group("get", "Print part of a release's record",
		t.getPart("manifest", "Print a release's objects", func(r *release.Release) error { return t.emit(r.Manifest + "\n") }),
		t.getPart("hooks", "Print a release's hooks", func(r *release.Release) error { return t.emit(hooksText(r)) }),
		t.getPart("notes", "Print a release's notes", func(r *release.Release) error {
			if r.Notes == "" {
				return nil
			}
			return t.emit("NOTES:\n" + r.Notes + "\n")
		}),
		t.getValuesCommand(), t.getObjectsCommand())
}

// emit writes stored text byte for byte, except to a terminal.
func (t *tool) emit(text string) error {
	if isTerminal(t.stdout) {
		text = printable(text)
	}
	_, err := io.WriteString(t.stdout, text)
	return err
}

func hooksText(r *release.Release) string {
	var text strings.Builder
	for _, h := range r.Hooks {
		fmt.Fprintf(&text, "---\n# Source: %s\n%s\n", h.Path, h.Manifest)
	}
	return text.String()
}

func (t *tool) getPart(name, short string, show func(*release.Release) error) *cobra.Command {
	var revision int
	cmd := &cobra.Command{
		Use:   name + " NAME",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, key, err := t.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			record, err := client.Get(cmd.Context(), key, revision)
			if err != nil {
				return err
			}
			return show(record)
		},
	}
	cmd.Flags().IntVar(&revision, "revision", 0, "revision to read; by default the newest")
	return cmd
}

func (t *tool) getValuesCommand() *cobra.Command {
	var (
		format outputFormat
		all    bool
	)
	cmd := t.getPart("values", "Print a release's values", func(r *release.Release) (err error) {
		heading, values := "USER-SUPPLIED VALUES:", r.Values
		if all {
			if values, err = r.AllValues(); err != nil {
				return err
			}
			heading = "COMPUTED VALUES:"
		}
		return t.print(format, values, func() error {
			t.sayf("%s", heading)
			return t.print(formatYAML, values, nil)
		})
	})
	format.register(cmd.Flags())
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include the chart's defaults")
	return cmd
}

func (t *tool) getObjectsCommand() *cobra.Command {
	var (
		format   outputFormat
		revision int
	)
	cmd := &cobra.Command{
		Use:   "objects NAME",
		Short: "List a release's objects by kind and name",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, key, err := t.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			refs, err := client.Objects(cmd.Context(), key, revision)
			if err != nil {
				return err
			}
			return t.print(format, refs, func() error {
				for _, ref := range refs {
					t.sayf("%s", ref)
				}
				return nil
			})
		},
	}
	format.register(cmd.Flags())
	cmd.Flags().IntVar(&revision, "revision", 0, "revision to read; by default the newest")
	return cmd
}
