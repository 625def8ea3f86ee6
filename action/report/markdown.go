package report

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/fairlead-sdk/fairlead/action"
)

// MarkdownOptions configure [Report.WriteMarkdown].
type MarkdownOptions struct {
	// MaxBytes limits the size of the output, which then says what was left out. The
	// least risky diffs are dropped first, and the names of deletions and refusals
	// last. The default, 60,000, fits a comment on GitHub. A negative value lifts the
	// bound, and gives the [Report.Full] report.
	MaxBytes int
}

// WriteMarkdown writes the report as GitHub-flavoured Markdown, each object's
// diff folded. Text from charts and objects appears only in code spans and
// blocks, where it can neither link nor mention anyone.
func (r *Report) WriteMarkdown(w io.Writer, opts MarkdownOptions) error {
	if r == nil || w == nil {
		return errNothingToWrite
	}
	var parts []part
	if r.parts != nil {
		parts = append(parts, part{full: "## " + codeSpan(cmp.Or(r.title, "Changes")) + "\n\n**" + r.Summary() + "**\n\n", rank: rankTitle})
	}
	for _, s := range (layout{full: opts.MaxBytes < 0}).sections(r) {
		parts = append(parts, markdownParts(s)...)
	}
	room := cmp.Or(opts.MaxBytes, 60_000)
	if room < 0 {
		room = math.MaxInt
	}
	_, err := io.WriteString(w, fit(parts, room))
	return err
}

func markdownParts(s section) []part {
	head := "### " + codeSpan(cmp.Or(s.Title, "Changes")) + "\n\n**" + s.Summary + "**"
	for _, fact := range s.Facts {
		head += " · " + codeSpan(fact)
	}
	parts := []part{{full: head + "\n\n", rank: rankTitle}}
	if len(s.Risks) > 0 {
		var full, short string
		for _, row := range s.Risks {
			item := fmt.Sprintf("- **%s**: %d", row.Risk, row.Count)
			full, short = full+item+" · "+codeSpan(row.What)+"\n", short+item+"\n"
		}
		parts = append(parts, part{full: full + "\n", short: short + "\n", rank: rankSummary})
	}
	addList := func(l list, rank int) {
		if len(l.Items) > 0 {
			parts = append(parts, part{full: "#### " + l.Title + "\n\n" + fenced("text", strings.Join(l.Items, "\n")),
				short: fmt.Sprintf("#### %s\n\n%d, too long to show here.\n\n", l.Title, len(l.Items)), rank: rank})
		}
	}
	addList(s.Images, rankSummary)
	for i, problem := range s.Problems {
		first, _, _ := strings.Cut(problem, "\n")
		p := part{full: fenced("text", problem), short: fenced("text", cut(first, 2*longLine)), rank: rankProblem, vital: 1}
		if i == 0 {
			p.full, p.short = "#### Problems\n\n"+p.full, "#### Problems\n\n"+p.short
		}
		parts = append(parts, p)
	}
	for _, e := range s.Entries {
		parts = append(parts, entryParts(e)...)
	}
	for _, l := range s.Lists {
		addList(l, rankList)
	}
	return parts
}

// entryParts gives the names of a large deletion parts of their own, so that as
// many as possible can be shown.
func entryParts(e *entry) (parts []part) {
	const chunk = 10
	label := "**" + e.Verb.Word + "** "
	if e.Refused {
		label = "**" + e.Verb.Word + ", refused** "
	}
	p := part{full: markdownEntry(e), short: label + codeSpan(e.Name) + " (too long to show here)\n\n", rank: e.rank(), objects: len(e.objects)}
	if !e.Vital {
		return []part{p}
	}
	if p.vital = 1; len(e.Names) == 0 {
		return []part{p}
	}
	if action.Risk(e.Risk) < action.RiskDelete { // the names may lack their kind
		label += codeSpan(e.Name) + ": "
	}
	for names := range slices.Chunk(e.Names, chunk) {
		parts = append(parts, part{full: label + codeSpan(strings.Join(names, ", ")) + "\n\n", rank: e.rank(), objects: len(names), vital: len(names)})
	}
	rest := *e
	if rest.Names = nil; rest.HasBody() {
		parts = append(parts, part{full: markdownEntry(&rest), short: p.short, rank: e.rank()})
	}
	return parts
}

func markdownEntry(e *entry) string {
	var body []string
	for _, names := range wrapped(e.Names) {
		body = append(body, "# "+names)
	}
	for _, note := range e.Notes {
		body = append(body, "! "+strings.ReplaceAll(note, "\n", "\n! "))
	}
	for _, c := range e.Conflicts {
		body = append(body, "! conflict at "+c.String())
	}
	for _, f := range e.Fields {
		if f.Path != "" {
			body = append(body, "# "+strings.TrimSuffix(f.Path+"  ("+f.Note+")", "  ()"))
		}
		for _, l := range f.Lines {
			body = append(body, l.String())
		}
	}
	var risk string
	if e.IsRisky() {
		risk = ": " + e.Risk.String()
	}
	if len(body) == 0 {
		return fmt.Sprintf("**%s** %s%s\n\n", e.Verb.Word, codeSpan(e.Name), risk)
	}
	summary := fmt.Sprintf("<b>%s</b> <code>%s</code>", e.Verb.Word, html.EscapeString(e.Name))
	if e.Source != "" {
		summary += " from <code>" + html.EscapeString(e.Source) + "</code>"
	}
	if summary += risk; e.Shares {
		summary += ", also has shared changes"
	}
	tag := "<details>"
	if len(e.Conflicts) > 0 {
		summary += ", " + plural(len(e.Conflicts), "conflict")
	}
	if len(e.Conflicts) > 0 || e.Vital {
		tag = "<details open>"
	}
	return tag + "<summary>" + summary + "</summary>\n\n" + fenced("diff", strings.Join(body, "\n")) + "</details>\n\n"
}

// backticks returns a run of at least n backticks, longer than any in text.
func backticks(text string, n int) string {
	run := 0
	for i := range len(text) {
		if run++; text[i] != '`' {
			run = 0
		}
		n = max(n, run+1)
	}
	return strings.Repeat("`", n)
}

func codeSpan(text string) string {
	mark := backticks(text, 1)
	if len(mark) > 1 {
		text = " " + text + " "
	}
	return mark + text + mark
}

func fenced(language, text string) string {
	mark := backticks(text, 3)
	return mark + language + "\n" + text + "\n" + mark + "\n\n"
}
