package authseed

import (
	"errors"
	"strings"
	"unicode"
)

// maxName is below the 44 characters of the shortest key text, so that a key is
// never taken for a name and logged.
const maxName = 40

// ErrInvalidName reports a name that a key cannot have.
var ErrInvalidName = errors.New("authseed: a key's name is one word of at most 40 letters, digits and ._-@")

// An Entry is a key and its name.
//
// In a key file, a key's name is the comment on its line, if that is one word of
// at most 40 letters, digits and the characters "._-@". A key with any other
// comment has no name. Names are not secret, and need not be unique.
type Entry struct {
	Name string // "" for a key without one
	Key  Key
}

func (e Entry) check() error {
	if e.Key.IsZero() {
		return invalid("it is the zero Key")
	}
	if e.Name != "" && !ValidName(e.Name) {
		return ErrInvalidName
	}
	return nil
}

// ValidName reports whether a key can have this name; see [Entry].
func ValidName(name string) bool {
	length := 0
	for _, r := range name {
		length++
		if length > maxName || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-@", r) {
			return false
		}
	}
	return length > 0
}
