package report

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"strings"
)

// MarkdownOptions configure [Report.WriteMarkdown].
type MarkdownOptions struct {
	// MaxBytes bounds the output, which says what it had to leave out. The
	// default, 60,000, fits a comment on GitHub. A negative value lifts the bound.
	MaxBytes int
}

// WriteMarkdown writes the report as GitHub-flavoured Markdown, each object's
// diff folded. Foreign text stands only in code, where it can neither link nor
// mention anyone.
func (r *Report) WriteMarkdown(w io.Writer, opts MarkdownOptions) error {
	if r == nil || w == nil {
		return errNothingToWrite
	}
	head := "### " + codeSpan(cmp.Or(r.title, "Changes")) + "\n\n**" + r.Summary() + "**"
	for _, fact := range r.facts {
		head += " · " + codeSpan(fact)
	}
	head += "\n\n"

	// Each part has a full form and a short one. All get the short form before
	// any gets the full one, so that one huge diff hides nothing else.
	var full, short []string
	addList := func(l list) {
		full = append(full, "#### "+l.Title+"\n\n"+fenced("text", strings.Join(l.Items, "\n")))
		short = append(short, fmt.Sprintf("#### %s\n\n%d, too long to show here.\n\n", l.Title, len(l.Items)))
	}
	if len(r.problems) > 0 {
		addList(list{"Problems", r.problems})
	}
	for _, l := range r.lists {
		addList(l)
	}
	for _, o := range r.objects {
		full = append(full, markdownObject(o))
		short = append(short, fmt.Sprintf("**%s** %s (too long to show here)\n\n", o.Verb.Word, codeSpan(o.Name)))
	}
	if opts.MaxBytes >= 0 {
		full = fit(full, short, cmp.Or(opts.MaxBytes, 60_000)-len(head))
	}
	_, err := io.WriteString(w, head+strings.Join(full, ""))
	return err
}

// fit chooses a form of each part so that together they take at most room bytes.
func fit(full, short []string, room int) []string {
	const rest = "… and %d more, left out for size.\n"
	room -= len(rest) + 10
	var chosen []string
	for i := range full {
		part := short[i]
		if len(full[i]) <= len(part) {
			part = full[i]
		}
		if room -= len(part); room < 0 {
			return append(chosen, fmt.Sprintf(rest, len(full)-i))
		}
		chosen = append(chosen, part)
	}
	for i := range chosen {
		if extra := len(full[i]) - len(chosen[i]); extra <= room {
			chosen[i], room = full[i], room-extra
		}
	}
	return chosen
}

func markdownObject(o object) string {
	var body []string
	for _, note := range o.Notes {
		body = append(body, "! "+strings.ReplaceAll(note, "\n", "\n! "))
	}
	for _, c := range o.Conflicts {
		body = append(body, "! conflict at "+c.String())
	}
	for _, f := range o.Fields {
		if f.Path != "" {
			body = append(body, "# "+strings.TrimSuffix(f.Path+"  ("+f.Note+")", "  ()"))
		}
		for _, l := range f.Lines {
			body = append(body, l.String())
		}
	}
	if len(body) == 0 {
		return fmt.Sprintf("**%s** %s\n\n", o.Verb.Word, codeSpan(o.Name))
	}
	summary := fmt.Sprintf("<b>%s</b> <code>%s</code>", o.Verb.Word, html.EscapeString(o.Name))
	if o.Source != "" {
		summary += " from <code>" + html.EscapeString(o.Source) + "</code>"
	}
	tag := "<details>"
	if len(o.Conflicts) > 0 {
		tag, summary = "<details open>", summary+", "+plural(len(o.Conflicts), "conflict")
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
