package authseed

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the most bytes that a key file may have. It has room for half a
// million keys with names.
const MaxFileSize = 64 << 20

var (
	// ErrNoKeys reports a key file without a key.
	ErrNoKeys = errors.New("authseed: no key in the file; make one with `nkx keygen`")
	// ErrFileTooLarge reports a key file of more than [MaxFileSize] bytes.
	ErrFileTooLarge = errors.New("authseed: a key file has at most 64 MiB")
)

// A LineError locates the first invalid line of a key file.
type LineError struct {
	Line int   // from 1
	Err  error // matches ErrInvalidKey
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// ReadKeys reads a key file: one key a line, in any form of [ParseKey]. Blank
// lines, and everything from a "#" to the end of its line, are ignored. The
// text is UTF-8, or UTF-16 with a byte-order mark, with any line ending.
//
// A key that is joined to the last word of a comment is an error, because
// appending to a file without a final line ending does that by accident.
//
// It returns at least one key, in the file's order, or an error and none.
func ReadKeys(r io.Reader) ([]Key, error) { return keysOf(readEntries(r, needKey)) }

// ReadKeyFile is [ReadKeys] on the named file. Its errors name the file.
func ReadKeyFile(name string) ([]Key, error) { return keysOf(readFile(name, needKey)) }

// ReadEntries is [ReadKeys] with each key's name. As for [Keyring.Reload], a file
// with only comments or blank lines is no error, and one with no text is.
func ReadEntries(r io.Reader) ([]Entry, error) { return readEntries(r, needText) }

func keysOf(entries []Entry, err error) ([]Key, error) {
	if err != nil {
		return nil, err
	}
	keys := make([]Key, len(entries))
	for i, e := range entries {
		keys[i] = e.Key
	}
	return keys, nil
}

// A need is the least that a file must hold, or else it gives ErrNoKeys.
type need int

const (
	needText need = iota
	needKey
)

func readFile(name string, least need) ([]Entry, error) {
	f, err := os.Open(name)
	if err != nil {
		if _, notKey := ParseKey(name); notKey == nil || strings.Contains(ungroup(name), textPrefix) {
			return nil, fmt.Errorf("authseed: a key was given in place of a file's name: %w", errors.Unwrap(err))
		}
		return nil, err
	}
	defer f.Close()
	entries, err := readEntries(f, least)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return entries, nil
}

func readEntries(r io.Reader, least need) ([]Entry, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	entries, err := parseText(text)
	if err != nil {
		return nil, err
	}
	if text == "" || least == needKey && len(entries) == 0 {
		return nil, ErrNoKeys
	}
	return entries, nil
}

// readText returns a key file as UTF-8, without its byte-order mark.
func readText(r io.Reader) (string, error) {
	var text strings.Builder
	if f, ok := r.(fs.File); ok {
		if info, err := f.Stat(); err == nil {
			text.Grow(int(min(max(info.Size(), 0), MaxFileSize)))
		}
	}
	limited := &io.LimitedReader{R: r, N: MaxFileSize + 1}
	_, err := io.Copy(&text, transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if limited.N == 0 {
		return "", ErrFileTooLarge
	}
	if err != nil {
		return "", fmt.Errorf("authseed: reading keys: %w", err)
	}
	return text.String(), nil
}
