package repo

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/fairlead-sdk/fairlead/chart/internal/versions"
)

// SearchOptions tunes [Search] and [SearchSaved].
type SearchOptions struct {
	// Regexp reads the term as a regular expression.
	Regexp bool
	// Version is the range to search. Empty means all but prereleases.
	Version string
	// AllVersions lists every version in the range, not only the newest.
	AllVersions bool
}

// Match is a result of [Search].
type Match struct {
	// Reference is "repository/chart".
	Reference string
	Entry     Entry
}

// Search looks for term, in any case, in the name, description and keywords of
// the charts in indexes, whose keys are the repositories' names. A match in the
// chart's name ranks first. The empty term matches everything.
func Search(indexes map[string]*Index, term string, opts SearchOptions) ([]Match, error) {
	q, err := newQuery(term, opts)
	if err != nil {
		return nil, err
	}
	return q.matches(indexes), nil
}

// SearchSaved is [Search] over the indexes that are saved under dir. It parses
// only the entries that can be results, and of those only Name, Version,
// AppVersion, Description, Keywords and Deprecated, which is many times faster
// than reading each index first. Warnings report indexes and entries that could
// not be read.
func SearchSaved(ctx context.Context, dir string, repositories []Repository, term string, opts SearchOptions) (matches []Match, warnings []string, err error) {
	q, err := newQuery(term, opts)
	if err != nil {
		return nil, nil, err
	}
	indexes := map[string]*Index{}
	for _, r := range repositories {
		path, err := r.indexPath(dir)
		if err == nil {
			indexes[r.Name], err = readFile(ctx, path, q.selector(r.Name))
		}
		switch index := indexes[r.Name]; {
		case ctx.Err() != nil:
			return nil, nil, ctx.Err()
		case err != nil:
			warnings = append(warnings, fmt.Sprintf("repository %q was not searched; try updating it: %v", r.Name, err))
		case len(index.Skipped) > 0:
			warnings = append(warnings, fmt.Sprintf("repository %q: invalid entries skipped: %d, such as %s", r.Name, len(index.Skipped), index.Skipped[0]))
		}
	}
	return q.matches(indexes), warnings, nil
}

type query struct {
	pattern     *regexp.Regexp
	within      versions.Range
	allVersions bool
}

func newQuery(term string, opts SearchOptions) (q query, err error) {
	if !opts.Regexp {
		term = regexp.QuoteMeta(term)
	}
	if q.pattern, err = regexp.Compile("(?i)" + term); err != nil {
		return query{}, fmt.Errorf("search term: %w", err)
	}
	q.allVersions = opts.AllVersions
	q.within, err = versions.Parse(opts.Version)
	return q, err
}

// covers reports whether an entry is among those that are searched.
func (q query) covers(e Entry) bool { return !e.Removed && q.within.Contains(e.Version) }

// rank is 1 for the best kind of match, and 0 for none.
func (q query) rank(repository, name string, e Entry) int {
	fields := append([]string{name, repository + "/" + name, e.Description}, e.Keywords...)
	return 1 + min(slices.IndexFunc(fields, q.pattern.MatchString), 3)
}

func (q query) matches(indexes map[string]*Index) []Match {
	var matches []Match
	ranks := map[string]int{}
	for repository, index := range indexes {
		if index == nil {
			continue
		}
		for name, entries := range index.Entries {
			reference := repository + "/" + name
			for _, e := range entries {
				if !q.covers(e) {
					continue
				}
				if rank := q.rank(repository, name, e); rank > 0 {
					ranks[reference] = cmp.Or(ranks[reference], rank)
					matches = append(matches, Match{reference, e})
				}
				if !q.allVersions {
					break
				}
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int {
		return cmp.Or(ranks[a.Reference]-ranks[b.Reference], cmp.Compare(a.Reference, b.Reference))
	})
	return matches
}

var searchFields = []string{"name", "version", "appVersion", "description", "keywords", "deprecated", "removed"}

// selector leaves out the entries that [query.matches] would pass over.
func (q query) selector(repository string) selector {
	want := selecting(nil)
	want.entries, want.fields = q.newest, searchFields
	if q.allVersions {
		want.entries = func(name string, candidates []candidate) []Entry { return q.matching(repository, name, candidates) }
	}
	return want
}

// newest parses from the newest version down until one is covered, and parses
// whatever does not show its version.
func (q query) newest(_ string, candidates []candidate) (entries []Entry) {
	type outlined struct {
		candidate
		version string
	}
	sorted := make([]outlined, len(candidates))
	for i, c := range candidates {
		sorted[i] = outlined{c, c.outline().version}
	}
	versions.Sort(sorted, func(c outlined) string { return c.version })
	for _, c := range sorted {
		if versions.Valid(c.version) && (len(entries) > 0 || !q.within.Contains(c.version)) {
			continue
		}
		if e, ok := c.parse(); ok && q.covers(e) {
			entries = append(entries, e)
		}
	}
	return entries
}

// matching parses only one of the versions that fail to match with the same
// description and keywords, which a chart seldom changes.
func (q query) matching(repository, name string, candidates []candidate) (entries []Entry) {
	misses := map[string]bool{}
	for _, c := range candidates {
		o := c.outline()
		if misses[o.about] || versions.Valid(o.version) && !q.within.Contains(o.version) {
			continue
		}
		switch e, ok := c.parse(); {
		case !ok:
		case q.rank(repository, name, e) > 0:
			entries = append(entries, e)
		case o.about != "":
			misses[o.about] = true
		}
	}
	return entries
}
