package apply

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/kinds"
	"github.com/fairlead-sdk/fairlead/merge"
)

// shownFields bounds the fields that a refusal of an immutable change names.
const shownFields = 3

// explainImmutable rewrites a refusal to name the fields that changed, where the
// server names only the block that holds them, and to say what would help.
func (p *planner) explainImmutable(refused *RefusedError, change *Change) {
	var causes []Cause
	for _, cause := range refused.Causes {
		fields := changedUnder(cause, change.Fields)
		if len(fields) == 0 {
			causes = append(causes, cause)
		}
		for _, field := range fields {
			described := Cause{Field: field.Path.String(), Message: "field is immutable"}
			if !p.kind.isBuiltIn() {
				described.Message = cause.Message // the words of the CRD's author
			} else if !p.ref.isSecret() && field.Kind == merge.Changed {
				described.Message += fmt.Sprintf(", and would change from %s to %s", brief(field.Before), brief(field.After))
			}
			if !slices.Contains(causes, described) {
				causes = append(causes, described)
			}
		}
		if len(causes) > shownFields {
			break
		}
	}
	refused.Causes = causes[:min(len(causes), shownFields)]
	if refused.Message = joinCauses(refused.Causes); len(causes) > shownFields {
		refused.Message += "; and more"
	}
	refused.Message += ". " + p.recreateAdvice(change)
}

func (p *planner) recreateAdvice(change *Change) string {
	grown, shrunk := p.resizedTemplates(change)
	switch {
	case kinds.HoldsData(p.ref.GroupKind()):
		return "A " + p.ref.Kind + " is never recreated, because that would delete its contents"
	case len(shrunk) > 0:
		return "No option can apply this change, because a volume cannot shrink"
	case len(grown) > 0 && p.keepsSelector(change):
		return "The Recreate option grows the claims and leaves the pods running"
	}
	return "The Recreate option deletes the object and creates it again"
}

var (
	// exceptions finds the fields that a message says may change.
	exceptions = regexp.MustCompile(`(?:other than|except) (.*)`)
	fieldName  = regexp.MustCompile(`[\w.\[\]*]+`)
	listItem   = regexp.MustCompile(`\[[^\]]*\]`)
)

// changedUnder returns the changes that the cause of a refusal forbids.
func changedUnder(cause Cause, changes []merge.Change) (found []merge.Change) {
	block, err := merge.ParsePath(cause.Field)
	if err != nil || block.IsZero() || !saysImmutable(cause.Message) {
		return nil
	}
	allowed := fieldName.FindAllString(exceptions.FindString(cause.Message), -1)
	for _, change := range changes {
		path := listItem.ReplaceAllString(change.Path.String(), "[*]")
		isAllowed := slices.ContainsFunc(allowed, func(name string) bool {
			rest, ok := strings.CutPrefix(path, cause.Field+"."+strings.TrimPrefix(name, cause.Field+"."))
			return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
		})
		if change.Path.HasPrefix(block) && !isAllowed {
			if found = append(found, change); len(found) > shownFields {
				break
			}
		}
	}
	return found
}
