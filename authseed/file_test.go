package authseed

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func utf16(t *testing.T, order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	out, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	require.NoError(t, err)
	return out
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []Key{testKey(1), testKey(2)}
	clean := fmt.Sprintf("# clés\n%s\n\n  %x  # old\n", want[0].Encode(), want[1].Bytes())
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline": want[0].Encode() + "\n" + want[1].Encode(),
		"byte-order mark": "\ufeff" + crlf,
		"joined files":    "\ufeff" + want[0].Encode() + "\r\n\ufeff# next\r\n" + want[1].Encode(),
		"PowerShell":      utf16(t, unicode.LittleEndian, unicode.UseBOM, crlf),
		"UTF-16BE":        utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
		"Latin-1 comment": strings.ReplaceAll(clean, "é", "\xe9"),
		"long comment":    "#" + strings.Repeat("x", 1<<17) + "\n" + clean,
	} {
		got, err := ReadKeys(iotest.HalfReader(strings.NewReader(text)))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestBadFiles(t *testing.T) {
	good := testKey(1).Encode() + "\r\n"
	for text, line := range map[string]int{
		"# keys\r\n" + good + "\r\nhunter2hunter2\r\n":              4,
		good + utf16(t, unicode.LittleEndian, unicode.UseBOM, good): 2,
		utf16(t, unicode.LittleEndian, unicode.IgnoreBOM, good):     1,
		good[:74] + " " + good:                                      1,
	} {
		keys, err := ReadKeys(strings.NewReader(text))
		assert.Nil(t, keys)
		assert.ErrorIs(t, err, ErrInvalidKey)
		require.ErrorContains(t, err, fmt.Sprintf("line %d:", line))
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for _, text := range []string{"", "\n\n", "\ufeff", "# nothing\n"} {
		_, err := ReadKeys(strings.NewReader(text))
		assert.ErrorIs(t, err, ErrNoKeys)
	}

	for _, failure := range []error{errors.New("disk failed"), io.ErrUnexpectedEOF} {
		_, err := ReadKeys(io.MultiReader(strings.NewReader(good), iotest.ErrReader(failure)))
		assert.ErrorIs(t, err, failure)
	}
	_, err := ReadKeys(rand.NewChaCha8([32]byte{}))
	assert.ErrorIs(t, err, ErrFileTooLarge)
}

func TestReadKeyFileNamesTheFile(t *testing.T) {
	name := filepath.Join(t.TempDir(), "keys")
	_, err := ReadKeyFile(name)
	assert.ErrorIs(t, err, fs.ErrNotExist)

	for _, text := range []string{testKey(1).Encode(), fmt.Sprintf("%x", testKey(1).Bytes())} {
		_, err = ReadKeyFile(text)
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.NotContains(t, err.Error(), text)
	}

	require.NoError(t, os.WriteFile(name, []byte("\nshort"), 0o600))
	_, err = ReadKeyFile(name)
	assert.ErrorContains(t, err, name+": line 2")
	at, ok := errors.AsType[*LineError](err)
	require.True(t, ok)
	assert.Equal(t, 2, at.Line)
}
