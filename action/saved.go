package action

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/render"
	"golang.org/x/text/encoding/unicode"
)

const (
	planFormat  = "fairlead.plan"
	planVersion = 1
	// maxPlanSize is some ten times the plan of the largest tested release.
	maxPlanSize = 1 << 30
)

// planFile is a saved plan; docs/plans.md describes it.
type planFile struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"` // of Body, without white space
	Body    json.RawMessage `json:"body"`
}

type planBody struct {
	Plan    *Plan             `json:"plan"` // with Secrets unmasked
	History []mark            `json:"history"`
	Yielded []yieldedField    `json:"yielded,omitempty"`
	Record  *release.Release  `json:"record"`
	Labels  map[string]string `json:"labels,omitempty"`
	CRDs    []savedCRD        `json:"crds,omitempty"`
	Options savedOptions      `json:"options"`
}

type savedCRD struct {
	Source string `json:"source"`
	Text   string `json:"text"`
}

type savedOptions struct {
	Adopt           bool          `json:"adopt,omitempty"`
	Recreate        bool          `json:"recreate,omitempty"`
	Always          bool          `json:"always,omitempty"`
	NoPreflight     bool          `json:"noPreflight,omitempty"`
	Wait            WaitPolicy    `json:"wait,omitempty"`
	Timeout         time.Duration `json:"timeoutNanoseconds,omitempty"`
	NoHooks         bool          `json:"noHooks,omitempty"`
	OnFailure       FailurePolicy `json:"onFailure,omitempty"`
	MaxHistory      int           `json:"maxHistory,omitempty"`
	TakeOver        bool          `json:"takeOver,omitempty"`
	Description     string        `json:"description,omitempty"`
	CRDs            CRDPolicy     `json:"crds,omitempty"`
	CreateNamespace bool          `json:"createNamespace,omitempty"`
	KeepHistory     bool          `json:"keepHistory,omitempty"`
	Cascade         Cascade       `json:"cascade,omitempty"`
}

// Save writes the plan for [ReadPlan]. What it writes holds the release's
// values and Secrets in the clear: guard it as you would those, and show
// reviewers a report instead. A plan with problems cannot be saved.
func (p *Plan) Save(w io.Writer) error {
	if p == nil || p.goal == nil || w == nil {
		return fmt.Errorf("%w: saving needs a writer, and a plan made by a Client", ErrInvalidOptions)
	}
	if p.blocked != nil {
		return p.blocked
	}
	g, report := p.goal, p.WithSecrets()
	report.Operation, report.Key, report.NewRevision, report.Method = g.op, g.record.Key, g.newRevision, g.apply.Method
	body := planBody{Plan: report, History: p.basis, Yielded: p.yielded, Record: g.record, Labels: g.record.Labels, Options: savedOptions{
		Adopt: g.apply.Adopt, Recreate: g.apply.Recreate, Always: g.apply.Always, NoPreflight: g.apply.NoPreflight,
		Wait: g.run.Wait, Timeout: g.run.Timeout, NoHooks: g.run.NoHooks, OnFailure: g.run.OnFailure,
		MaxHistory: g.run.MaxHistory, TakeOver: g.run.TakeOver, Description: g.run.Description,
		CRDs: g.crdPolicy, CreateNamespace: g.createNamespace, KeepHistory: g.keepHistory, Cascade: g.cascade,
	}}
	for i, crd := range g.crds {
		if i == 0 || crd.Text != g.crds[i-1].Text { // the items of a List share their text
			body.CRDs = append(body.CRDs, savedCRD{crd.Source, crd.Text})
		}
	}
	text, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encoding the plan: %w", err)
	}
	return json.NewEncoder(w).Encode(planFile{planFormat, planVersion, fmt.Sprintf("%x", sha256.Sum256(text)), text})
}

// ReadPlan reads what [Plan.Save] wrote. A damaged file, or one of a newer
// format, gives [ErrBadPlan].
func ReadPlan(r io.Reader) (*Plan, error) {
	if r == nil {
		return nil, fmt.Errorf("%w: the reader is nil", ErrInvalidOptions)
	}
	text, err := io.ReadAll(io.LimitReader(unicode.UTF8BOM.NewDecoder().Reader(r), maxPlanSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the plan: %w", err)
	}
	plan, err := decodePlan(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadPlan, err)
	}
	return plan, nil
}

func decodePlan(text []byte) (*Plan, error) {
	var file planFile
	if len(text) > maxPlanSize {
		return nil, fmt.Errorf("it is larger than %d MiB", maxPlanSize>>20)
	}
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("it is damaged, or not a plan: %w", err)
	}
	compact, err := json.Marshal(file.Body)
	switch {
	case file.Format != planFormat || err != nil:
		return nil, fmt.Errorf("its format is not %q", planFormat)
	case file.Version != planVersion:
		return nil, fmt.Errorf("it has format version %d, and this version of fairlead reads up to %d", file.Version, planVersion)
	case fmt.Sprintf("%x", sha256.Sum256(compact)) != file.SHA256:
		return nil, fmt.Errorf("it is damaged: the checksum does not match")
	}
	var body planBody
	if err := kjson.Unmarshal(compact, &body); err != nil {
		return nil, err
	}
	if body.Plan == nil || body.Record == nil {
		return nil, fmt.Errorf("it holds no plan")
	}
	return body.plan()
}

func (b planBody) plan() (p *Plan, err error) {
	p, o := b.Plan, b.Options
	b.Record.Labels = b.Labels
	g := &goal{op: p.Operation, record: b.Record, newRevision: p.NewRevision, warnings: p.Warnings, dropped: p.DroppedValues,
		apply: ApplyOptions{Method: p.Method, Adopt: o.Adopt, Recreate: o.Recreate, Always: o.Always, NoPreflight: o.NoPreflight},
		run: RunOptions{Wait: o.Wait, Timeout: o.Timeout, NoHooks: o.NoHooks, OnFailure: o.OnFailure,
			MaxHistory: o.MaxHistory, TakeOver: o.TakeOver, Description: o.Description},
		crdPolicy: o.CRDs, createNamespace: o.CreateNamespace, keepHistory: o.KeepHistory, cascade: o.Cascade}
	if g.op != OpUninstall {
		if g.objects, err = storedObjects(g.record, nil); err != nil {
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
			g.crds = append(g.crds, object)
		}
	}
	p.goal, p.basis, p.yielded = g, b.History, b.Yielded
	p.setChanges(p.Changes)
	if err := oneOf("operation", g.op, OpInstall, OpUpgrade, OpRollback, OpUninstall, OpRepair); err != nil {
		return nil, err
	}
	return p, g.validate()
}
