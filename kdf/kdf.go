// Package kdf is the key schedule of the neuralkx handshake: HKDF-SHA-256, its
// labels, the transcript, and the stages [Early], [Handshake] and [Master].
// A stage is not safe for concurrent use. Programs that only use a channel
// have no need of this package.
package kdf

import (
	"crypto/fips140"
	"crypto/hmac"
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"fmt"
	"hash"
	"io"
	"sync"
)

// Size is the length of a [Secret] and of a [Hash].
const Size = sha256.Size

// A Secret is a uniformly random key. It prints as a placeholder, except from
// an unexported field, where fmt calls no methods.
type Secret [Size]byte

const hidden = "[secret]"

// Format implements [fmt.Formatter], and hides s.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// MarshalText hides s from JSON and log/slog.
func (s Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// maxOutput is all that HKDF-Expand can give.
const maxOutput = 255 * Size

// A stage is a secret from which others derive. It runs HKDF-Expand's loop
// itself, so as to key HMAC once for them all: keying it costs more than a
// derivation does.
type stage struct {
	mac hash.Hash
	*scratch
}

// A scratch is the memory of a stage that can be used again. A handshake keys
// HMAC ten times at each end, and this is two thirds of what that allocates.
type scratch struct {
	unsalted hash.Hash        // HMAC under a salt of zeros, which every schedule starts with
	digests  [2]digest        // HMAC's inner and outer
	lend     func() hash.Hash // gives hmac.New the two digests in turn
	used     bool             // mac needs a Reset
	input    [4 * Size]byte   // room for a block and a usual info
}

var scratches = sync.Pool{New: func() any {
	s, next := new(scratch), 0
	for i := range s.digests {
		s.digests[i].savableHash = sha256.New().(savableHash)
	}
	s.unsalted = hmac.New(sha256.New, make([]byte, Size))
	s.unsalted.Reset() // saves the state that later ones restore
	s.lend = func() hash.Hash {
		if next = 1 - next; fips140.Enabled() {
			return s.digests[next].savableHash // that mode knows an approved hash by its type
		}
		return &s.digests[next]
	}
	return s
}}

type savableHash interface {
	hash.Hash
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

// A digest is SHA-256 with room for the one state that HMAC saves of it.
type digest struct {
	savableHash
	saved [2 * sha256.BlockSize]byte
}

func (d *digest) MarshalBinary() ([]byte, error) { return d.AppendBinary(d.saved[:0]) }

func newStage(secret []byte) stage {
	s := stage{scratch: scratches.Get().(*scratch)}
	s.key(secret)
	return s
}

// key keys HMAC from a copy, so that the caller's secret can stay on its stack.
func (s *stage) key(secret []byte) {
	for i := range s.digests {
		s.digests[i].Reset()
	}
	s.mac, s.used = hmac.New(s.lend, append(s.input[:0], secret...)), false
}

// extract is HKDF-Extract, which is HMAC under the salt.
func extract(salt Secret, material []byte) stage {
	s := newStage(salt[:])
	s.mac.Write(append(s.input[:0], material...))
	s.key(s.mac.Sum(s.input[:0]))
	return s
}

// extractUnsalted is extract with a salt of zeros, for which HMAC is keyed once.
func extractUnsalted(material []byte) stage {
	s := stage{scratch: scratches.Get().(*scratch)}
	s.unsalted.Write(append(s.input[:0], material...))
	s.key(s.unsalted.Sum(s.input[:0]))
	// Resetting overwrites what the inner digest holds of the key, and a sum of
	// nothing what the outer one does.
	s.unsalted.Reset()
	s.unsalted.Sum(s.input[:0])
	return s
}

// Erase ends the use of a stage, and lets another use its memory. It is optional.
func (s *stage) Erase() {
	if s.scratch == nil {
		return
	}
	clear(s.input[:])
	for i := range s.digests {
		d := &s.digests[i]
		clear(d.saved[:])
		d.Reset()
		d.Write(s.input[:sha256.BlockSize-1]) // Reset leaves the last block in place
	}
	scratches.Put(s.scratch)
	*s = stage{}
}

// Format implements [fmt.Formatter], and hides the secret.
func (stage) Format(f fmt.State, verb rune) { Secret{}.Format(f, verb) }

// expand fills outs, in order, from one HKDF-Expand; all but the last are whole
// blocks. Their total length is part of the info, so outputs of different
// lengths are unrelated.
func (s *stage) expand(l label, context []byte, outs ...[]byte) {
	total := 0
	for _, out := range outs {
		total += len(out)
	}
	// T(i) = HMAC(T(i-1) ‖ info ‖ i), with T(0) empty.
	input := binary.BigEndian.AppendUint16(s.input[:Size], uint16(total))
	input = append(input, byte(len(labelPrefix)+len(l)))
	input = append(append(input, labelPrefix...), l...)
	input = append(append(input, context...), 0)
	start := Size
	for _, out := range outs {
		for ; len(out) > 0; start = 0 {
			if s.used {
				s.mac.Reset()
			}
			s.used = true
			input[len(input)-1]++
			s.mac.Write(input[start:])
			out = out[copy(out, s.mac.Sum(input[:0])):]
		}
	}
}

func (s *stage) derive(l label, context []byte) (out Secret) {
	s.expand(l, context, out[:])
	return out
}
