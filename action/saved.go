package action

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-sdk/fairlead/action/internal/desired"
	"github.com/fairlead-sdk/fairlead/action/internal/history"
	"github.com/fairlead-sdk/fairlead/action/internal/plan"
	"github.com/fairlead-sdk/fairlead/action/internal/planfile"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
)

var planFormat = planfile.Format[planBody]{Name: "fairlead.plan", Version: 2}

// planBody is a saved plan; docs/reference/plans.md describes it.
type planBody struct {
	Plan    *Plan             `json:"plan"` // with Secrets unmasked
	History []history.Version `json:"history"`
	Yielded []yieldedField    `json:"yielded,omitempty"`
	Record  *release.Release  `json:"record"`
	Labels  map[string]string `json:"labels,omitempty"`
	CRDs    []savedCRD        `json:"crds,omitempty"`
	// Owners are the record's owner references.
	Owners []metav1.OwnerReference `json:"owners,omitempty"`
	// SharedKinds are those that crds/ defines, also where it is skipped.
	SharedKinds []string        `json:"sharedKinds,omitempty"`
	Objects     []apply.Ref     `json:"objects,omitempty"`
	Cluster     clusterIdentity `json:"cluster"`
	Options     plan.Options    `json:"options"`
	// Hidden are the texts that reports mask outside of Secrets.
	Hidden []string `json:"hidden,omitempty"`
}

type savedCRD struct {
	Source string `json:"source"`
	Text   string `json:"text"`
}

// Save writes the plan for [ReadPlan]. What it writes holds the release's values
// and Secrets in clear text: protect it like a Secret, and show reviewers a
// report instead. A plan with problems cannot be saved.
func (p *Plan) Save(w io.Writer) error {
	if p == nil || p.state == nil || w == nil {
		return fmt.Errorf("%w: saving needs a writer, and a plan made by a Client", ErrInvalidOptions)
	}
	if p.blocked != nil {
		return p.blocked
	}
	if err := checkSavable(p.state.Verb); err != nil || p.state.Undo != nil {
		return fmt.Errorf("%w: the plan of a test or an undo cannot be saved", ErrInvalidOptions)
	}
	state, report := p.state, p.WithSecrets()
	report.Operation, report.Key, report.NewRevision, report.Method = Operation(state.Verb), state.Record.Key, state.NewRevision, state.Options.Method
	body := planBody{Plan: report, History: p.basis, Yielded: p.yielded, Record: state.Record, Labels: state.Record.Labels, Owners: state.Record.OwnerReferences,
		SharedKinds: state.SharedKinds(), Objects: p.objects, Cluster: p.cluster, Options: state.Options, Hidden: p.hiddenIn(report)}
	for i, crd := range state.CRDs {
		if i == 0 || crd.Text != state.CRDs[i-1].Text { // the items of a List share their text
			body.CRDs = append(body.CRDs, savedCRD{crd.Source, crd.Text})
		}
	}
	return planFormat.Write(w, body)
}

// ReadPlan reads what [Plan.Save] wrote. A damaged file, or one of a newer
// format, gives [ErrBadPlan].
func ReadPlan(r io.Reader) (*Plan, error) {
	var body planBody
	if err := planFormat.Read(r, &body); err != nil {
		return nil, err
	}
	p, err := body.open()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadPlan, err)
	}
	return p, nil
}

func checkSavable(verb desired.Verb) error {
	return plan.OneOf("operation", cmp.Or(verb, "none"), desired.Install, desired.Upgrade, desired.Rollback, desired.Uninstall, desired.Repair)
}

func (b planBody) open() (p *Plan, err error) {
	if p = b.Plan; p == nil || b.Record == nil {
		return nil, errors.New("it holds no plan")
	}
	b.Record.Key, b.Record.Labels, b.Record.OwnerReferences, b.Options.Method = p.Key, b.Labels, b.Owners, p.Method
	state := &desired.State{Verb: desired.Verb(p.Operation), Record: b.Record, NewRevision: p.NewRevision, SkippedKinds: b.SharedKinds,
		Warnings: p.Warnings, DroppedValues: p.DroppedValues, Options: b.Options}
	if state.Verb != desired.Uninstall {
		if state.Objects, err = history.Objects(state.Record, nil); err != nil {
			return nil, err
		}
	}
	for _, crd := range b.CRDs {
		objects, err := render.ParseManifest(crd.Text, nil)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			object.Source = crd.Source
			state.CRDs = append(state.CRDs, object)
		}
	}
	p.state, p.cluster, p.basis, p.yielded = state, b.Cluster, b.History, b.Yielded
	p.objects = b.Objects
	for i, c := range p.Changes {
		if c.Risk == RiskNone { // format 1 has none
			p.Changes[i] = Assess(c.Change)
			p.Changes[i].Source, p.Changes[i].Deferred = c.Source, c.Deferred
		}
	}
	p.secrets = savedSecrets(b, p.Changes)
	p.setChanges(p.Changes, p.Hooks)
	return p, cmp.Or(checkSavable(state.Verb), state.Options.Validate())
}
