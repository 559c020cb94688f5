// Package authseed holds what the two sides of a channel share beforehand:
// pre-shared keys, their text and files, and the stream of inputs that a
// neural agreement draws from a seed.
package authseed

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"unique"

	"github.com/neuralkx/neuralkx/kdf"
)

// KeySize is the length of a key in bytes.
const KeySize = 32

// ErrInvalidKey reports text or bytes that are not a key. No error of this
// package quotes its input.
var ErrInvalidKey = errors.New("authseed: invalid key")

// A Key is a pre-shared key. Keys compare with ==. The zero Key is no key, and
// is refused everywhere.
//
// Packages fmt, log/slog and encoding/json show a Key's ID, never its secret.
// Only [Key.Encode] and [Key.Bytes] reveal that.
type Key struct {
	// A handle is a *string, which fmt does not follow even where it cannot
	// call our methods. It is also equal for equal secrets.
	secret unique.Handle[string]
	id     KeyID
}

// Generate returns a new random key.
func Generate() Key {
	var b [KeySize]byte
	rand.Read(b[:])
	return newKey(b[:])
}

// NewKey returns the key with the given 32 bytes, which must be uniformly
// random: a recorded handshake lets anyone test guesses of the key.
func NewKey(secret []byte) (Key, error) {
	if len(secret) != KeySize {
		return Key{}, invalid("it has %d bytes, not %d", len(secret), KeySize)
	}
	if subtle.ConstantTimeCompare(secret, make([]byte, KeySize)) == 1 {
		return Key{}, invalid("it is all zeros")
	}
	return newKey(secret), nil
}

func newKey(secret []byte) Key {
	return Key{unique.Make(string(secret)), kdf.NewEarly(secret).KeyID()}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s; make a key with `nkx keygen` or `openssl rand -hex 32`",
		ErrInvalidKey, fmt.Sprintf(format, args...))
}

// IsZero reports whether k is the zero Key.
func (k Key) IsZero() bool { return k.secret == unique.Handle[string]{} }

// ID returns the public name of k.
func (k Key) ID() KeyID { return k.id }

// Bytes returns a copy of the secret, or nil for the zero Key.
func (k Key) Bytes() []byte {
	if k.IsZero() {
		return nil
	}
	return []byte(k.secret.Value())
}

// String shows the ID alone.
func (k Key) String() string {
	if k.IsZero() {
		return "key(none)"
	}
	return "key(" + k.id.String() + ")"
}

// Format prints [Key.String] for every verb.
func (k Key) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, k.String()) }

// MarshalText gives [Key.String], which cannot be read back. To store a key,
// use [Key.Encode].
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText is [ParseKey], for keys in configuration files.
func (k *Key) UnmarshalText(text []byte) error {
	key, err := ParseKey(string(text))
	if err == nil {
		*k = key
	}
	return err
}

// A KeyID names a key. It is a one-way function of the key, and public: each
// hello carries it in the clear. Its text is 32 hex digits.
type KeyID [16]byte

func (id KeyID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText gives [KeyID.String].
func (id KeyID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what [KeyID.String] gives.
func (id *KeyID) UnmarshalText(text []byte) error {
	b, err := hex.DecodeString(string(text))
	if err != nil || len(b) != len(id) {
		return fmt.Errorf("%w ID: it must be %d hex digits", ErrInvalidKey, 2*len(id))
	}
	*id = KeyID(b)
	return nil
}
