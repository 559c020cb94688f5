package authseed

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes has room for half a million keys with comments.
const maxFileBytes = 64 << 20

var (
	// ErrNoKeys reports a key file without a key.
	ErrNoKeys = errors.New("authseed: no key in the file; make one with `nkx keygen`")
	// ErrFileTooLarge reports a key file of more than 64 MiB.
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
// It returns at least one key, in the file's order, or an error and none.
func ReadKeys(r io.Reader) ([]Key, error) { return keysOf(readEntries(r, false)) }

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

func readEntries(r io.Reader, keyless bool) ([]Entry, error) {
	limited := &io.LimitedReader{R: r, N: maxFileBytes + 1}
	var text strings.Builder
	_, err := io.Copy(&text, transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if limited.N == 0 {
		return nil, ErrFileTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("authseed: reading keys: %w", err)
	}

	var keys []Entry
	number := 0
	for line := range strings.Lines(lineEndings.Replace(text.String())) {
		number++
		line, name, _ := strings.Cut(line, "#")
		if strings.TrimFunc(line, invisible) == "" {
			continue
		}
		key, err := ParseKey(line)
		if err != nil {
			return nil, &LineError{number, err}
		}
		if name = strings.TrimFunc(name, invisible); !ValidName(name) {
			name = ""
		}
		keys = append(keys, Entry{strings.Clone(name), key})
	}
	if len(keys) == 0 && (!keyless || text.Len() == 0) {
		return nil, ErrNoKeys
	}
	return keys, nil
}

// lineEndings are all that an editor shows as one, so that no comment swallows
// the key below it.
var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

// ReadKeyFile is [ReadKeys] on the named file. Its errors name the file.
func ReadKeyFile(name string) ([]Key, error) { return keysOf(readFile(name, false)) }

func readFile(name string, keyless bool) ([]Entry, error) {
	f, err := os.Open(name)
	if err != nil {
		if _, notKey := ParseKey(name); notKey == nil || strings.Contains(strings.ToLower(name), textPrefix) {
			return nil, fmt.Errorf("authseed: a key was given in place of a file's name: %w", errors.Unwrap(err))
		}
		return nil, err
	}
	defer f.Close()
	keys, err := readEntries(f, keyless)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return keys, nil
}
