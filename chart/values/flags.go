package values

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/limit"
	"github.com/fairlead-sdk/fairlead/internal/yamltree"
)

// Flags holds the arguments of Helm's value flags. As in Helm, precedence goes
// by the kind of flag, in the order of these fields, and then by position.
type Flags struct {
	Files      []string // -f: names of values files
	SetJSON    []string // --set-json: a={"b":1},c=[2], or one whole JSON object
	Set        []string // --set: a.b=1,c[0]=x,d={y,z}
	SetString  []string // --set-string: like Set, but every value is a string
	SetFile    []string // --set-file: like Set, but every value names a file to read
	SetLiteral []string // --set-literal: one key, and the rest verbatim

	// ReadFile reads what Files and SetFile name. If nil, they are paths on disk.
	ReadFile func(name string) ([]byte, error)
	Limits   Limits
}

// Values reads the files and applies the flags. The error is an *Error.
func (f Flags) Values() (Values, error) {
	f.Limits = f.Limits.withDefaults()
	if f.ReadFile == nil {
		f.ReadFile = f.Limits.readDisk
	}
	files := make([]Values, len(f.Files))
	for i, name := range f.Files {
		data, err := f.ReadFile(name)
		if err != nil {
			return Values{}, &Error{File: name, Err: err}
		}
		if files[i], err = f.Limits.Parse(name, data); err != nil {
			return Values{}, err
		}
	}
	merged := Merge(files...)
	b := builder{Flags: f, out: Values{merged.Map(), merged.layers}, padding: 16 * int64(f.Limits.ListIndex)}
	for _, group := range []struct {
		flag string
		args []string
	}{
		{flagJSON, f.SetJSON}, {flagSet, f.Set}, {flagString, f.SetString},
		{flagFile, f.SetFile}, {flagLiteral, f.SetLiteral},
	} {
		for _, arg := range group.args {
			if err := b.add(group.flag, arg); err != nil {
				return Values{}, err
			}
		}
	}
	return b.out, nil
}

func (l Limits) readDisk(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, l.FileBytes+1))
	if int64(len(data)) > l.FileBytes {
		return nil, l.fileTooLarge()
	}
	return data, err
}

// builder applies flags to a tree of its own. They go into the merged tree,
// not a layer each, because a[1].b=x edits a list that came from a file.
type builder struct {
	Flags
	out     Values
	padding int64 // nulls that may still be put into lists
}

func (b *builder) add(flag, arg string) error {
	if flag == flagJSON && strings.HasPrefix(strings.TrimSpace(arg), "{") {
		return b.addObject(strings.TrimSpace(arg))
	}
	s := scanner{flag: flag, rest: arg, limits: b.Limits, readFile: b.ReadFile}
	for s.rest != "" {
		path, value, err := s.assignment()
		if err == nil {
			_, err = b.put(b.out.tree, path, yamltree.Copy(value))
		}
		name := strings.TrimSpace(flag + " " + s.keyText)
		if err != nil {
			return &Error{Flag: name, Err: err}
		}
		b.out.layers = append(b.out.layers, &layer{flag: name, path: path, value: value})
	}
	return nil
}

func (b *builder) addObject(arg string) error {
	s := scanner{rest: arg, limits: b.Limits}
	value, err := s.jsonValue()
	tree, ok := value.(map[string]any)
	if err == nil && (!ok || s.rest != "") {
		err = errors.New("invalid JSON: text follows the object")
	}
	if err != nil {
		return &Error{Flag: flagJSON, Err: err}
	}
	mergeInto(b.out.tree, tree)
	b.out.layers = append(b.out.layers, &layer{flag: flagJSON, value: tree})
	return nil
}

// put stores value at path below parent, and returns the parent, which is new
// if it was null or is a list that grew.
func (b *builder) put(parent any, path []step, value any) (_ any, err error) {
	if len(path) == 0 {
		return value, nil
	}
	s, rest := path[0], path[1:]
	if s.index < 0 {
		entries, ok := parent.(map[string]any)
		if parent == nil {
			entries = map[string]any{}
		} else if !ok {
			return nil, fmt.Errorf("cannot set the key %q in a value that is not a map", s.key)
		}
		entries[s.key], err = b.put(entries[s.key], rest, value)
		return entries, err
	}
	list, ok := parent.([]any)
	if !ok && parent != nil {
		return nil, fmt.Errorf("cannot set the item [%d] in a value that is not a list", s.index)
	}
	if gap := s.index - len(list); gap >= 0 {
		if b.padding -= int64(gap); b.padding < 0 {
			return nil, limit.Exceeded("the number of nulls that pad lists", 16*int64(b.Limits.ListIndex))
		}
		list = append(list, make([]any, gap+1)...)
	}
	item := list[s.index]
	if _, isMap := item.(map[string]any); !isMap && len(rest) > 0 && rest[0].index < 0 {
		item = nil // unlike a map's entry, a list's item gives way to a map
	}
	list[s.index], err = b.put(item, rest, value)
	return list, err
}
