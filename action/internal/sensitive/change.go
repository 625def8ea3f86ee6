package sensitive

import (
	"slices"

	"github.com/fairlead-sdk/fairlead/apply"
	"github.com/fairlead-sdk/fairlead/internal/redact"
	"github.com/fairlead-sdk/fairlead/merge"
)

// Change returns a copy that is safe to show: a Secret has no values, and no
// object has any of the set's.
func Change(set *redact.Set, c *apply.Change) *apply.Change {
	if c = c.Masked(); c == nil || set.Empty() {
		return c
	}
	var replaced redact.Set
	c.Fields, c.Conflicts = slices.Clone(c.Fields), slices.Clone(c.Conflicts)
	for i, f := range c.Fields {
		masked := &c.Fields[i]
		masked.Path = Path(set, f.Path)
		masked.Before, masked.After = set.Pair(f.Before, f.After)
		// Pair also hides an old secret that the set lacks.
		if old, isText := f.Before.(string); isText && masked.Before != old && set.Text(old) == old {
			replaced.Force(old)
		}
	}
	for i, k := range c.Conflicts {
		c.Conflicts[i].Path = Path(set, k.Path)
		c.Conflicts[i].Live, c.Conflicts[i].Desired = set.Pair(k.Live, k.Desired)
	}
	c.Live, c.Result = redact.Fields(&replaced, redact.Fields(set, c.Live)), redact.Fields(set, c.Result)
	c.Warnings, c.Ownership = redact.Fields(set, c.Warnings), redact.Fields(set, c.Ownership)
	return c
}

// Path hides a secret in a field's name, or in the key of a list's item.
func Path(set *redact.Set, path merge.Path) merge.Path {
	text := path.String()
	clean := set.Key(text)
	if clean == text {
		return path
	}
	if parsed, err := merge.ParsePath(clean); err == nil {
		return parsed
	}
	return Path(set, path.Parent())
}
