package config

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// maxDepth is the length of the longest path: a kind, a name and a field.
const maxDepth = 3

// lines has the line on which each path of keys first appears. Decoding loses that.
type lines map[[maxDepth]string]int

// findLines needs a valid document.
func findLines(text []byte) lines {
	var p unstable.Parser
	p.Reset(text)
	found, line, counted := lines{}, 1, 0
	var table []string
	for p.NextExpression() {
		e := p.Expression()
		var path []string
		if e.Kind == unstable.KeyValue {
			path = slices.Clone(table)
		}
		for keys := e.Key(); keys.Next() && len(path) < maxDepth; {
			offset := int(keys.Node().Raw.Offset)
			line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset
			if path = append(path, string(keys.Node().Data)); found[pathKey(path)] == 0 {
				found[pathKey(path)] = line
			}
		}
		if e.Kind != unstable.KeyValue {
			table = path
		}
	}
	return found
}

func pathKey(path []string) (key [maxDepth]string) {
	copy(key[:], path)
	return key
}

// fields lists the values of the table at a path, in the file's order. Those of
// an inline table get that table's line.
func (l lines) fields(values map[string]any, path ...string) (fields []field) {
	for name, value := range values {
		f := field{name: name, value: value}
		for at := append(slices.Clone(path), name); f.line == 0 && len(at) > 0; at = at[:len(at)-1] {
			f.line = l[pathKey(at)]
		}
		fields = append(fields, f)
	}
	slices.SortFunc(fields, func(a, b field) int { return cmp.Or(cmp.Compare(a.line, b.line), strings.Compare(a.name, b.name)) })
	return fields
}
