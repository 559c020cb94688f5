package authseed

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
)

// A Stream is the source of a neural agreement's inputs: the key stream of
// AES-256-CTR under a seed that both parties hold.
type Stream struct {
	ctr cipher.Stream
	// first is the first counter block. It would escape to the heap as a local
	// variable, and here it shares the Stream's allocation.
	first [aes.BlockSize]byte
}

// NewStream starts stream number n of seed. Its first counter block is n, as 8
// big-endian bytes, and 8 zero bytes, so streams of one seed never overlap.
func NewStream(seed [32]byte, n uint64) *Stream {
	block, err := aes.NewCipher(seed[:])
	if err != nil {
		panic(err) // 32 bytes are an AES key
	}
	s := new(Stream)
	binary.BigEndian.PutUint64(s.first[:], n)
	s.ctr = cipher.NewCTR(block, s.first[:])
	return s
}

// zeros is encrypted to get the bare key stream, which saves clearing the
// destination first. It is small enough to stay in the first-level cache.
var zeros [4096]byte

// Fill overwrites p with the next len(p) bytes. It is fastest for some
// kilobytes at a time, in multiples of 128 bytes.
func (s *Stream) Fill(p []byte) {
	for len(p) > 0 {
		n := min(len(p), len(zeros))
		s.ctr.XORKeyStream(p[:n], zeros[:n])
		p = p[n:]
	}
}
