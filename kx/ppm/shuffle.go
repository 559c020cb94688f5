package ppm

import (
	"encoding/binary"

	"github.com/neuralkx/neuralkx/authseed"
)

// A shuffler draws π by 2N steps of a Fisher-Yates shuffle, where N is so
// large that a sieve would void most rounds. The result is uniform whatever
// order the deck is in, so it is never put back.
type shuffler struct {
	deck     [MaxG]uint16
	g        int
	rejected []uint16 // by slot

	spare  *authseed.Stream // replaces rejected draws
	spares [256]byte
	next   uint8 // in spares; wraps to 0 when they are used up
}

func newShuffler(p Params, spare *authseed.Stream) *shuffler {
	s := &shuffler{g: p.G, rejected: make([]uint16, 2*p.N), spare: spare}
	for i := range p.G {
		s.deck[i] = uint16(i)
	}
	for slot := range s.rejected {
		s.rejected[slot] = uint16(rejected(p.G - slot))
	}
	return s
}

// shuffle turns a block's draws into indices.
func (s *shuffler) shuffle(rows []byte) {
	for t := range blockRounds {
		for slot, rejected := range s.rejected {
			at := 2 * (slot*blockRounds + t)
			cell := rows[at : at+2 : at+2]
			left := uint32(s.g - slot)
			product := uint32(binary.LittleEndian.Uint16(cell)) * left
			if uint16(product) < rejected {
				product = s.redraw(left, rejected)
			}
			a, b := &s.deck[uint(slot)%MaxG], &s.deck[(uint(slot)+uint(product/drawRange))%MaxG]
			index := *b
			*a, *b = index, *a
			binary.LittleEndian.PutUint16(cell, index)
		}
	}
}

// redraw returns the product of n and the next spare draw that is accepted.
func (s *shuffler) redraw(n uint32, rejected uint16) uint32 {
	for {
		if s.next == 0 {
			s.spare.Fill(s.spares[:])
		}
		product := uint32(binary.LittleEndian.Uint16(s.spares[s.next:])) * n
		s.next += 2
		if uint16(product) >= rejected {
			return product
		}
	}
}
