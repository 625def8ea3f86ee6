package engine

import "strings"

// cost says how the time of a call grows with its arguments. A call is charged
// that many steps before it runs, and its result is counted afterwards. Where a
// call can take more time or memory than that, it has a guard too, or counts its
// own steps as it goes.
type cost struct {
	bytesPerStep int // 0 if the length of a text does not matter
	stepsPerItem int // besides the steps of measuring maps and lists
	growth       int // times their size that the arguments must fit into Limits.Size
}

var (
	constant = cost{}
	// copying is one pass at about the speed of memory.
	copying = cost{bytesPerStep: bytesPerStep}
	// encoding looks at each byte, and at each item through reflection.
	encoding = cost{bytesPerStep: 64, stepsPerItem: 1}
	// parsing allocates for each word or rune.
	parsing = cost{bytesPerStep: 16, stepsPerItem: 4}
	// scanning is parsing that makes runes, escapes or an error message of its
	// whole text, and so holds several times as much.
	scanning = cost{bytesPerStep: 16, stepsPerItem: 4, growth: 4}
)

// costs has every standard function. A name also stands for its "must" twin.
var costs = map[cost]string{
	constant: `and or not len default empty coalesce all any ternary required typeOf kindOf plural hello now uuidv4
		list tuple first last append push prepend rest initial reverse compact concat chunk slice values keys
		merge mergeOverwrite deepCopy until untilStep seq randInt randAlpha randAlphaNum randAscii randNumeric randBytes`,
	copying: `eq ne lt le gt ge index call include tpl fail lookup getHostByName typeIs typeIsLike kindIs
		dict get set unset hasKey pluck pick omit dig printf toString repeat
		trim trimSuffix trimPrefix trunc substr abbrev abbrevboth contains hasPrefix hasSuffix indent nindent
		replace split splitn splitList sha1sum sha256sum sha512sum adler32sum b64enc b64dec isAbs osIsAbs
		regexMatch regexFind regexFindAll regexSplit regexReplaceAll regexReplaceAllLiteral`,
	encoding: `print println cat squote join quote toStrings toYaml toJson toPrettyJson toRawJson upper lower trimAll trimall b32enc b32dec
		base dir clean ext osBase osDir osClean osExt regexQuoteMeta encryptAES decryptAES
		has uniq without deepEqual semver semverCompare`,
	parsing: `fromYaml fromYamlArray fromJson fromJsonArray fromToml toYamlPretty toToml sortAlpha wrap wrapWith`,
	scanning: `html js urlquery urlParse urlJoin title untitle swapcase initials nospace shuffle snakecase camelcase kebabcase
		atoi int int64 float64 toDecimal add add1 sub mul div mod max min biggest maxf minf ceil floor round
		addf add1f subf mulf divf
		date dateInZone date_in_zone htmlDate htmlDateInZone dateModify date_modify must_date_modify toDate ago unixEpoch
		duration durationRound mustToDuration durationNanoseconds durationMicroseconds durationMilliseconds durationSeconds
		durationMinutes durationHours durationDays durationWeeks durationRoundTo durationTruncateTo
		bcrypt htpasswd derivePassword genPrivateKey buildCustomCert
		genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey`,
}

// eachNamed calls visit for each listed function, and for its "must" twin.
func eachNamed(funcs map[string]*function, names string, visit func(*function)) {
	for name := range strings.FieldsSeq(names) {
		visit(funcs[name])
		if twin := funcs[mustName(name)]; twin != nil {
			visit(twin)
		}
	}
}

// charge counts the steps of a call, and returns the length of its longest text.
func (r *Run) charge(fn *function, args []any) (longest int) {
	var s size
	for _, arg := range args {
		if text, ok := arg.(string); ok {
			s.bytes, longest = s.bytes+len(text), max(longest, len(text))
		}
	}
	if fn.traits&shallow == 0 {
		s = (&walk{run: r, escaping: fn.traits&escaping != 0}).all(args)
	}
	if fn.cost.bytesPerStep > 0 {
		r.needBytes(float64(s.bytes) * float64(fn.cost.growth))
		r.step(s.bytes/fn.cost.bytesPerStep + (s.items+len(args)/4)*fn.cost.stepsPerItem)
	}
	return longest
}
