package authseed

import (
	"iter"
	"strings"
)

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
