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
}

// NewStream starts stream number n of seed. Its first counter block is n, as 8
// big-endian bytes, and 8 zero bytes, so streams of one seed never overlap.
func NewStream(seed [32]byte, n uint64) *Stream {
	block, err := aes.NewCipher(seed[:])
	if err != nil {
		panic(err) // 32 bytes are an AES key
	}
	var counter [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[:], n)
	return &Stream{cipher.NewCTR(block, counter[:])}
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
