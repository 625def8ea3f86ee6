package chart

import (
	"fmt"
	"path"
	"strings"

	"github.com/fairlead-sdk/fairlead/internal/limit"
)

// maxPatterns bounds the time of a walk, in which each file meets each pattern.
const maxPatterns = 2000

// ignoreRules are the patterns of a .helmignore file.
type ignoreRules []ignoreRule

type ignoreRule struct {
	pattern   string
	keep      bool // written with "!"
	dirsOnly  bool // written with a final slash
	wholePath bool // written with any other slash; else it matches a base name
}

func parseIgnore(data []byte) (ignoreRules, error) {
	var rules ignoreRules
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if len(rules) == maxPatterns {
			return nil, &FileError{File: ignoreFile, Line: number, Err: limit.Exceeded("the number of patterns", maxPatterns)}
		}
		var r ignoreRule
		r.pattern, r.keep = strings.CutPrefix(line, "!")
		r.pattern, r.dirsOnly = strings.CutSuffix(r.pattern, "/")
		r.wholePath = strings.Contains(r.pattern, "/")
		r.pattern = strings.TrimPrefix(r.pattern, "/")
		if strings.Contains(line, "**") {
			return nil, &FileError{File: ignoreFile, Line: number, Err: fmt.Errorf("pattern %q: ** is not supported", line)}
		}
		if _, err := path.Match(r.pattern, ""); err != nil {
			return nil, &FileError{File: ignoreFile, Line: number, Err: fmt.Errorf("pattern %q: %w", line, err)}
		}
		rules = append(rules, r)
	}
	return rules, nil
}

// match reports whether a file is left out. The last pattern that fits decides.
func (rules ignoreRules) match(name string, isDir bool) bool {
	dir, base := path.Split(name)
	if dir == templatesDir && base[0] == '.' {
		return true
	}
	ignored := false
	for _, r := range rules {
		subject := base
		if r.wholePath {
			subject = name
		}
		if ok, _ := path.Match(r.pattern, subject); ok && (isDir || !r.dirsOnly) {
			ignored = !r.keep
		}
	}
	return ignored
}
