// Package kdf is the key schedule of the neuralkx handshake: HKDF-SHA-256, its
// labels, the transcript, and the stages [Early], [Handshake] and [Master].
// Programs that only use a channel have no need of it.
package kdf

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"

	"golang.org/x/crypto/hkdf"
)

// Size is the length of a [Secret] and of a [Hash].
const Size = sha256.Size

// A Secret is a uniformly random key. It prints as a placeholder.
type Secret [Size]byte

const hidden = "[secret]"

// Format implements [fmt.Formatter], and hides s.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// MarshalText hides s from JSON and log/slog.
func (s Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// A stage holds the secret from which one stage of the schedule derives.
type stage struct{ secret Secret }

// Format implements [fmt.Formatter], which cannot reach an unexported Secret.
func (s stage) Format(f fmt.State, verb rune) { s.secret.Format(f, verb) }

// extract is HKDF-Extract in the argument order of RFC 5869.
func extract(salt Secret, material []byte) Secret {
	return Secret(hkdf.Extract(sha256.New, material, salt[:]))
}

// maxOutput is all that HKDF-Expand can give.
const maxOutput = 255 * Size

// expand fills outs, in order, from one HKDF-Expand. Their total length is
// part of the info, so outputs of different lengths are unrelated.
func (s *Secret) expand(l label, context []byte, outs ...[]byte) {
	total := 0
	for _, out := range outs {
		total += len(out)
	}
	info := make([]byte, 0, 3+len(labelPrefix)+len(l)+len(context))
	info = binary.BigEndian.AppendUint16(info, uint16(total))
	info = append(info, byte(len(labelPrefix)+len(l)))
	info = append(append(info, labelPrefix...), l...)
	r := hkdf.Expand(sha256.New, s[:], append(info, context...))
	for _, out := range outs {
		if _, err := io.ReadFull(r, out); err != nil {
			panic(err) // no caller asks for more than maxOutput
		}
	}
}

func (s *Secret) derive(l label, context []byte) (out Secret) {
	s.expand(l, context, out[:])
	return out
}
