package fuzz

import (
	"bytes"
	"math/rand/v2"
	"slices"
)

// A script is fuzzed bytes read as a series of choices. Past its end, every
// choice is 0.
type script []byte

func (s *script) next() int {
	if len(*s) == 0 {
		return 0
	}
	b := (*s)[0]
	*s = (*s)[1:]
	return int(b)
}

// size reads one byte as a length: up to 127 as it stands, and then within 4 of
// a landmark, where buffers and records begin and end.
func (s *script) size() int {
	landmarks := [16]int{
		256, 364, 384, 1000, 1536, 4096, 16 << 10, 18 << 10,
		40_000, 64 << 10, 64<<10 + 20, 72 << 10, 128 << 10, 256 << 10, 264 << 10, 512 << 10,
	}
	b := s.next()
	if b < 128 {
		return b
	}
	return landmarks[b>>3&15] + b&7 - 4
}

// Codes of script.size, for seeds.
const (
	size384  = 128 + 2<<3 + 4
	size18K  = 128 + 7<<3 + 4
	size64K  = 128 + 9<<3 + 4
	size256K = 128 + 13<<3 + 4
	size512K = 128 + 15<<3 + 4
)

// The kinds of edit. An edit has five bytes: its kind, the piece, two for a
// place in the piece, and an argument.
const (
	flip    = iota // XOR the argument into the byte at that place
	cut            // drop the rest of the piece
	insert         // put the argument there
	remove         // drop the byte there
	replace        // put the piece that the argument names in its stead
	repeat         // put a copy of that piece before it
	swap           // exchange the two
	editKinds

	maxEdits = 16
)

// edit returns what the edits make of pieces, which it leaves as they are.
// Spares are named after the pieces, and can only be copied in.
func edit(pieces [][]byte, edits script, spares ...[]byte) [][]byte {
	pieces = slices.Clone(pieces)
	for n := 0; n < maxEdits && len(edits) > 0; n++ {
		kind, i := edits.next()%editKinds, edits.next()%len(pieces)
		at, arg := int(int16(edits.next()<<8|edits.next())), edits.next()
		p, j, named := pieces[i], arg%len(pieces), pick(slices.Concat(pieces, spares), byte(arg))
		at = (at%(len(p)+1) + len(p) + 1) % (len(p) + 1) // -1 is the end
		switch {
		case kind == flip && at < len(p):
			pieces[i] = slices.Concat(p[:at], []byte{p[at] ^ byte(arg)}, p[at+1:])
		case kind == cut:
			pieces[i] = p[:at]
		case kind == insert:
			pieces[i] = slices.Concat(p[:at], []byte{byte(arg)}, p[at:])
		case kind == remove && at < len(p):
			pieces[i] = slices.Concat(p[:at], p[at+1:])
		case kind == replace:
			pieces[i] = named
		case kind == repeat:
			pieces = slices.Insert(pieces, i, named)
		case kind == swap:
			pieces[i], pieces[j] = pieces[j], p
		}
	}
	return pieces
}

// intact counts the pieces with which stream begins, and returns what follows.
func intact(stream []byte, pieces [][]byte) (n int, rest []byte) {
	for n < len(pieces) && bytes.HasPrefix(stream, pieces[n]) {
		stream = stream[len(pieces[n]):]
		n++
	}
	return n, stream
}

func seeded(seed ...byte) *rand.ChaCha8 {
	var key [32]byte
	copy(key[:], seed)
	return rand.NewChaCha8(key)
}

func noise(n int, seed ...byte) []byte {
	b := make([]byte, n)
	seeded(seed...).Read(b)
	return b
}

// pick lets every byte choose something.
func pick[T any](from []T, choice byte) T { return from[int(choice)%len(from)] }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
