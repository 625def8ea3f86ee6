package engine

import (
	"fmt"
	"net"
	"reflect"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/semver/v3"
	"github.com/Masterminds/sprig/v3"
)

// Sprig's functions by what the evaluator has to know of them. A name also
// stands for its "must" twin.
const (
	shallowFuncs = `and or not len index eq ne lt le gt ge include tpl required printf quote toString
		default empty coalesce all any ternary typeOf typeIs typeIsLike kindOf kindIs
		dict get set unset hasKey pluck keys values pick omit dig merge mergeOverwrite deepCopy
		list tuple append push prepend first rest last initial reverse compact concat chunk has
		trim trimSuffix trimPrefix trunc contains hasPrefix hasSuffix indent nindent`
	textualFuncs = `print println html js urlquery squote cat join toStrings sortAlpha toDecimal
		toYamlPretty toToml`
	escapingFuncs = `toYaml toYamlPretty toJson toPrettyJson toRawJson toToml html js urlquery`
	volatileFuncs = `now ago date dateInZone date_in_zone htmlDate htmlDateInZone durationRound
		randAlpha randAlphaNum randAscii randNumeric randBytes randInt shuffle uuidv4
		bcrypt htpasswd encryptAES genPrivateKey genCA genCAWithKey genSelfSignedCert
		genSelfSignedCertWithKey genSignedCert genSignedCertWithKey getHostByName lookup`
	inPlaceFuncs = `and or index required default coalesce ternary get set unset dig first last merge mergeOverwrite`
)

var standardFuncs = sync.OnceValue(func() map[string]*function {
	impls := sprig.GenericFuncMap()
	delete(impls, "env")
	delete(impls, "expandenv")
	for _, add := range []func(map[string]any){addBuiltins, addHelm, addText, addCollections, addFormats, addRegexps, addDurations} {
		add(impls)
	}
	funcs := make(map[string]*function, len(impls))
	for name, impl := range impls {
		funcs[name], _ = newFunction(name, impl)
	}
	for trait, names := range map[traits]string{
		shallow: shallowFuncs, textual: textualFuncs, escaping: escapingFuncs, volatile: volatileFuncs, inPlace: inPlaceFuncs,
		stopsAtTrue: "or", stopsAtFalse: "and",
	} {
		eachNamed(funcs, names, func(fn *function) { fn.traits |= trait })
	}
	for c, names := range costs {
		eachNamed(funcs, names, func(fn *function) { fn.cost = c })
	}
	for _, guards := range []map[string]guard{textGuards(), listGuards(), cryptoGuards()} {
		for names, g := range guards {
			eachNamed(funcs, names, func(fn *function) { fn.guard = g })
		}
	}
	return funcs
})

func mustName(name string) string { return "must" + strings.ToUpper(name[:1]) + name[1:] }

// addBuiltins adds what text/template itself offers. Sprig replaces "slice".
func addBuiltins(m map[string]any) {
	// The evaluator runs "and" and "or" itself; this gives their signature.
	lazy := func(first any, _ ...any) any { return first }
	m["and"], m["or"] = lazy, lazy
	m["not"] = func(v any) bool { return !truth(v) }
	m["len"], m["index"], m["call"] = (*Run).length, (*Run).index, (*Run).callValue
	m["eq"], m["lt"], m["le"] = (*Run).equalsAny, (*Run).less, (*Run).lessOrEqual
	m["ne"] = func(r *Run, a, b any) bool { return !r.equal(a, b) }
	m["gt"] = func(r *Run, a, b any) bool { return !r.lessOrEqual(a, b) }
	m["ge"] = func(r *Run, a, b any) bool { return !r.less(a, b) }
	m["print"] = func(_ *Run, args ...any) any { return fmt.Sprint(args...) }
	m["printf"], m["println"] = (*Run).printf, fmt.Sprintln
	m["html"], m["js"], m["urlquery"] = template.HTMLEscaper, template.JSEscaper, template.URLQueryEscaper
}

func addHelm(m map[string]any) {
	m["include"], m["tpl"] = (*Run).include, (*Run).tpl
	m["fail"] = (*Run).reject
	m["required"] = func(r *Run, message string, v any) any {
		if s, isString := v.(string); v == nil || isString && s == "" {
			return r.reject(message)
		}
		return v
	}
	m["lookup"] = func(r *Run, apiVersion, kind, namespace, name string) any {
		if r.lookup != nil {
			object, err := r.lookup(r.ctx, apiVersion, kind, namespace, name)
			if err != nil {
				panic(&Error{Message: err.Error(), Cause: err})
			}
			if object != nil {
				return r.deepCopy(object) // the caller may keep it in a cache
			}
		}
		return map[string]any{}
	}
	m["getHostByName"] = func(r *Run, name string) (string, error) {
		if !r.engine.dns {
			return "", nil
		}
		addresses, err := net.DefaultResolver.LookupHost(r.ctx, name)
		if err != nil {
			return "", err
		}
		return addresses[0], nil
	}
	m["semverCompare"] = (*Run).semverCompare
	m["typeOf"] = typeName
	m["typeIs"] = func(name string, v any) bool { return name == typeName(v) }
	m["typeIsLike"] = func(name string, v any) bool { return name == typeName(v) || "*"+name == typeName(v) }
}

func (r *Run) semverCompare(constraint, version string) bool {
	ok, err := r.engine.versions.get([2]string{constraint, version}, func() (bool, int, error) {
		r.step(32 + 4*min(len(constraint), semver.MaxConstraintLen))
		c, err := semver.NewConstraint(constraint)
		if err != nil {
			return false, 0, err
		}
		v, err := semver.NewVersion(version)
		return err == nil && c.Check(v), len(constraint) + len(version), err
	})
	r.check(err)
	return ok
}

// typeName gives the built-in objects the type names that they have in Helm,
// since charts test for them.
func typeName(v any) string {
	switch v.(type) {
	case nil:
		return "<nil>"
	case Values:
		return "common.Values"
	case *Capabilities:
		return "*common.Capabilities"
	case KubeVersion:
		return "common.KubeVersion"
	case VersionSet:
		return "common.VersionSet"
	case Files:
		return "engine.files"
	}
	return reflect.TypeOf(v).String()
}
