// Package migrate moves releases and settings from Helm 2 to where Helm 3, Helm
// 4 and fairlead look for them, and then removes what Helm 2 no longer needs.
//
// Every operation has a dry run, and can be run again after an interruption or
// a success. Nothing is overwritten, and nothing is deleted that has not been
// converted or copied.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/kubeapi"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/helm2"
	"github.com/fairlead-sdk/fairlead/storage/kube"
)

// Options configure a Migrator.
type Options struct {
	// Tiller says where the Helm 2 records are.
	Tiller helm2.Options
	// Store receives the converted records. Default: Secrets, as in Helm.
	Store storage.Store
	// FieldManager is the name under which the releases will be upgraded.
	// Default "helm".
	FieldManager string
	// HTTPClient replaces the one built from the config, and must authenticate.
	HTTPClient *http.Client
}

// Migrator migrates the releases of one Tiller. It is safe for concurrent use.
type Migrator struct {
	api     *kubeapi.Client
	cluster *apply.Client
	tiller  helm2.Options
	from    *helm2.Store
	to      storage.Store
	manager string
}

var errNotMade = errors.New("the migrator was not made by migrate.New")

// New returns a Migrator without contacting the cluster.
func New(cfg *rest.Config, opts Options) (*Migrator, error) {
	api, err := kubeapi.New(cfg, kubeapi.Options{HTTPClient: opts.HTTPClient})
	if err != nil {
		return nil, err
	}
	m := &Migrator{api: api, tiller: opts.Tiller, to: opts.Store, manager: cmp.Or(opts.FieldManager, apply.DefaultFieldManager)}
	m.tiller.HTTPClient = cmp.Or(m.tiller.HTTPClient, api.HTTPClient())
	if m.from, err = helm2.New(cfg, m.tiller); err != nil {
		return nil, err
	}
	if m.cluster, err = apply.New(cfg, apply.Options{HTTPClient: api.HTTPClient(), FieldManager: m.manager}); err != nil {
		return nil, err
	}
	if m.to == nil {
		if m.to, err = kube.New(cfg, kube.Options{HTTPClient: api.HTTPClient()}); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Action is what a Step does.
type Action string

// The actions.
const (
	Convert Action = "convert" // write a revision to the new store
	Mark    Action = "mark"    // add ownership metadata to a live object
	Copy    Action = "copy"    // copy a repository, starter or plugin
	Delete  Action = "delete"
	// Leave is something that is deliberately not converted, marked, copied or
	// deleted. Step.Reason says why.
	Leave Action = "leave"
)

// Step is one thing that an operation did or, in a dry run, would do. What an
// earlier run has done already is not listed. Steps are also returned with an
// error, up to the point of failure.
type Step struct {
	Action  Action `json:"action"`
	Subject string `json:"subject"`
	Reason  string `json:"reason,omitempty"`
}

// String returns the step as a line of text.
func (s Step) String() string {
	if s.Reason != "" {
		return fmt.Sprintf("%s %s: %s", s.Action, s.Subject, s.Reason)
	}
	return fmt.Sprintf("%s %s", s.Action, s.Subject)
}

// journal carries out an operation's steps, or in a dry run only lists them.
type journal struct {
	dryRun bool
	steps  []Step
}

func (j *journal) do(action Action, subject string, write func() error) error {
	if !j.dryRun {
		if err := write(); err != nil {
			return fmt.Errorf("cannot %s %s: %w", action, subject, err)
		}
	}
	j.steps = append(j.steps, Step{Action: action, Subject: subject})
	return nil
}

func (j *journal) leave(subject, format string, args ...any) {
	j.steps = append(j.steps, Step{Action: Leave, Subject: subject, Reason: fmt.Sprintf(format, args...)})
}

// releases returns the records of the named release, or of all if name is
// empty, grouped by release and oldest first.
func (m *Migrator) releases(ctx context.Context, name string) ([][]helm2.Record, error) {
	records, err := m.from.List(ctx)
	var groups [][]helm2.Record
	for i, r := range records {
		if name != "" && r.Release != name {
			continue
		}
		if i == 0 || records[i-1].Release != r.Release {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
	}
	return groups, err
}
