// Package config reads the file of `nkx serve`. Its fields are the flags of
// `nkx tunnel` under the same names, so it sets flags, and knows none of them.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// An Error is a fault at one place in the file.
type Error struct {
	Line int // from 1, or 0 if the fault is something missing from the file
	Err  error
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

// A File is the fields before the first table, and the tables [KIND.NAME].
type File struct {
	Top     Table
	Tunnels []Table // in the file's order
}

// A Table is some fields, which have not been checked yet.
type Table struct {
	Kind, Name string
	line       int
	fields     []field // in the file's order
}

type field struct {
	name  string
	value any
	line  int
}

// Read reads a file in UTF-8, or in UTF-16 with a byte-order mark.
func Read(name string, kinds []string) (*File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxFileBytes {
		return nil, errors.New("a configuration file has at most 1 MiB")
	}
	return parse(text, kinds)
}

func parse(text []byte, kinds []string) (*File, error) {
	var document map[string]any
	if err := toml.NewDecoder(bytes.NewReader(text)).Decode(&document); err != nil {
		return nil, syntaxError(text, err)
	}

	file, lines := new(File), findLines(text)
	form := fmt.Errorf("write each tunnel as [KIND.NAME], where KIND is one of %s", strings.Join(kinds, ", "))
	for _, top := range lines.fields(document) {
		tunnels, isTable := top.value.(map[string]any)
		isKind := slices.Contains(kinds, top.name)
		if !isKind && !isTable {
			file.Top.fields = append(file.Top.fields, top)
			continue
		} else if !isKind || len(tunnels) == 0 {
			return nil, &Error{top.line, form}
		}
		for _, tunnel := range lines.fields(tunnels, top.name) {
			values, ok := tunnel.value.(map[string]any)
			if !ok {
				return nil, &Error{tunnel.line, form}
			}
			file.Tunnels = append(file.Tunnels, Table{top.name, tunnel.name, tunnel.line, lines.fields(values, top.name, tunnel.name)})
		}
	}
	slices.SortStableFunc(file.Tunnels, func(a, b Table) int { return cmp.Compare(a.line, b.line) })
	return file, nil
}

func syntaxError(text []byte, err error) error {
	cause, line, column := strings.TrimPrefix(err.Error(), "toml: "), 0, 0
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		// Of a curly quote or a no-break space, the library names only the first byte.
		line, column = e.Position()
		rest := bytes.SplitN(text, []byte("\n"), line)[line-1][column-1:]
		if r, size := utf8.DecodeRune(rest); size > 1 {
			cause = fmt.Sprintf("%#U cannot stand here; type plain quotes and spaces", r)
		}
	}
	return &Error{line, errors.New("not valid TOML: " + cause)}
}

// Fault places err at the line of the named field, or else of the table.
func (t Table) Fault(name string, err error) error {
	if i := slices.IndexFunc(t.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return &Error{t.fields[i].line, err}
	}
	return &Error{t.line, err}
}
