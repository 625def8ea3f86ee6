package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"
)

// printable spells out the characters that could drive a terminal or reorder
// its text. Charts and servers supply much of what is printed.
func printable(s string) string {
	var b strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// warnf prints a warning to stderr.
func (t *tool) warnf(format string, args ...any) {
	fmt.Fprintln(t.stderr, "Warning:", printable(fmt.Sprintf(format, args...)))
}

// sayf prints a line for people to stdout.
func (t *tool) sayf(format string, args ...any) {
	fmt.Fprintln(t.stdout, printable(fmt.Sprintf(format, args...)))
}

// table prints rows in aligned columns; the first row is usually the header.
func (t *tool) table(rows [][]string) error {
	w := tabwriter.NewWriter(t.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(strings.Join(strings.Fields(cell), " "))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// outputFormat is the value of -o.
type outputFormat string

const (
	formatTable outputFormat = "table"
	formatJSON  outputFormat = "json"
	formatYAML  outputFormat = "yaml"
)

func (f *outputFormat) register(flags *pflag.FlagSet) {
	*f = formatTable
	flags.VarP(f, "output", "o", "output format: table, json or yaml")
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(s string) error {
	switch format := outputFormat(s); format {
	case formatTable, formatJSON, formatYAML:
		*f = format
		return nil
	}
	return fmt.Errorf("want %s, %s or %s", formatTable, formatJSON, formatYAML)
}

// print writes data as JSON or YAML, or calls forPeople for the table format.
func (t *tool) print(format outputFormat, data any, forPeople func() error) error {
	switch format {
	case formatJSON:
		return json.NewEncoder(t.stdout).Encode(data)
	case formatYAML:
		text, err := yaml.Marshal(data)
		if err != nil {
			return err
		}
		_, err = t.stdout.Write(text)
		return err
	}
	return forPeople()
}
