package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/fairlead-sdk/fairlead/action"
	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Drift returns the report of a drift check, or nil for nil. Removed lines are
// what was deployed, and added lines what is live.
func Drift(drift *action.Drift) *Report {
	if drift == nil {
		return nil
	}
	r := &Report{title: oneLine(fmt.Sprint("Drift: ", drift.Key)), empty: "No drift."}
	r.addFacts(fmt.Sprint("revision ", drift.Revision), "- deployed", "+ live")
	for _, d := range drift.Objects {
		o := object{verb: drifted, ref: d.Object, source: oneLine(d.Source)}
		if d.Missing {
			o.verb = missing
		} else if d.Extra {
			o.verb, o.notes = extra, []string{"created by a failed attempt"}
		}
		for _, f := range d.Fields {
			diff := merge.Change{Path: f.Path, Kind: merge.Changed, Before: f.Deployed, After: f.Live}
			if f.Live == nil {
				diff.Kind = merge.Removed
			} else if f.Deployed == nil {
				diff.Kind = merge.Added
			}
			o.fields = append(o.fields, change{diff, setBy(f.By)})
		}
		r.objects = append(r.objects, o)
	}
	index := map[apply.Ref]int{}
	for _, a := range drift.Additions {
		if _, seen := index[a.Object]; !seen {
			index[a.Object] = len(r.objects)
			r.objects = append(r.objects, object{verb: extended, ref: a.Object})
		}
		o := &r.objects[index[a.Object]]
		note := string(a.Origin)
		if a.Origin == action.OriginManager {
			note = setBy(a.By)
		}
		o.fields = append(o.fields, change{merge.Change{Path: a.Path, Kind: merge.Added, After: a.Value}, note})
	}
	r.addList("Warnings", drift.Warnings)
	return r
}

// setBy names a field's owners. The server keeps the time of an owner's last
// write to the object, not to the field.
func setBy(owners []merge.Owner) string {
	var names []string
	for _, owner := range owners {
		name := owner.String()
		if !owner.Time.IsZero() {
			name += ", last write " + owner.Time.UTC().Format(time.DateTime) + " UTC"
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return ""
	}
	return "set by " + strings.Join(names, "; ")
}
