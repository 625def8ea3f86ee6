package guides

import (
	"context"
	"fmt"
	"io"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
)

// Diagnose prints a release's history, and why its objects are not ready.
func Diagnose(ctx context.Context, client *action.Client, key release.Key, out io.Writer) error {
	history, err := client.History(ctx, key)
	if err != nil {
		return err
	}
	for _, revision := range history {
		fmt.Fprintf(out, "revision %d %s: %s\n", revision.Revision, revision.Status, revision.Description)
	}
	status, err := client.Status(ctx, key)
	if err != nil {
		return err
	}
	for _, object := range status.Objects {
		if object.State != apply.Ready {
			fmt.Fprintln(out, object) // the state, its causes, and the log of a crashed container
		}
	}
	return nil
}
