package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/chart/fetch"

	"github.com/fairlead-sdk/fairlead/action/settings"
)

// tool is one run of the program. Commands reach the outside world through it,
// so that tests can run them in process.
type tool struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string

	settings         *settings.Settings // the cluster flags and HELM_* variables
	debug            bool
	color            string
	fieldManager     string
	storageNamespace string
	paths            fetch.Paths
	maxCacheBytes    int64

	closers []func() // run when the command has ended
}

// errDifferent makes the program exit with 2, printing nothing more.
var errDifferent = errors.New("there are differences")

// run executes one command line and returns the exit status.
func (t *tool) run(ctx context.Context, args []string) int {
	defer func() {
		for _, closer := range t.closers {
			closer()
		}
	}()
	root := t.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args in place of nil
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errDifferent):
		return 2
	default:
		fmt.Fprintln(t.stderr, "Error:", printable(err.Error()))
		return 1
	}
}

// rootCommand runs on every start, so constructors only declare flags.
func (t *tool) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "deploytool",
		Short:         "Deploy Helm charts and plain manifests to Kubernetes",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(t.stdin)
	root.SetOut(t.stdout)
	root.SetErr(t.stderr)

	flags := root.PersistentFlags()
	t.settings = settings.FromEnv(t.getenv)
	t.settings.AddFlags(flags)
	flags.StringVar(&t.storageNamespace, "storage-namespace", "", "namespace of the release's records, if not that of its objects")
	flags.BoolVar(&t.debug, "debug", slices.Contains([]string{"1", "true"}, t.getenv("HELM_DEBUG")), "print more detail")
	t.registerColor(flags)
	t.registerPaths(flags)

	// Releases.
	root.AddCommand(t.installCommand(), t.upgradeCommand(), t.rollbackCommand(), t.uninstallCommand(), t.testCommand())
	root.AddCommand(t.statusCommand(), t.listCommand(), t.historyCommand(), t.getCommand(), t.migrateCommand())
	root.AddCommand(t.diffCommand(), t.compareCommand(), t.executeCommand(), t.driftCommand(), t.applyCommand(), t.stackCommand())

	// Rendering.
	root.AddCommand(t.templateCommand(), t.explainCommand(), t.imagesCommand())

	// Charts and repositories.
	root.AddCommand(t.createCommand(), t.lintCommand(), t.packageCommand(), t.verifyCommand(), t.showCommand())
	root.AddCommand(t.pullCommand(), t.pushCommand(), t.registryCommand())
	root.AddCommand(t.dependencyCommand(), t.repoCommand(), t.searchCommand())

	return root
}

// group returns a command that only holds others. A mistyped subcommand is an
// error, where cobra would print the help and succeed.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}
