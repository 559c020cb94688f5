package lab

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A field's value is a string, a bool or a number; nil and NaN are unknown.
type field struct {
	name  string
	value any
}

// A record is one line of output: fields for programs, cells for people.
type record struct{ fields, cells []field }

// A printer writes records of one shape.
type printer struct {
	print func(record) error
	flush func() error
}

func (p *printer) printAll(records []record) error {
	for _, r := range records {
		if err := p.print(r); err != nil {
			return err
		}
	}
	return p.flush()
}

// maxLines bounds output that is kept in memory until it is whole.
const maxLines = 100_000

// newPrinter writes to standard output in the format that the flags chose.
func (l *lab) newPrinter() *printer {
	out := l.progress.clearing(l.stdout)
	switch {
	case l.json:
		return jsonPrinter(out)
	case l.csv:
		return csvPrinter(out)
	}
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	p := rowPrinter(func(r record) []field { return r.cells }, "-", func(row []string, _ bool) error {
		_, err := fmt.Fprintln(w, strings.Join(row, "\t"))
		return err
	})
	p.flush = func() error {
		errAlign := w.Flush()
		_, err := io.WriteString(out, table.String())
		return cmp.Or(errAlign, err)
	}
	return p
}

func jsonPrinter(out io.Writer, first ...field) *printer {
	return &printer{flush: nothing, print: func(r record) error {
		var members []string
		for _, f := range append(first[:len(first):len(first)], r.fields...) {
			value, err := json.Marshal(known(f.value))
			if err != nil {
				return err
			}
			members = append(members, fmt.Sprintf("%q:%s", f.name, value))
		}
		_, err := fmt.Fprintf(out, "{%s}\n", strings.Join(members, ","))
		return err
	}}
}

func csvPrinter(out io.Writer) *printer {
	w := csv.NewWriter(out)
	return rowPrinter(func(r record) []field { return r.fields }, "", func(row []string, _ bool) error {
		return w.WriteAll([][]string{row})
	})
}

func markdownPrinter(out io.Writer) *printer {
	return rowPrinter(func(r record) []field { return r.cells }, "-", func(row []string, header bool) error {
		line := "| " + strings.Join(row, " | ") + " |\n"
		if header {
			line += strings.Repeat("|---", len(row)) + "|\n"
		}
		_, err := io.WriteString(out, line)
		return err
	})
}

// rowPrinter writes the names of the first record, then the values of each.
func rowPrinter(choose func(record) []field, unknown string, write func(row []string, header bool) error) *printer {
	begun := false
	return &printer{flush: nothing, print: func(r record) error {
		var names, values []string
		for _, f := range choose(r) {
			names, values = append(names, f.name), append(values, text(f.value, unknown))
		}
		if !begun {
			if err := write(names, true); err != nil {
				return err
			}
			begun = true
		}
		return write(values, false)
	}}
}

func nothing() error { return nil }

func known(value any) any {
	if x, ok := value.(float64); ok && (math.IsNaN(x) || math.IsInf(x, 0)) {
		return nil
	}
	return value
}

func text(value any, unknown string) string {
	switch value := known(value).(type) {
	case nil:
		return unknown
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

// percent never rounds to 0% or 100% what is not.
func percent(p float64) string {
	switch {
	case math.IsNaN(p):
		return "-"
	case p == 0 || p == 1:
		return fmt.Sprintf("%.0f%%", 100*p)
	}
	return fmt.Sprintf("%.*f%%", max(1, int(math.Ceil(-math.Log10(100*min(p, 1-p))))), 100*p)
}

// when is value if that applies, and else unknown.
func when(applies bool, value any) any {
	if !applies {
		return nil
	}
	return value
}

func unlessZero[T comparable](value T) any {
	var zero T
	return when(value != zero, value)
}

// withError is a value and its standard error, to the digits that mean something.
func withError(value, stderr float64) any {
	if !(stderr > 0) {
		return value
	}
	digits := max(0, int(math.Ceil(-math.Log10(stderr))))
	return fmt.Sprintf("%.*f ± %.*f", digits, value, digits, stderr)
}

// cell marks a lower bound as one.
func (e estimate) cell() any {
	if e.open {
		return "≥ " + text(math.Floor(e.value), "")
	}
	return e.value
}

func (e estimate) meanCell() any {
	if e.open {
		return e.cell()
	}
	return withError(e.value, e.stderr())
}

func (e estimate) rateCell() string {
	cell := fmt.Sprintf("%s (%s to %s)", percent(e.value), percent(e.low), percent(e.high))
	if e.open {
		return "≥ " + cell
	}
	return cell
}
