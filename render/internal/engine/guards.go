package engine

import (
	"math"
	"reflect"
	"strings"
)

// guards returns the checks for functions whose result or cost can be far
// greater than their arguments. Each runs before its function allocates.
func guards() map[string]func(*Run, []any) {
	number := func(v any) float64 { return float64(v.(int)) }
	length := func(v any) float64 {
		if rv := reflect.ValueOf(v); rv.Kind() == reflect.String || rv.Kind() == reflect.Slice || rv.Kind() == reflect.Map {
			return float64(rv.Len())
		}
		return 0
	}
	g := map[string]func(*Run, []any){}
	add := func(names string, guard func(*Run, []any)) {
		for name := range strings.FieldsSeq(names) {
			g[name] = guard
		}
	}
	add("repeat", func(r *Run, a []any) { r.needBytes(number(a[0]) * length(a[1])) })
	add("randBytes", func(r *Run, a []any) { r.needBytes(number(a[0]) * 4 / 3) })
	add("randAlpha randAlphaNum randAscii randNumeric", func(r *Run, a []any) {
		r.needBytes(number(a[0]) * 4) // they work on runes
		r.work(number(a[0]) / 2)
	})
	add("shuffle", func(r *Run, a []any) { r.work(length(a[0]) / 2) })
	add("until", func(r *Run, a []any) { r.needItems(math.Abs(number(a[0]))) })
	add("untilStep", func(r *Run, a []any) { r.needSequence(number(a[0]), number(a[1]), number(a[2])) })
	add("seq", func(r *Run, a []any) {
		switch len(a) {
		case 1:
			r.needItems(math.Abs(number(a[0])))
		case 2:
			r.needSequence(number(a[0]), number(a[1]), math.Copysign(1, number(a[1])-number(a[0])))
		case 3:
			r.needSequence(number(a[0]), number(a[2]), number(a[1]))
		}
	})
	add("replace", func(r *Run, a []any) {
		if growth := length(a[1]) - length(a[0]); growth > 0 {
			r.needBytes(length(a[2]) + growth*float64(strings.Count(a[2].(string), a[0].(string))))
		}
	})
	add("wrapWith", func(r *Run, a []any) { r.needBytes(length(a[2]) / max(number(a[0]), 1) * length(a[1])) })
	add("join", func(r *Run, a []any) {
		if _, isText := a[1].(string); !isText {
			r.needBytes(length(a[0]) * length(a[1]))
		}
	})
	add("split splitList splitn", func(r *Run, a []any) {
		parts := float64(strings.Count(a[len(a)-1].(string), a[0].(string)))
		if n, limited := a[1].(int); limited && n >= 0 {
			parts = min(parts, float64(n))
		}
		r.needItems(parts)
	})
	add("concat keys", func(r *Run, a []any) {
		total := 0.0
		for _, list := range a {
			total += length(list)
		}
		r.needItems(total)
	})
	add("uniq", func(r *Run, a []any) { r.work(length(a[0]) * length(a[0]) / 32) })
	add("without", func(r *Run, a []any) { r.work(length(a[0]) * float64(len(a)) / 16) })
	add("fromYaml fromYamlArray fromJson fromJsonArray", func(r *Run, a []any) { r.needDocument(a[0].(string)) })
	add("fromToml", func(r *Run, a []any) { r.needTOML(a[0].(string)) })
	add("bcrypt htpasswd derivePassword genPrivateKey genCA genSelfSignedCert genSignedCert", func(r *Run, _ []any) { r.work(50_000) })
	add("lookup getHostByName genCAWithKey genSelfSignedCertWithKey genSignedCertWithKey", func(r *Run, _ []any) { r.work(1000) })
	return g
}

// work counts the steps that a slow call is about to be worth.
func (r *Run) work(steps float64) { r.step(int(max(0, min(steps, 1<<30)))) }

func (r *Run) needSequence(start, stop, step float64) {
	if math.Abs(stop)+math.Abs(step) >= math.MaxInt {
		r.needItems(math.Inf(1)) // the counter would wrap around, and never reach stop
	}
	if step != 0 {
		r.needItems((stop - start) / step)
	}
}

func (r *Run) needDocument(text string) {
	r.work(float64(len(text)) / 32)
	if r.limits.TooManyNodes(text) {
		r.needItems(math.Inf(1))
	}
}

// TooManyNodes reports whether a YAML or JSON text may hold more than
// l.Items nodes. A parser takes some hundred bytes for each.
func (l Limits) TooManyNodes(text string) bool {
	return len(text) > l.Items && strings.Count(text, "\n")+strings.Count(text, ",")+strings.Count(text, "- ") > l.Items
}

// needTOML bounds nesting by the signs that can cause it, since the TOML parser
// has no limit of its own.
func (r *Run) needTOML(text string) {
	r.needDocument(text)
	const most = 5000
	deep := strings.Count(text, "[") > 10*most || strings.Count(text, "{") > most
	for line := range strings.Lines(text) {
		deep = deep || strings.Count(line, ".") > most
	}
	if deep {
		r.exceed("", "the possible nesting of a TOML text", most)
	}
}
