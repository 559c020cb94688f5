package ppm

import (
	"encoding/binary"
	"math/bits"

	"github.com/neuralkx/neuralkx/authseed"
)

const (
	shuffleRowBytes = 2 * blockRounds
	// maxTraceSlots bounds the quadratic trace to where it is still clearly
	// faster than dealing.
	maxTraceSlots = 256
)

// A shuffler draws π as the first 2N steps of a Fisher-Yates shuffle of the
// indices: step k swaps place k with a target at or after it.
type shuffler struct {
	deck    []uint16 // in order, between rounds
	targets []uint16 // of one round

	spare  *authseed.Stream // replaces rejected draws
	spares [256]byte
	next   uint8 // in spares; wraps to 0 when they are used up
}

func newShuffler(p Params) *shuffler {
	s := &shuffler{deck: make([]uint16, p.G), targets: make([]uint16, 2*p.N)}
	for i := range s.deck {
		s.deck[i] = uint16(i)
	}
	return s
}

// reset drops all that came from the last seed, and takes spare draws from a new stream.
func (s *shuffler) reset(spare *authseed.Stream) {
	clear(s.targets)
	clear(s.spares[:])
	s.spare, s.next = spare, 0
}

// shuffle turns a block's draws into targets, and those into indices.
func (s *shuffler) shuffle(k *kernel, rows []byte) {
	for slot := range s.targets {
		row, n := rows[slot*shuffleRowBytes:][:shuffleRowBytes], uint32(len(s.deck)-slot)
		// Without this many of its values, a draw spreads evenly over n.
		least := 1 << 16 % n
		for rejected := k.scale(row, slot, int(n), int(least)); rejected != 0; rejected &= rejected - 1 {
			t := bits.TrailingZeros64(rejected)
			binary.LittleEndian.PutUint16(row[2*t:], uint16(slot)+s.redraw(n, least))
		}
	}
	if k.trace != nil && len(s.targets) <= maxTraceSlots {
		k.trace(rows)
	} else {
		s.deal(rows)
	}
}

// redraw returns a number below n from the next spare draw that is accepted.
func (s *shuffler) redraw(n, least uint32) uint16 {
	for {
		if s.next == 0 {
			s.spare.Fill(s.spares[:])
		}
		product := uint32(binary.LittleEndian.Uint16(s.spares[s.next:])) * n
		s.next += 2
		if product&0xffff >= least {
			return uint16(product >> 16)
		}
	}
}

// deal replaces each target with the index that its step finds there.
func (s *shuffler) deal(rows []byte) {
	deck, targets := s.deck, s.targets
	front := deck[:len(targets)]
	for t := range blockRounds {
		for slot := range targets {
			at := slot*shuffleRowBytes + 2*t
			cell := rows[at : at+2 : at+2]
			target := binary.LittleEndian.Uint16(cell)
			binary.LittleEndian.PutUint16(cell, deck[target])
			// Place slot is never read again, so half of the swap will do.
			deck[target], targets[slot] = front[slot], target
		}
		for _, target := range targets {
			deck[target] = target
		}
	}
}
