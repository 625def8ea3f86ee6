package stack

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/action/internal/planfile"
)

var format = planfile.Format[planBody]{Name: "fairlead.stack", Version: 1}

// planBody is a saved plan; docs/reference/stacks.md describes it.
type planBody struct {
	// Outline is the plan without those of its releases.
	Outline Plan `json:"outline"`
	// Plans holds those, or null, for each of its releases and then each departed one.
	Plans []*json.RawMessage `json:"plans"`
}

// Save writes the plan for [ReadPlan]. What it writes holds the releases' values
// and Secrets in clear text. A plan with problems cannot be saved.
func (p *Plan) Save(w io.Writer) error {
	if p == nil || w == nil {
		return fmt.Errorf("%w: saving needs a plan and a writer", action.ErrInvalidOptions)
	}
	if p.blocked != nil {
		return p.blocked
	}
	body := planBody{Outline: *p.clone()}
	for _, slot := range body.Outline.slots() {
		var text bytes.Buffer
		if *slot == nil {
			text.WriteString("null")
		} else if err := (*slot).Save(&text); err != nil {
			return err
		}
		*slot, body.Plans = nil, append(body.Plans, new(json.RawMessage(text.Bytes())))
	}
	return format.Write(w, body)
}

// ReadPlan reads what [Plan.Save] wrote. A damaged file, or one of a newer
// format, gives [action.ErrBadPlan].
func ReadPlan(r io.Reader) (*Plan, error) {
	var body planBody
	if err := format.Read(r, &body); err != nil {
		return nil, err
	}
	slots := body.Outline.slots()
	if len(slots) != len(body.Plans) {
		return nil, fmt.Errorf("%w: it has %d releases and %d plans", action.ErrBadPlan, len(slots), len(body.Plans))
	}
	for i, text := range body.Plans {
		if text == nil {
			continue
		}
		var err error
		if *slots[i], err = action.ReadPlan(bytes.NewReader(*text)); err != nil {
			return nil, err
		}
	}
	return &body.Outline, nil
}
