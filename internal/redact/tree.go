package redact

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Tree returns a YAML tree without the secrets. What has none is shared with it.
func (s *Set) Tree(tree any) any {
	clean, _ := s.tree(tree, plainMarker)
	return clean
}

func (s *Set) tree(tree any, marker func(string) string) (_ any, changed bool) {
	if s.Empty() {
		return tree, false
	}
	switch v := tree.(type) {
	case string:
		if clean := s.replace(v, false, marker); clean != v {
			return clean, true
		}
	case int64, float64:
		for _, text := range Scalars(v) {
			if _, found := s.spellings[text]; found {
				return marker(text), true
			}
		}
	case []any:
		clean := v
		for i, item := range v {
			if item, differs := s.tree(item, marker); differs {
				if !changed {
					clean, changed = slices.Clone(v), true
				}
				clean[i] = item
			}
		}
		if changed {
			return clean, true
		}
	case map[string]any:
		clean := v
		for key, item := range v {
			name := s.Key(key)
			if item, differs := s.tree(item, marker); differs || name != key {
				if !changed {
					clean, changed = maps.Clone(v), true
				}
				delete(clean, key)
				clean[name] = item
			}
		}
		return clean, changed
	}
	return tree, false
}

// Pair is Tree for the two sides of a change. A secret that only one side has is
// marked as Before or After, so that the change still shows.
func (s *Set) Pair(before, after any) (any, any) {
	found := func(tree any) map[string]bool {
		secrets := map[string]bool{}
		s.tree(tree, func(secret string) string { secrets[secret] = true; return "" })
		return secrets
	}
	hide := func(tree any, other map[string]bool, own string) any {
		clean, _ := s.tree(tree, func(secret string) string {
			if other[secret] {
				return Marker
			}
			return own
		})
		return clean
	}
	if before == nil || after == nil || s.Empty() {
		return s.Tree(before), s.Tree(after)
	}
	inBefore, inAfter := found(before), found(after)
	b, a := hide(before, inAfter, Before), hide(after, inBefore, After)
	if len(inBefore) > 0 && reflect.DeepEqual(b, a) && !reflect.DeepEqual(before, after) { // they have changed places
		return hide(before, nil, Before), hide(after, nil, After)
	}
	return hideReplaced(b, a), a
}

// hideReplaced hides what stood where a new secret now stands. It is likely to be
// the old secret, of which no record may know.
func hideReplaced(before, after any) any {
	old, wasText := before.(string)
	text, _ := after.(string)
	if !wasText || !strings.Contains(text, After) {
		return before
	}
	lines, kept := strings.Split(old, "\n"), map[string]bool{}
	var around [][2]string
	for line := range strings.SplitSeq(text, "\n") {
		kept[line] = true
		if head, tail, found := strings.Cut(line, After); found && (head+tail != "" || len(lines) == 1) && len(around) < 100 {
			around = append(around, [2]string{head, tail})
		}
	}
	for i, line := range lines {
		for _, a := range around {
			if !kept[line] && !strings.Contains(line, Before) && len(line) > len(a[0])+len(a[1]) && strings.HasPrefix(line, a[0]) && strings.HasSuffix(line, a[1]) {
				lines[i] = a[0] + Before + a[1]
			}
		}
	}
	return strings.Join(lines, "\n")
}

// Fields returns a copy of v without the secrets in its exported fields, at any
// depth: plain strings and YAML trees. What has none is shared with v.
func Fields[T any](s *Set, v T) T {
	if !s.Empty() {
		s.clean(reflect.ValueOf(&v).Elem())
	}
	return v
}

// clean sets v to a copy without secrets, if it has any, and reports that.
func (s *Set) clean(v reflect.Value) (changed bool) {
	switch {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[string](), v.Type() == reflect.TypeFor[any](), v.Type() == reflect.TypeFor[map[string]any]():
		var clean any
		if clean, changed = s.tree(v.Interface(), plainMarker); changed {
			v.Set(reflect.ValueOf(clean))
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			changed = s.clean(v.Field(i)) || changed
		}
	case v.Kind() == reflect.Pointer && !v.IsNil() && v.Elem().Kind() == reflect.Struct:
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(v.Elem())
		if changed = s.clean(copied.Elem()); changed {
			v.Set(copied)
		}
	case v.Kind() == reflect.Slice && v.Len() > 0:
		copied := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(copied, v)
		for i := range v.Len() {
			changed = s.clean(copied.Index(i)) || changed
		}
		if changed {
			v.Set(copied)
		}
	}
	return changed
}

// Error returns err without the secrets in its text. It also removes them, in
// place, from the exported fields of err and of the errors that it wraps, so
// these must be the caller's own. An error that has none comes back as it is.
func (s *Set) Error(err error) error {
	if err == nil || s.Empty() {
		return err
	}
	s.cleanErrors(err)
	if text := err.Error(); s.Text(text) != text {
		return &cleanError{s.Text(text), err}
	}
	return err
}

//nolint:errorlint // it walks the chain itself
func (s *Set) cleanErrors(err error) {
	if v := reflect.ValueOf(err); v.Kind() == reflect.Pointer && !v.IsNil() {
		s.clean(v.Elem())
	}
	switch e := err.(type) {
	case interface{ Unwrap() error }:
		s.cleanErrors(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			s.cleanErrors(part)
		}
	}
}

// WithText returns an error that answers errors.Is and errors.As as err does,
// but keeps err's text from loggers that print each wrapped error.
func WithText(err error, text string) error { return &cleanError{text, err} }

type cleanError struct {
	text string
	err  error
}

func (e *cleanError) Error() string        { return e.text }
func (e *cleanError) Is(target error) bool { return errors.Is(e.err, target) }
func (e *cleanError) As(target any) bool   { return errors.As(e.err, target) }
