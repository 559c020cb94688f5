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

// blockRounds inner rounds, one to a bit of a word, make a block.
const blockRounds = 64

// A layout says how the input stream is cut up. A block is one row of 64 draws
// for each slot (i, j) of π, then one word of x for each slot.
type layout struct {
	Params
	// If sieved, a draw is one byte, which modulo G is the index, and a round in
	// which an index repeats is void. Otherwise a draw has two bytes, and picks
	// the next swap of a shuffle.
	sieved     bool
	rowsBytes  int // all the rows of a block
	blockBytes int
	blocks     int // in a batch
}

// maxSieveSlots is 2N for the largest N that is sieved: 2N(2N-1) ≤ G ≤ 256.
const maxSieveSlots = 16

func (p Params) layout() layout {
	l := layout{Params: p, rowsBytes: 2 * p.N * 2 * blockRounds}
	// The outputs of unrelated machines agree in half of the rounds; the rest
	// is a margin of four standard deviations or more.
	rounds := 2*p.G + p.G/4 + 48
	// A sieve voids at most pairs/G of the rounds.
	if pairs := p.N * (2*p.N - 1); 256%p.G == 0 && 2*pairs <= p.G {
		l.sieved, l.rowsBytes = true, 2*p.N*blockRounds
		rounds = ceilDiv(rounds*p.G, p.G-pairs)
	}
	l.blockBytes = l.rowsBytes + 2*p.N*blockRounds/8
	l.blocks = ceilDiv(rounds, blockRounds)
	return l
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
