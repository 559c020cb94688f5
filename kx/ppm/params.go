// Package ppm is the permutation parity machine of Reyes and Zimmermann
// (2009), with K = 2 hidden units, evaluated 64 inner rounds to a word.
//
// [Inputs] yields batches of inner rounds, on which any number of [Machine]s
// can be evaluated: both partners, and eavesdroppers. For use over a network,
// see package kx.
//
// No branch or address depends on a state or on hidden units; π, the inputs
// and the outputs τ count as public. An eavesdropper who knows those recovers
// the state, so never use it alone as a key.
package ppm

import "fmt"

// Params are the shape of a machine.
type Params struct {
	G int // bits in the state vector
	N int // inputs of each of the two hidden units
}

const (
	// MaxG is the longest state vector.
	MaxG = 4096
	// MaxWork bounds G·N, to which a batch's time and memory are proportional.
	MaxWork = 1 << 19
)

// Validate returns an error that names the limit that p breaks, if any.
func (p Params) Validate() error {
	switch {
	case p.G < 2 || p.G > MaxG:
		return fmt.Errorf("ppm: g=%d is outside 2 to %d", p.G, MaxG)
	case p.N < 1 || p.N > p.G/2:
		return fmt.Errorf("ppm: n=%d is outside 1 to g/2 = %d", p.N, p.G/2)
	case p.G*p.N > MaxWork:
		return fmt.Errorf("ppm: g*n = %d exceeds %d, the limit on the work of one message", p.G*p.N, MaxWork)
	}
	return nil
}

// BatchRounds is the number of inner rounds in a batch, a multiple of 64 that
// nearly always fills the buffer. p must be valid.
func (p Params) BatchRounds() int { return p.layout().blocks * blockRounds }

const (
	// blockRounds inner rounds, one to a bit of a word, make a block.
	blockRounds = 64
	// drawRange is the number of values of a two-byte draw.
	drawRange = 1 << 16
	// maxSieveN bounds the sieve, which compares all pairs of indices.
	maxSieveN = 8
)

// A layout says how the input stream is cut up. A block is one row of 64 draws
// for each slot (i, j) of π, then one word of x for each slot.
type layout struct {
	Params
	shuffled bool // π comes from a shuffle, not from a sieve
	narrow   bool // a draw, and then an index, is one byte, not two
	blocks   int  // in a batch
}

func (p Params) layout() layout {
	l := layout{Params: p}
	// The sieve voids at most void/drawRange of the inner rounds: those with
	// an index twice, and those with a rejected draw.
	void := int(drawRange*int64(p.N*(2*p.N-1))/int64(p.G)) + 2*p.N*rejected(p.G)
	if p.N > maxSieveN || void > drawRange/2 {
		l.shuffled, void = true, 0
	}
	l.narrow = !l.shuffled && 256%p.G == 0
	// The outputs of unrelated machines agree in half of the rounds; the rest
	// is a margin of four standard deviations or more.
	rounds := 2*p.G + p.G/4 + 48
	l.blocks = ceilDiv(rounds*(drawRange/blockRounds), drawRange-void)
	return l
}

func (l *layout) slots() int { return 2 * l.N }

func (l *layout) rowBytes() int {
	if l.narrow {
		return blockRounds
	}
	return 2 * blockRounds
}

func (l *layout) blockBytes() int { return l.slots() * (l.rowBytes() + blockRounds/8) }

// rejected is how many values of a draw must be refused for the others to
// spread evenly over n indices. A draw v gives the index v·n / drawRange, and
// is refused if v·n mod drawRange is below this number.
func rejected(n int) int { return drawRange % n }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
