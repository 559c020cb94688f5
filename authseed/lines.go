package authseed

import (
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// minPiece is the least text, about a thousand keys, that is worth a goroutine.
const minPiece = 64 << 10

// parseText returns the entries of a key file, in order. Deriving IDs and
// checksums takes most of the time, so a large file is parsed in parallel, on half
// of the processors: during a reload, handshakes need the rest.
func parseText(text string) ([]Entry, error) {
	workers := max(1, runtime.GOMAXPROCS(0)/2)
	pieces := split(text, max(minPiece, len(text)/workers))
	var wg sync.WaitGroup
	for _, p := range pieces[1:] {
		wg.Go(p.parse)
	}
	pieces[0].parse()
	wg.Wait()

	var entries [][]Entry
	number := 0
	for _, p := range pieces {
		number += p.lines
		if p.err != nil {
			return nil, &LineError{number, p.err}
		}
		entries = append(entries, p.entries)
	}
	if len(entries) == 1 {
		return entries[0], nil
	}
	return slices.Concat(entries...), nil
}

// A piece is some whole lines of a key file, and the result of parsing them.
type piece struct {
	text    string
	entries []Entry
	lines   int // parsed so far, including the one that gave err
	err     error
}

// split cuts text into one or more pieces, all but the last over size bytes.
func split(text string, size int) (pieces []*piece) {
	for len(text) > size {
		i := strings.IndexByte(text[size:], '\n')
		if i < 0 {
			break
		}
		pieces = append(pieces, &piece{text: text[:size+i+1]})
		text = text[size+i+1:]
	}
	return append(pieces, &piece{text: text})
}

func (p *piece) parse() {
	p.entries = make([]Entry, 0, min(strings.Count(p.text, "\n"), len(p.text)/base64Length)+1)
	for line := range lines(p.text) {
		p.lines++
		entry, err := parseLine(line)
		if err != nil {
			p.err = err
			return
		}
		if !entry.Key.IsZero() {
			p.entries = append(p.entries, entry)
		}
	}
}

// lineEndings are all that an editor shows as one, so that no comment swallows
// the key below it.
var lineEndings = []string{"\n", "\r\n", "\r", "\u0085", "\u2028", "\u2029"}

// lines yields each line of text, and its ending. Only the last can lack one.
func lines(text string) iter.Seq2[string, string] {
	return func(yield func(line, ending string) bool) {
		for rest := text; rest != ""; {
			line, ending := firstLine(rest)
			if !yield(line, ending) {
				return
			}
			rest = rest[len(line)+len(ending):]
		}
	}
}

func firstLine(text string) (line, ending string) {
	for i := range len(text) {
		if ' ' <= text[i] && text[i] <= '~' {
			continue
		}
		for _, ending := range lineEndings {
			if strings.HasPrefix(text[i:], ending) {
				return text[:i], ending
			}
		}
	}
	return text, ""
}

// keyPart returns what stands before a line's comment, without space.
func keyPart(line string) string {
	text, _, _ := strings.Cut(line, "#")
	return strings.TrimFunc(text, invisible)
}

// parseLine returns the zero Entry for a line without a key.
func parseLine(line string) (e Entry, err error) {
	if text := keyPart(line); text != "" {
		if e.Key, err = ParseKey(text); err != nil {
			return Entry{}, err
		}
	}
	_, comment, _ := strings.Cut(line, "#")
	comment = strings.TrimFunc(comment, invisible)
	if hasGluedKey(comment, !e.Key.IsZero()) {
		return Entry{}, errGluedKey
	}
	if !e.Key.IsZero() && ValidName(comment) {
		e.Name = strings.Clone(comment) // or the name would keep the file's text in memory
	}
	return e, nil
}
