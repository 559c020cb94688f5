package authseed

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// spelt writes out the keys that text calls A, B and C.
var spelt = strings.NewReplacer("A", testKey(1).Encode(), "B", testKey(2).Encode(), "C", testKey(3).Encode()).Replace

func TestEditsChangeOnlyTheirOwnLines(t *testing.T) {
	added := Entry{"new", testKey(3)}
	appendC := func(file []byte) ([]byte, error) { return AppendEntries(file, added) }
	prependC := func(file []byte) ([]byte, error) { return PrependEntries(file, added) }
	deleteA := func(file []byte) ([]byte, error) {
		return DeleteEntries(file, func(e Entry) bool { return e.Key == testKey(1) })
	}
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"plain":      func(text string) string { return text },
		"CRLF":       crlf,
		"CR":         func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"marked":     func(text string) string { return "\ufeff" + crlf(text) },
		"Latin-1":    func(text string) string { return strings.ReplaceAll(text, "é", "\xe9") },
		"PowerShell": func(text string) string { return utf16(t, unicode.LittleEndian, unicode.UseBOM, crlf(text)) },
		"UTF-16BE":   func(text string) string { return utf16(t, unicode.BigEndian, unicode.UseBOM, text) },
	} {
		for _, c := range []struct {
			edit          func([]byte) ([]byte, error)
			before, after string
		}{
			{appendC, "# clés\n  A\t# one\n\n", "# clés\n  A\t# one\n\nC # new\n"},
			{appendC, "B\nA # laptop", "B\nA # laptop\nC # new\n"},
			{prependC, "# clés\n\n# the desk\nA\nB", "# clés\n\nC # new\n# the desk\nA\nB"},
			{prependC, "A\n", "C # new\nA\n"},
			{prependC, "\n# none yet", "\n# none yet\nC # new\n"},
			{deleteA, "# clés\nA # one\n# A\nB  # two\nA", "# clés\n# A\nB  # two\n"},
			{deleteA, "A # the last\n", "\n"},
		} {
			got, err := c.edit([]byte(save(spelt(c.before))))
			require.NoError(t, err, name)
			assert.Equal(t, save(spelt(c.after)), string(got), "%s: %q", name, c.before)
		}
	}

	got, err := AppendEntries(nil, Entry{Key: testKey(1)}, added)
	require.NoError(t, err)
	assert.Equal(t, spelt("A\nC # new\n"), string(got))
}

func TestRefusedEdits(t *testing.T) {
	file := []byte(spelt("A\n"))
	for want, entries := range map[error][]Entry{
		ErrDuplicateKey: {{"again", testKey(1)}},
		ErrInvalidName:  {{spelt("x\nC"), testKey(2)}},
		ErrInvalidKey:   {{"zero", Key{}}},
	} {
		_, err := AppendEntries(file, entries...)
		assert.ErrorIs(t, err, want)
	}
	b := Entry{Key: testKey(2)}
	_, err := PrependEntries(file, b, b)
	assert.ErrorIs(t, err, ErrDuplicateKey)
	_, err = AppendEntries([]byte("hunter2\n"), b)
	assert.ErrorIs(t, err, ErrInvalidKey)
	_, err = DeleteEntries([]byte("hunter2\n"), func(Entry) bool { return true })
	assert.ErrorIs(t, err, ErrInvalidKey)
	_, err = AppendEntries(append([]byte("#"), bytes.Repeat([]byte("x"), MaxFileSize-10)...), b)
	assert.ErrorIs(t, err, ErrFileTooLarge)
}
