package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// commonWords are what Secrets hold beside credentials: user names, schemes,
// switches and the like. Manifests are full of them.
var commonWords = sync.OnceValue(func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(`true false null none yes no on off enable enabled disable disabled auto always never required
		require optional prefer default admin administrator root user username guest password secret secrets token key name host port path
		url uri http https grpc tcp udp tls ssl localhost local cluster svc internal external public private debug info warn warning error
		trace json yaml text prod production staging dev development test testing demo example main master primary replica standalone
		app apps application web api server client service system kube kubernetes helm config data database cache storage file files
		filesystem memory metrics monitoring logs backup type version value values image latest stable release namespace basic bearer
		standard read write all any postgres postgresql mysql mariadb redis mongodb kafka rabbitmq elastic elasticsearch minio nginx
		grafana prometheus sqlite begin end certificate rsa ec opaque etc var tmp usr bin lib opt home`) {
		words[word] = true
	}
	return words
})

var patterns = sync.OnceValue(func() (p struct{ number, urlPassword, setting *regexp.Regexp }) {
	// A small number, a quantity, a duration, a version or an IPv4 address.
	p.number = regexp.MustCompile(`^(-?\d{1,5}(\.\d+)?([a-zA-Z%]|[KMGT]i|ms)?|v?\d{1,4}(\.\d{1,4}){1,3})$`)
	p.urlPassword = regexp.MustCompile(`://[^/\s:@]*:(\S+)@`)
	p.setting = regexp.MustCompile(`([\w.-]+)["']?\s*[:=]\s*("[^"]+"|'[^']+'|[^\s"',;&{}]+)`)
	return p
})

// isOrdinary reports whether text is likely to stand elsewhere for other reasons.
func (s *Set) isOrdinary(text string) bool {
	if len(text) < minLength || s.public[text] || len(text) < 24 && patterns().number.MatchString(text) {
		return true
	}
	// A host name, a path or a setting such as "enabled: true" is as ordinary as its words.
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n:=./\"'{}[],", r) }) {
		isPort := len(word) <= 5 && strings.Trim(word, "0123456789") == "" && strings.HasSuffix(strings.TrimRight(strings.TrimSuffix(text, word), " "), ":")
		if word = strings.Trim(word, "-"); word != "" && !isPort && !s.public[word] && !commonWords()[strings.ToLower(word)] {
			return false
		}
	}
	return true
}

// isWords reports whether text has only letters and spaces.
func isWords(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && r != ' ' })
}

// credentialsIn picks them out of a line of a URL or a configuration file.
func credentialsIn(line string) []string {
	var found []string
	if strings.Contains(line, "@") {
		for _, m := range patterns().urlPassword.FindAllStringSubmatch(line, -1) {
			found = append(found, m[1])
		}
	}
	if strings.ContainsAny(strings.TrimRight(line, "="), ":=") {
		for _, m := range patterns().setting.FindAllStringSubmatch(line, -1) {
			if NamedLikeCredential(m[1]) {
				found = append(found, strings.Trim(m[2], `"'`))
			}
		}
	}
	if strings.ContainsAny(line, " :=@,;") {
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return !isAlphanumeric(r) }) {
			if looksGenerated(word) {
				found = append(found, word)
			}
		}
	}
	return found
}

// looksGenerated reports whether a word switches between small letters, capitals
// and digits more often than names do.
func looksGenerated(word string) bool {
	class := func(c byte) byte { return c >> 5 }
	switches := 0
	for i := 1; i < len(word); i++ {
		if class(word[i]) != class(word[i-1]) {
			switches++
		}
	}
	return len(word) >= 10 && (2*switches >= len(word) || switches >= 3 && strings.ContainsAny(word, "0123456789"))
}

// NamedLikeCredential reports whether a key's name says that it holds one.
func NamedLikeCredential(key string) bool {
	key = strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(key), "_", ""), "-", "")
	return !strings.HasPrefix(key, "existing") && slices.ContainsFunc(
		[]string{"password", "passwd", "passphrase", "token", "apikey", "privatekey", "secretkey", "accesskey", "encryptionkey", "signingkey", "masterkey",
			"clientsecret", "credentials"},
		func(word string) bool { return strings.HasSuffix(key, word) })
}
