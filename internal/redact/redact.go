// Package redact finds secrets in text, trees and errors, and hides them. It is
// the one place that decides what counts as a secret, and how it may be spelled.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The texts that stand in for a secret. Before and After show that it changes.
const (
	Marker = "(hidden)"
	Before = "(hidden, before)"
	After  = "(hidden, after)"
)

const (
	// minLength is the length under which a text turns up by chance.
	minLength = 4
	// distinctive is the length from which a secret is hidden inside a word too.
	distinctive = 6
	// indexed is the most leading bytes by which a spelling is looked up.
	indexed = 8
)

// Set holds secrets in all their spellings. The zero value and nil are empty.
// Once filled, it may be read concurrently. Finding takes time in proportion to
// the text, however many secrets there are.
type Set struct {
	spellings map[string]spelling
	// lengths holds those of the spellings that start with a key, the longest first.
	lengths map[string][]int
	// starts has a bit for the hash of each spelling's first minLength bytes, and
	// short is set for the first byte of any that has fewer.
	starts *[1 << 12]uint64
	short  [256]bool
	public map[string]bool
	added  map[string]bool
}

type spelling struct {
	// wholeWord leaves it where it is part of a longer word.
	wholeWord bool
	// inKeys hides it in the names of fields too.
	inKeys bool
}

// Empty reports whether the set hides nothing.
func (s *Set) Empty() bool { return s == nil || len(s.spellings) == 0 }

// Public says that a name, and each run of its words, is shown in any case. Add
// passes them over from then on.
func (s *Set) Public(name string) {
	if s.public == nil {
		s.public = map[string]bool{}
	}
	if s.public[name] || len(name) > 253 {
		return
	}
	bounds := []int{-1}
	for i := range len(name) {
		if name[i] == '-' || name[i] == '.' {
			bounds = append(bounds, i)
		}
	}
	bounds = append(bounds, len(name))
	for i, start := range bounds {
		for _, end := range bounds[i+1:] {
			s.public[name[start+1:end]] = true
		}
	}
}

// Add hides a secret, its lines and the credentials within it, except for those
// that are so ordinary that hiding them would garble other text.
func (s *Set) Add(secret string) {
	if s.added[secret] {
		return
	} else if s.added == nil {
		s.added = map[string]bool{}
	}
	s.added[secret] = true
	if !utf8.ValidString(secret) {
		s.put(base64.StdEncoding.EncodeToString([]byte(secret)), spelling{})
		return
	}
	s.addUnlessOrdinary(secret, false)
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) < len(secret) && !strings.HasSuffix(line, ":") && !s.isOrdinary(line) {
			s.putQuoted(line, spelling{wholeWord: isWords(line)})
		}
		for _, part := range credentialsIn(line) {
			s.addUnlessOrdinary(part, false)
		}
	}
}

// AddPieces is Add for a secret that was written into YAML without quotes, which
// may have cut it into keys and values.
func (s *Set) AddPieces(secret string) {
	s.Add(secret)
	if !BreaksYAML(secret) {
		return
	}
	for _, piece := range strings.FieldsFunc(secret, func(r rune) bool { return strings.ContainsRune("\n:,#{}[]\"'", r) }) {
		s.addUnlessOrdinary(strings.TrimPrefix(strings.TrimSpace(piece), "- "), true)
	}
}

// BreaksYAML reports whether text, unquoted, may be read as more than one scalar.
func BreaksYAML(text string) bool {
	return strings.ContainsAny(strings.TrimSpace(text), "\n,{}[]\"'") || strings.Contains(text, ": ") || strings.Contains(text, " #")
}

// Force hides a secret however ordinary it is. A short one is hidden only where
// it is a word of its own.
func (s *Set) Force(secret string) {
	s.Add(secret)
	if text := strings.TrimSpace(secret); text != "" {
		s.spell(secret, spelling{wholeWord: len(text) < distinctive, inKeys: len(text) >= distinctive})
	}
}

func (s *Set) addUnlessOrdinary(secret string, inKeys bool) {
	if text := strings.TrimSpace(secret); !s.isOrdinary(text) {
		words := isWords(text)
		s.spell(secret, spelling{wholeWord: len(text) < distinctive || words && len(text) < 2*distinctive, inKeys: inKeys || !words})
	}
}

// spell adds a secret as templates, encoders and the API server may write it.
func (s *Set) spell(secret string, how spelling) {
	text := strings.TrimSpace(secret)
	s.putQuoted(text, how)
	s.put(base64.StdEncoding.EncodeToString([]byte(secret)), spelling{wholeWord: len(secret) < distinctive})
	if strings.Contains(text, "\n") {
		return // its lines are hidden singly
	}
	for _, escaped := range []string{url.QueryEscape(text), url.PathEscape(text), strings.ReplaceAll(text, "'", "''")} {
		s.put(escaped, how)
	}
	// Within a longer text, its base64 depends on where it starts.
	for shift := 0; shift < 3 && len(text) >= indexed; shift++ {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), text...))
		s.put(encoded[(shift*8+5)/6:(shift+len(text))*8/6], spelling{})
	}
}

// putQuoted adds text as it is, and as Go, JSON, and Go around JSON quote it.
func (s *Set) putQuoted(text string, how spelling) {
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	encoded, _ := json.Marshal(text) // every string has a JSON form
	inJSON := inner(string(encoded))
	for _, quoted := range []string{text, inner(strconv.Quote(text)), inJSON, inner(strconv.Quote(inJSON))} {
		s.put(quoted, how)
	}
}

func (s *Set) put(text string, how spelling) {
	if text == "" {
		return
	} else if s.spellings == nil {
		s.spellings, s.lengths, s.starts = map[string]spelling{}, map[string][]int{}, new([1 << 12]uint64)
	}
	if old, known := s.spellings[text]; known {
		s.spellings[text] = spelling{old.wholeWord && how.wholeWord, old.inKeys || how.inKeys}
		return
	}
	s.spellings[text] = how
	if len(text) < minLength {
		s.short[text[0]] = true
	} else {
		s.starts[hash(text)/64] |= 1 << (hash(text) % 64)
	}
	if len(text) >= indexed {
		lengths := s.lengths[text[:indexed]]
		if i, found := slices.BinarySearchFunc(lengths, len(text), func(a, b int) int { return b - a }); !found {
			s.lengths[text[:indexed]] = slices.Insert(lengths, i, len(text))
		}
	}
}

// lengthAt returns the length of the longest secret that starts at text[at], or 0.
func (s *Set) lengthAt(text string, at int, isKey bool) int {
	matches := func(n int) bool {
		if at+n > len(text) {
			return false
		}
		how, found := s.spellings[text[at:at+n]]
		return found && (how.inKeys || !isKey) && (!how.wholeWord || !insideWord(text, at, at+n))
	}
	if at+indexed <= len(text) {
		for _, n := range s.lengths[text[at:at+indexed]] {
			if matches(n) {
				return n
			}
		}
	}
	for n := indexed - 1; n > 0; n-- {
		if matches(n) {
			return n
		}
	}
	return 0
}

// replace puts marker's answer in place of each stretch of secrets.
func (s *Set) replace(text string, isKey bool, marker func(secret string) string) string {
	if s.Empty() {
		return text
	}
	var out strings.Builder
	start, end := 0, 0 // the stretch that has yet to be written
	for at := 0; at < len(text); at++ {
		if text[at] == '(' && at >= end { // text may be masked twice
			if n := markerAt(text[at:]); n > 0 {
				at += n - 1
				continue
			}
		}
		if !s.mayStart(text[at:]) {
			continue
		}
		n := s.lengthAt(text, at, isKey)
		if n == 0 {
			continue
		}
		if at > end || end == 0 {
			if end > 0 {
				out.WriteString(marker(text[start:end]))
			}
			out.WriteString(text[end:at])
			start = at
		}
		// Only a secret that starts near the end of this one is looked for within it.
		end = max(end, at+n)
		at = max(at, at+n-4*indexed)
	}
	if end == 0 {
		return text
	}
	return out.String() + marker(text[start:end]) + text[end:]
}

// markerAt returns the length of the marker that text starts with, or 0.
func markerAt(text string) int {
	for _, marker := range []string{Marker, Before, After} {
		if strings.HasPrefix(text, marker) {
			return len(marker)
		}
	}
	return 0
}

func plainMarker(string) string { return Marker }

// Text returns text without the secrets.
func (s *Set) Text(text string) string { return s.replace(text, false, plainMarker) }

// Key is Text for the name or path of a field, in which plain words stay.
func (s *Set) Key(name string) string { return s.replace(name, true, plainMarker) }

// Found returns the stretches of the texts that Text would hide, sorted.
func (s *Set) Found(texts ...string) []string {
	var found []string
	for _, text := range texts {
		s.replace(text, false, func(secret string) string { found = append(found, secret); return "" })
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func insideWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	escaped := start >= 2 && text[start-2] == '\\' // as after \n in quoted text
	return isAlphanumeric(before) && !escaped || isAlphanumeric(after)
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// Within returns the candidates that text holds, as they are or escaped. It
// reads text once, however many there are.
func Within(text string, candidates []string) map[string]bool {
	var all Set
	spelled := map[string][]string{}
	for _, candidate := range slices.Compact(slices.Sorted(slices.Values(candidates))) {
		trimmed := strings.TrimSpace(candidate)
		if len(trimmed) < minLength {
			continue
		}
		encoded, _ := json.Marshal(trimmed) // every string has a JSON form
		for _, form := range []string{trimmed, string(encoded[1 : len(encoded)-1]), url.QueryEscape(trimmed), base64.StdEncoding.EncodeToString([]byte(candidate))} {
			all.put(form, spelling{})
			spelled[form] = append(spelled[form], candidate)
		}
	}
	found := map[string]bool{}
	for at := 0; at < len(text) && !all.Empty(); at++ {
		if !all.mayStart(text[at:]) {
			continue
		}
		for n := all.lengthAt(text, at, false); n > 0; n = all.lengthAt(text[:at+n-1], at, false) {
			for _, candidate := range spelled[text[at:at+n]] {
				found[candidate] = true
			}
		}
	}
	return found
}

// mayStart rules out most places without a look-up.
func (s *Set) mayStart(text string) bool {
	return s.short[text[0]] || len(text) >= minLength && s.starts[hash(text)/64]&(1<<(hash(text)%64)) != 0
}

// hash maps the first minLength bytes to 18 bits.
func hash(text string) uint32 {
	return (uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24) * 2654435761 >> 14
}
