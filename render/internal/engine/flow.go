package engine

import (
	"reflect"
	"slices"
	"strings"
)

// flow returns the origin of what a function returned. Its arguments start at
// index first of the argument stack.
func (t *tracer) flow(fn *function, raw []any, first int, result any) *shadow {
	t.records += 2
	args := make([]value, len(raw))
	for i, v := range raw {
		args[i] = value{v, t.args[first+i]}
		t.lastText, _ = v.(string)
	}
	name := fn.name
	if rest, ok := strings.CutPrefix(name, "must"); ok && rest != "" {
		name = strings.ToLower(rest[:1]) + rest[1:]
	}
	if fn.traits&volatile != 0 {
		return t.generated(name, args, result)
	}
	if sh, ok := t.chosen(name, args, result); ok {
		return sh
	}
	if sh, ok := t.collected(name, args, result); ok {
		return sh
	}
	text, isText := result.(string)
	switch name {
	case "indent", "nindent":
		return decidedBy(indented(args[1].v.(string), args[1].sh, len(name)-len("indent"), args[0].v.(int)), args[0].sh)
	case "printf", "print", "println", "cat":
		return t.concatenated(text, args, name == "printf")
	case "toYaml", "toYamlPretty", "toJson", "toPrettyJson", "toRawJson":
		return t.encoded(text, args[0])
	case "fromYaml", "fromYamlArray", "fromJson", "fromJsonArray":
		return t.decoded(args[0].v.(string), args[0].sh, result)
	case "not", "empty", "len", "typeOf", "typeIs", "typeIsLike", "kindOf", "kindIs", "all", "any", "eq", "ne":
		var from []*shadow // these do not look at the entries of a map
		for _, arg := range args {
			from = append(from, arg.sh)
		}
		return derived(from...)
	}
	if isText {
		return t.transformed(name, text, args)
	}
	return t.union(args)
}

// generated makes the result of lookup, a random function or the like an input.
func (t *tracer) generated(name string, args []value, result any) *shadow {
	in := newInput(nil, name)
	in.Read, in.Secret = true, name == "lookup" && len(args) > 1 && args[1].v == "Secret"
	t.settle(in, result)
	if name == "lookup" {
		return decidedBy(&in.self, t.union(args))
	}
	if from := t.union(args); from != nil {
		return &shadow{input: in, from: []*shadow{from}}
	}
	return &in.self
}

// chosen handles the functions that pass on one of the values they are given.
func (t *tracer) chosen(name string, args []value, result any) (*shadow, bool) {
	switch name {
	case "include", "tpl", "index":
		return t.result, true
	case "required":
		return args[1].sh, true
	case "deepCopy":
		return args[0].sh, true
	case "default":
		if len(args) == 1 {
			return args[0].sh, true
		} else if empty(args[1].v) {
			return decidedBy(args[0].sh, args[1].sh), true
		}
		return args[1].sh, true
	case "coalesce":
		var passed []*shadow
		for _, arg := range args {
			if !empty(arg.v) {
				return decidedBy(arg.sh, passed...), true
			}
			passed = append(passed, arg.sh)
		}
		return decidedBy(nil, passed...), true
	case "ternary":
		if args[2].v == true {
			return decidedBy(args[0].sh, args[2].sh), true
		}
		return decidedBy(args[1].sh, args[2].sh), true
	case "get":
		return decidedBy(t.lookupKey(args[0], args[1].v.(string)).sh, args[1].sh), true
	case "hasKey":
		return derived(t.lookupKey(args[0], args[1].v.(string)).sh, args[1].sh), true
	case "dig":
		at, fallback := args[len(args)-1], args[len(args)-2]
		for _, key := range args[:len(args)-2] {
			m, _ := asMap(at.v)
			_, found := m[key.v.(string)]
			if at = t.lookupKey(at, key.v.(string)); !found {
				return decidedBy(fallback.sh, at.sh), true
			}
		}
		return at.sh, true
	case "first":
		return t.item(args[0], 0, result), true
	case "last":
		return t.item(args[0], max(reflect.ValueOf(args[0].v).Len()-1, 0), result), true
	}
	return nil, false
}

func (t *tracer) lookupKey(of value, key string) value {
	m, _ := asMap(of.v)
	return value{m[key], t.entry(of, key, m[key])}
}

// collected handles the functions that build or change maps and lists.
func (t *tracer) collected(name string, args []value, result any) (*shadow, bool) {
	m, _ := result.(map[string]any)
	var items []*shadow
	switch name {
	case "dict":
		for i := 0; i+1 < len(args); i += 2 {
			if key, ok := ScalarText(args[i].v); ok {
				t.store(m, key, args[i+1].sh)
			}
		}
		return nil, true
	case "set":
		t.store(m, args[1].v.(string), t.assigned(args[2].sh))
		return args[0].sh, true
	case "unset":
		t.store(m, args[1].v.(string), nil)
		return args[0].sh, true
	case "merge", "mergeOverwrite": // the entries were stored as they moved
		if args[0].sh != nil && args[0].sh.input != nil {
			return args[0].sh, true
		}
		var from []*shadow
		for _, arg := range args {
			from = append(from, arg.sh)
		}
		return decidedBy(nil, from...), true
	case "pick", "omit":
		for key := range m {
			t.store(m, key, t.lookupKey(args[0], key).sh)
		}
		return decidedBy(nil, args[0].sh), true
	case "list", "tuple":
		for _, arg := range args {
			items = append(items, arg.sh)
		}
	case "pluck":
		for _, arg := range args[1:] {
			found := t.lookupKey(arg, args[0].v.(string))
			if _, ok := arg.v.(map[string]any)[args[0].v.(string)]; ok {
				items = append(items, found.sh)
			}
		}
	case "values", "keys":
		for _, arg := range args {
			for _, key := range sortedKeys(arg.v.(map[string]any)) {
				sh := t.lookupKey(arg, key).sh
				if name == "keys" {
					sh = t.key(arg, sh)
				}
				items = append(items, sh)
			}
		}
	case "append", "push", "prepend", "concat", "rest", "initial", "reverse", "compact", "uniq", "without", "slice", "sortAlpha", "toStrings":
		items = t.rearranged(args, reflect.ValueOf(result))
	default:
		return nil, false
	}
	t.records += len(items) / 8
	return &shadow{items: items}, true
}

// rearranged finds each element of a list among the arguments and theirs.
func (t *tracer) rearranged(args []value, list reflect.Value) []*shadow {
	if list.Kind() != reflect.Slice {
		return nil
	}
	type extent struct{ start uintptr }
	key := func(v any) any {
		switch rv := reflect.ValueOf(v); rv.Kind() {
		case reflect.Map, reflect.Slice, reflect.Pointer:
			return extent{rv.Pointer()}
		}
		text, _ := ScalarText(v) // sortAlpha and toStrings make text of numbers
		return text
	}
	candidates := map[any][]*shadow{}
	for _, arg := range args {
		if rv := reflect.ValueOf(arg.v); rv.Kind() == reflect.Slice {
			for i := range rv.Len() {
				item := rv.Index(i).Interface()
				candidates[key(item)] = append(candidates[key(item)], t.item(arg, i, item))
			}
		}
		candidates[key(arg.v)] = append(candidates[key(arg.v)], arg.sh)
	}
	items := make([]*shadow, list.Len())
	for i := range items {
		k := key(list.Index(i).Interface())
		if queue := candidates[k]; len(queue) > 0 {
			items[i], candidates[k] = queue[0], queue[1:]
		}
	}
	return items
}

// concatenated finds the text of each argument in the result, in order.
func (t *tracer) concatenated(result string, args []value, formatted bool) *shadow {
	var rest []*shadow
	if formatted {
		rest, args = append(rest, args[0].sh), args[1:]
	}
	var spans []span
	at := 0
	for _, arg := range args {
		s, isText := arg.v.(string)
		found := -1
		if isText && s != "" {
			found = strings.Index(result[at:], s)
		}
		if found < 0 {
			rest = append(rest, t.whole(arg))
			continue
		}
		spans = shifted(spans, spansOf(arg.sh, len(s)), at+found)
		at += found + len(s)
	}
	other := derived(rest...)
	spans = filled(spans, len(result), other)
	if other != nil && !strings.Contains(result, "\n") {
		// An empty or reformatted argument has no place of its own.
		for i := range spans {
			if spans[i].src != other {
				spans[i].src = derived(spans[i].src, other)
			}
		}
	}
	t.records += len(spans)
	if len(spans) == 0 {
		return other
	}
	return &shadow{spans: spans}
}

// transformed handles any other function that returns text.
func (t *tracer) transformed(name, result string, args []value) *shadow {
	subject := len(args) - 1
	if strings.HasPrefix(name, "regex") {
		subject = 1
	}
	if subject >= 0 && subject < len(args) {
		if s, ok := args[subject].v.(string); ok {
			rest := t.union(slices.Delete(slices.Clone(args), subject, subject+1))
			if sh := aligned(result, s, args[subject].sh, rest); sh != nil {
				t.records += len(sh.spans)
				return sh
			}
		}
	}
	return t.union(args)
}

// union returns the origin of something computed from all of args.
func (t *tracer) union(args []value) *shadow {
	var from []*shadow
	var chain *link
	for _, arg := range args {
		from = append(from, t.whole(arg))
		if s, ok := arg.v.(string); ok && arg.sh != nil && chain == nil && !strings.Contains(strings.TrimSpace(s), "\n") {
			chain = chainOf(arg.sh)
		}
	}
	sh := derived(from...)
	if sh != nil {
		sh.chain = chain
	}
	return sh
}

// chainOf returns the place where a text counts as written.
func chainOf(sh *shadow) *link {
	if sh == nil {
		return nil
	} else if len(sh.spans) > 0 {
		return blend(sh.spans).chain
	}
	return sh.chain
}

// whole returns the origin of a value that is used with all that it holds.
func (t *tracer) whole(v value) *shadow {
	if !isContainer(v.v) {
		if v.sh != nil && v.sh.input != nil {
			v.sh.input.Whole = true
		}
		return v.sh
	}
	var from []*shadow
	seen := map[uintptr]bool{}
	for pending := []value{v}; len(pending) > 0 && t.records <= maxRecords; t.records++ {
		next := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if m, ok := asMap(next.v); ok {
			if id := reflect.ValueOf(m).Pointer(); !seen[id] {
				seen[id] = true
				for _, key := range slices.Backward(sortedKeys(m)) {
					pending = append(pending, t.lookupKey(next, key))
				}
			}
		} else if list, ok := next.v.([]any); ok {
			for i, item := range slices.Backward(list) {
				pending = append(pending, value{item, t.item(next, i, item)})
			}
		}
		if next.sh != nil && next.sh.input != nil {
			next.sh.input.Whole = true
		}
		if !isContainer(next.v) || empty(next.v) {
			from = append(from, next.sh)
		}
	}
	return derived(from...)
}

// methodResult returns the origin of what a method of a built-in object gave.
func (t *tracer) methodResult(of value, name string, result value) *shadow {
	if t == nil {
		return nil
	}
	if _, ok := of.v.(Values); ok {
		if name == "YAML" {
			return t.encoded(result.v.(string), of)
		}
		if m, ok := asMap(result.v); ok && t.homes[identity(m)] != nil {
			return t.read(t.homes[identity(m)], m)
		}
		if name == "PathValue" {
			for key := range strings.SplitSeq(t.lastText, ".") {
				of = t.lookupKey(of, key)
			}
			return of.sh
		}
	}
	if _, ok := of.v.(Files); ok && (name == "Get" || name == "GetBytes" || name == "Lines") {
		return decidedBy(t.read(newInput(nil, ".Files").child(t.lastText), nil), result.sh)
	}
	return derived(of.sh, result.sh)
}
