package kdf

import (
	"crypto/sha256"
	"hash"
)

// A Hash is the SHA-256 of a [Transcript] up to some point.
type Hash [Size]byte

// A Transcript hashes the messages of a handshake, in the order sent.
type Transcript struct {
	h   hash.Hash
	sum Hash // kept here, so that Sum does not allocate
}

// NewTranscript returns an empty transcript.
func NewTranscript() *Transcript { return &Transcript{h: sha256.New()} }

// Add appends handshake bytes.
func (t *Transcript) Add(b []byte) { t.h.Write(b) }

// Sum hashes everything added so far.
func (t *Transcript) Sum() Hash {
	t.h.Sum(t.sum[:0])
	return t.sum
}
