package stack

import (
	"context"
	"errors"

	"github.com/fairlead-sdk/fairlead/action"
)

// Uninstall removes the stack's releases, each before those that it needs, and
// needs no sources. It waits until the objects of a release that needs another
// are gone. One that is not installed is Unchanged. If one fails, those that it
// needs are skipped. opts apply to each release; its callbacks are called one at
// a time. Releases that have left a named stack stay, and are in the result.
func (s Stack) Uninstall(ctx context.Context, opts action.UninstallOptions) (*Result, error) {
	all, err := s.members(ctx)
	if err != nil {
		return nil, err
	}
	result, events := newResult(all), events{onEvent: opts.OnEvent}
	departed, err := s.departed(ctx, all)
	if err != nil {
		return nil, err
	}
	for _, d := range departed {
		result.Departed = append(result.Departed, d.Key)
	}
	return result, all.graph(true).Run(ctx, len(all), func(m *member) error {
		own, done := opts, &result.Releases[m.index]
		if own.OnEvent = events.of(m.Options.OnEvent); len(m.needs) > 0 && own.Run.Wait == action.NoWait {
			own.Run.Wait = action.WaitReady
		}
		if opts.Approve != nil {
			own.Approve = func(p *action.Plan) error {
				events.mu.Lock()
				defer events.mu.Unlock()
				return opts.Approve(p)
			}
		}
		uninstalled, err := m.Client.Uninstall(ctx, m.Key, own)
		if errors.Is(err, action.ErrNotFound) {
			done.Outcome = Unchanged
			return nil
		}
		return done.record(uninstalled, err)
	})
}
