package authseed

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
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
func ReadKeys(r io.Reader) ([]Key, error) { return keysOf(readSome(r)) }

// ReadKeyFile is [ReadKeys] on the named file. Its errors name the file.
func ReadKeyFile(name string) ([]Key, error) { return keysOf(readFile(name, readSome)) }

// ReadEntries is [ReadKeys] with each key's name. As for [Keyring.Reload], a file
// with only comments or blank lines is no error, and one with no text is.
func ReadEntries(r io.Reader) ([]Entry, error) { return readEntries(r, runtime.GOMAXPROCS(0)) }

// readSome is ReadEntries for a file that must have a key.
func readSome(r io.Reader) ([]Entry, error) {
	entries, err := ReadEntries(r)
	if err == nil && len(entries) == 0 {
		return nil, ErrNoKeys
	}
	return entries, err
}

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

func readFile(name string, read func(io.Reader) ([]Entry, error)) ([]Entry, error) {
	f, err := os.Open(name)
	if err != nil {
		if _, notKey := ParseKey(name); notKey == nil || strings.Contains(ungroup(name), textPrefix) {
			return nil, fmt.Errorf("authseed: a key was given in place of a file's name: %w", errors.Unwrap(err))
		}
		return nil, err
	}
	defer f.Close()
	entries, err := read(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return entries, nil
}

func readEntries(r io.Reader, workers int) ([]Entry, error) {
	limited := &io.LimitedReader{R: r, N: MaxFileSize + 1}
	entries, length, err := parse(decode(limited), workers)
	switch _, badLine := err.(*LineError); {
	case limited.N == 0:
		return nil, ErrFileTooLarge
	case badLine:
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("authseed: reading keys: %w", err)
	case length == 0:
		return nil, ErrNoKeys
	}
	return entries, nil
}

// decode gives a key file as UTF-8, without its byte-order mark.
func decode(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}
