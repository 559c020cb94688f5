package tpm

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// A block is 64 weights: their signs, then each bit of their magnitudes. Every
// length gets its own compiled code, in which the tests of len below are
// constant; Go would not unroll a loop over the planes.
type block interface {
	[2]uint64 | [3]uint64 | [4]uint64 | [5]uint64 | [6]uint64 | [7]uint64 | [8]uint64
}

var portableLoops = [maxDepth]loops{
	{evaluate[[2]uint64], learn[[2]uint64]},
	{evaluate[[3]uint64], learn[[3]uint64]},
	{evaluate[[4]uint64], learn[[4]uint64]},
	{evaluate[[5]uint64], learn[[5]uint64]},
	{evaluate[[6]uint64], learn[[6]uint64]},
	{evaluate[[7]uint64], learn[[7]uint64]},
	{evaluate[[8]uint64], learn[[8]uint64]},
}

func asBlocks[B block](words []uint64) []B {
	var b B
	return unsafe.Slice((*B)(unsafe.Pointer(unsafe.SliceData(words))), len(words)/len(b))
}

// The inner loops use bare pointers, as the assembly does: slices cost more
// registers than amd64 has. They run backwards, so that the block with padding
// comes first.

// word reads the inputs for block i.
func word(x unsafe.Pointer, i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(x, 8*i))[:])
}

func evaluate[B block](j *job) {
	weights, visit := asBlocks[B](j.weights), 0
	valid := j.valid[j.blocks-1]
	for round := range j.rounds {
		unit := 0
		for lane := range j.lanes {
			x := (j.first + round*j.roundStep + lane*j.laneStep) * j.laneBytes
			var hidden uint32
			for k := range j.k {
				unit += j.blocks
				h := field(&weights[unit-1], unsafe.Pointer(&j.inputs[x]), j.blocks-1, valid)
				x += j.unitBytes
				hidden |= uint32(h-1) >> 31 << (k & 7)
				if j.keepFields {
					j.fields[visit*j.k+k] = int32(h)
				}
			}
			j.hidden[visit] = Hidden(hidden)
			visit++
		}
	}
}

// field is Σ w·x over the unit that ends with w, its block number i. Where the
// product is negative, complementing the magnitude gives 2^depth - 1 - |w|, so
// popcounts and one correction give the sum.
func field[B block](w *B, x unsafe.Pointer, i int, valid uint64) (h int) {
	n := len(*w)
	t := ((*w)[0] ^ word(x, i)) & valid
	for {
		count := func(p int) {
			if p < n {
				h += bits.OnesCount64((*w)[p%n]^t) << (p - 1)
			}
		}
		count(1)
		count(2)
		count(3)
		count(4)
		count(5)
		count(6)
		count(7)
		h -= bits.OnesCount64(t) * (1<<(n-1) - 1)
		if i--; i < 0 {
			return h
		}
		w = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n))
		t = (*w)[0] ^ word(x, i)
	}
}

func learn[B block](j *job) {
	weights := asBlocks[B](j.weights)
	valid := j.valid[j.blocks-1]
	for round := range j.rounds {
		for lane := range j.lanes {
			at := j.first + round*j.roundStep + lane*j.laneStep
			tau := j.a[at>>3] >> (at & 7) & 1
			if tau != j.b[at>>3]>>(at&7)&1 {
				continue
			}
			x, unit := at*j.laneBytes, lane*j.k*j.blocks
			stay := j.hidden[round*j.lanes+lane] ^ -tau
			for range j.k {
				unit += j.blocks
				moves := uint64(stay&1) - 1
				move(&weights[unit-1], unsafe.Pointer(&j.inputs[x]), j.blocks-1, moves&valid, moves, j.reverse[tau], &j.notL)
				x += j.unitBytes
				stay >>= 1
			}
		}
	}
}

// move adds x, reversed or not, to the unit that ends with w, its block number
// i. The weights that move are those in carry for that block, and those in
// moves for the others.
func move[B block](w *B, x unsafe.Pointer, i int, carry, moves, reverse uint64, notL *[maxDepth]uint64) {
	n := len(*w)
	for {
		var large uint64  // |w| > 1
		full := (*w)[n-1] // |w| has every bit of L, so it is L
		scan := func(p int) {
			if p < n-1 {
				full &= (*w)[p%n] | notL[p-1]
				large |= (*w)[(p+1)%n]
			}
		}
		scan(1)
		scan(2)
		scan(3)
		scan(4)
		scan(5)
		scan(6)

		against := (*w)[0] ^ word(x, i) ^ reverse
		carry &= against | ^full
		(*w)[0] ^= carry & against &^ (large | ((*w)[0] ^ (*w)[1])) // 0 to -1 and back
		shrink := against & (large | (*w)[1])
		ripple := func(p int) {
			if p < n {
				old := (*w)[p%n]
				(*w)[p%n] = old ^ carry
				carry &= old ^ shrink
			}
		}
		ripple(1)
		ripple(2)
		ripple(3)
		ripple(4)
		ripple(5)
		ripple(6)
		ripple(7)
		if i--; i < 0 {
			return
		}
		w, carry = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n)), moves
	}
}
