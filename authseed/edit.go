package authseed

import (
	"bytes"
	"cmp"
	"io"
	"runtime"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// AppendEntries returns the content of a key file with a line added at its end
// for each entry. The other lines, the encoding and the kind of line ending stay
// as they are. The file may be empty.
//
// The errors are a [LineError], [ErrFileTooLarge] and those of [Keyring.Add].
func AppendEntries(file []byte, entries ...Entry) ([]byte, error) {
	return insert(file, entries, func(text string) int { return len(text) })
}

// PrependEntries is like [AppendEntries], but puts the entries before the file's
// first key, and before the comments directly above that key.
func PrependEntries(file []byte, entries ...Entry) ([]byte, error) {
	return insert(file, entries, func(text string) (place int) {
		offset := 0
		for line, ending := range lines(text) {
			if keyPart(line) != "" {
				return place
			}
			offset += len(line) + len(ending)
			if !strings.Contains(line, "#") {
				place = offset
			}
		}
		return len(text)
	})
}

// DeleteEntries returns the content of a key file without the lines of the
// entries for which del returns true, and otherwise as it is. If no text would
// be left, it leaves a blank line, which [Keyring.Reload] takes for an empty ring.
//
// The errors are a [LineError] and [ErrFileTooLarge].
func DeleteEntries(file []byte, del func(Entry) bool) ([]byte, error) {
	d, err := parseDocument(file)
	if err != nil {
		return nil, err
	}
	var kept strings.Builder
	entries := d.entries
	for line, ending := range lines(d.text) {
		if keyPart(line) != "" {
			entry := entries[0]
			entries = entries[1:]
			if del(entry) {
				continue
			}
		}
		kept.WriteString(line)
		kept.WriteString(ending)
	}
	return d.encode(cmp.Or(kept.String(), d.newline))
}

// insert adds lines at the offset in the text that place gives.
func insert(file []byte, entries []Entry, place func(text string) int) ([]byte, error) {
	d, err := parseDocument(file)
	if err != nil {
		return nil, err
	}
	present := newTable(d.entries)
	at := place(d.text)

	var added strings.Builder
	if !atLineStart(d.text[:at]) {
		added.WriteString(d.newline)
	}
	for _, e := range entries {
		if err := e.check(); err != nil {
			return nil, err
		}
		if _, ok := present.lookup(e.Key.id); ok {
			return nil, ErrDuplicateKey
		}
		present.add(e)
		added.WriteString(e.Key.Encode())
		if e.Name != "" {
			added.WriteString(" # " + e.Name)
		}
		added.WriteString(d.newline)
	}
	return d.encode(d.text[:at] + added.String() + d.text[at:])
}

func atLineStart(before string) bool {
	for _, ending := range lineEndings {
		if strings.HasSuffix(before, ending) {
			return true
		}
	}
	return before == ""
}

// A document is a valid key file, with what it takes to write it back.
type document struct {
	text     string
	entries  []Entry // one for each line with a key
	newline  string
	mark     string // the byte-order mark, if any
	encoding encoding.Encoding
}

// marked are the encodings that decode knows by their byte-order marks.
var marked = map[string]encoding.Encoding{
	"\xef\xbb\xbf": encoding.Nop,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

func parseDocument(file []byte) (*document, error) {
	if len(file) > MaxFileSize {
		return nil, ErrFileTooLarge
	}
	decoded, err := io.ReadAll(decode(bytes.NewReader(file)))
	if err != nil {
		return nil, err
	}
	text := string(decoded)
	d := &document{text: text, newline: "\n", encoding: encoding.Nop}
	if _, ending := firstLine(text); strings.HasPrefix(ending, "\r") {
		d.newline = ending
	}
	for mark, enc := range marked {
		if bytes.HasPrefix(file, []byte(mark)) {
			d.mark, d.encoding = mark, enc
		}
	}
	d.entries, _, err = parse(strings.NewReader(text), runtime.GOMAXPROCS(0))
	return d, err
}

func (d *document) encode(text string) ([]byte, error) {
	body, err := d.encoding.NewEncoder().Bytes([]byte(text))
	if err != nil {
		return nil, err
	}
	if len(d.mark)+len(body) > MaxFileSize {
		return nil, ErrFileTooLarge
	}
	return append([]byte(d.mark), body...), nil
}
