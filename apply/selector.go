package apply

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Selector chooses objects. An empty field matches anything, so the zero value
// chooses all objects.
type Selector struct {
	Group string `json:"group,omitempty"`
	// Kind is matched without regard to case.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Name may hold the wildcards of [path.Match], as in "web-*".
	Name string `json:"name,omitempty"`
}

// ParseSelector reads KIND[.GROUP][[/NAMESPACE]/NAME], such as "Deployment" or
// "Certificate.cert-manager.io/web-*". A part that is "*" matches anything.
func ParseSelector(text string) (Selector, error) {
	parts := strings.Split(text, "/")
	if len(parts) > 3 || slices.Contains(parts, "") {
		return Selector{}, fmt.Errorf("the selector %q is not of the form KIND[.GROUP][[/NAMESPACE]/NAME]", text)
	}
	var s Selector
	s.Kind, s.Group, _ = strings.Cut(parts[0], ".")
	if len(parts) > 1 {
		s.Name = parts[len(parts)-1]
	}
	if len(parts) > 2 {
		s.Namespace = parts[1]
	}
	for _, part := range []*string{&s.Kind, &s.Group, &s.Namespace, &s.Name} {
		if *part == "*" {
			*part = ""
		}
	}
	return s, s.Validate()
}

// String gives the form that [ParseSelector] reads.
func (s Selector) String() string {
	text := cmp.Or(s.Kind, "*")
	if s.Group != "" {
		text += "." + s.Group
	}
	if s.Namespace != "" {
		return text + "/" + s.Namespace + "/" + cmp.Or(s.Name, "*")
	}
	return strings.TrimSuffix(text+"/"+s.Name, "/")
}

// Validate refuses a selector that could match no object.
func (s Selector) Validate() error {
	if strings.ContainsAny(s.Kind, "./*: ") || strings.ContainsAny(s.Group+s.Namespace, "/*: ") {
		return fmt.Errorf("the selector %q: a kind, group or namespace must be one plain name", s)
	}
	if _, err := path.Match(s.Name, ""); err != nil {
		return fmt.Errorf("the selector %q: %w", s, err)
	}
	return nil
}

// Matches reports whether the selector chooses an object.
func (s Selector) Matches(object Ref) bool {
	named, _ := path.Match(cmp.Or(s.Name, "*"), object.Name)
	return named && strings.EqualFold(cmp.Or(s.Kind, object.Kind), object.Kind) &&
		cmp.Or(s.Group, object.Group) == object.Group && cmp.Or(s.Namespace, object.Namespace) == object.Namespace
}

// Chosen reports whether an option such as Adopt applies to an object. If only has
// selectors, one of them must match. Otherwise the result is all.
func Chosen(object Ref, all bool, only []Selector) bool {
	if len(only) == 0 {
		return all
	}
	return slices.ContainsFunc(only, func(s Selector) bool { return s.Matches(object) })
}
