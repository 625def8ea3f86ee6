package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/report"
	"github.com/fairlead-sdk/fairlead/release"
)

// driftCommand shows drift, once or as it happens.
type driftCommand struct {
	*tool
	show                     reportFlags
	write                    writeFlags
	runFlags                 runFlags
	repair, additions, watch bool
}

func (t *tool) driftCommand() *cobra.Command {
	c := &driftCommand{tool: t}
	cmd := &cobra.Command{Use: "drift NAME", Short: "Show how the cluster differs from the deployed revision; exit 2 if it does", Args: cobra.ExactArgs(1), RunE: c.run}
	c.show.register(cmd.Flags())
	c.write.registerRelease(t, cmd)
	c.runFlags.register(cmd.Flags())
	cmd.Flags().BoolVar(&c.repair, "repair", false, "restore the objects, forcing conflicts, and exit 0")
	cmd.Flags().BoolVar(&c.additions, "additions", false, "also show defaults, status and what admission and controllers added")
	cmd.Flags().BoolVarP(&c.watch, "watch", "w", false, "show drift, and with --repair repair it, as it happens, until interrupted")
	return cmd
}

func (c *driftCommand) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	client, key, err := c.connect(ctx, args[0])
	if err != nil {
		return err
	}
	if !c.watch {
		drifted, err := c.once(ctx, client, key, nil)
		return differs(drifted && !c.repair, err)
	}
	if _, err := client.Get(ctx, key, 0); err != nil { // a misspelled name would be watched for ever
		return err
	}
	return client.Watch(ctx, action.WatchOptions{Releases: []release.Key{key}}, func(e action.WatchEvent) {
		switch e.Type {
		case action.ReleaseDrifted:
			if _, err := c.once(ctx, client, key, e.Drift); err != nil && ctx.Err() == nil {
				c.warnf("%v", err)
			}
		case action.WatchFailed:
			c.warnf("%s", e.Message)
		case action.ReleaseChecked, action.ReleaseRestored, action.ReleaseRevised:
			if c.show.format == "text" {
				c.sayf("%s", e.Message)
			}
		}
	})
}

// once shows the drift, and repairs it if asked to. It reads the drift unless the
// given one has all that the flags ask for.
func (c *driftCommand) once(ctx context.Context, client *action.Client, key release.Key, drift *action.Drift) (drifted bool, err error) {
	if opts := (action.DriftOptions{Additions: c.additions, ShowSecrets: c.show.showSecrets}); drift == nil || opts != (action.DriftOptions{}) {
		if drift, err = client.Drift(ctx, key, opts); err != nil {
			return false, err
		}
	}
	if err := c.printReport(c.show, report.Drift(drift), drift); err != nil || !c.repair || drift.Empty() {
		return !drift.Empty(), err
	}
	result, err := client.Repair(ctx, key, action.RepairOptions{Apply: c.write.options(), Run: c.runFlags.options(), OnEvent: c.newProgress().show})
	if err == nil && c.show.format == "text" {
		c.sayOutcome(result)
	}
	return true, err
}
