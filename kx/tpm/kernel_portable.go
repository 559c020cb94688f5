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

// The inner loops use bare pointers, as the assembly does: slices cost more
// registers than amd64 has. They run backwards through a lane, so that in each
// hidden unit the block with padding comes first.

// laneEnd returns the last block of a lane, and the end of the inputs that have
// the index at.
func laneEnd[B block](j *job, lane, at int) (*B, unsafe.Pointer) {
	var b B
	return (*B)(unsafe.Pointer(&j.weights[(lane+1)*j.laneWords-len(b)])), unsafe.Pointer(&j.inputs[(at+1)*j.laneBytes])
}

// word reads the inputs for block i.
func word(x unsafe.Pointer, i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(x, 8*i))[:])
}

func evaluate[B block](j *job) {
	visit := 0
	for round := range j.rounds {
		for lane := range j.lanes {
			w, x := laneEnd[B](j, lane, j.first+round*j.roundStep+lane*j.laneStep)
			j.hidden[visit] = evaluateLane(j, w, x, visit)
			visit++
		}
	}
}

// evaluateLane finds each field Σ w·x. Where the product is negative,
// complementing the magnitude gives 2^depth - 1 - |w|, so popcounts and one
// correction give the sum.
func evaluateLane[B block](j *job, w *B, x unsafe.Pointer, visit int) (hidden Hidden) {
	n := len(*w)
	for k := j.k - 1; ; k-- {
		x = unsafe.Add(x, -j.unitBytes)
		i, h := j.blocks-1, 0
		t := ((*w)[0] ^ word(x, i)) & j.valid[i]
		for {
			count := func(p int) int {
				if p >= n {
					return 0
				}
				return bits.OnesCount64((*w)[p%n]^t) << (p - 1)
			}
			h += count(1)
			h += count(2)
			h += count(3)
			h += count(4)
			h += count(5)
			h += count(6)
			h += count(7)
			h -= bits.OnesCount64(t) * (1<<(n-1) - 1)
			if i == 0 {
				break
			}
			w, i = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n)), i-1
			t = (*w)[0] ^ word(x, i)
		}
		hidden = hidden<<1 | Hidden(uint32(h-1)>>31)
		if j.keepFields {
			j.fields[visit*j.k+k] = int32(h)
		}
		if k == 0 {
			return hidden
		}
		w = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n))
	}
}

func learn[B block](j *job) {
	for round := range j.rounds {
		for lane := range j.lanes {
			at := j.first + round*j.roundStep + lane*j.laneStep
			if tau := j.a[at>>3] >> (at & 7) & 1; tau == j.b[at>>3]>>(at&7)&1 {
				w, x := laneEnd[B](j, lane, at)
				learnLane(j, w, x, j.hidden[round*(j.lanes+j.otherLanes)+lane]^-tau, j.reverse[tau])
			}
		}
	}
}

// learnLane adds x, reversed or not, to the units whose bit in stay is clear.
func learnLane[B block](j *job, w *B, x unsafe.Pointer, stay Hidden, reverse uint64) {
	n := len(*w)
	for k := j.k - 1; ; k-- {
		x = unsafe.Add(x, -j.unitBytes)
		i, moves := j.blocks-1, uint64(stay)>>(k&63)&1-1
		carry := moves & j.valid[i]
		for {
			nonzero, full := (*w)[n-1], (*w)[n-1] // full: |w| has every bit of L, so it is L
			scan := func(p int) {
				if p < n-1 {
					nonzero |= (*w)[p%n]
					full &= *(*uint64)(unsafe.Add(unsafe.Pointer(w), j.planesOfL[p-1]))
				}
			}
			scan(1)
			scan(2)
			scan(3)
			scan(4)
			scan(5)
			scan(6)

			step := word(x, i) ^ reverse
			shrink := ((*w)[0] ^ step) & nonzero
			(*w)[0] = step ^ shrink // zero takes the sign of its step
			grow := ^shrink
			carry &^= full & grow
			ripple := func(p int) {
				if p < n {
					(*w)[p%n] ^= carry
					carry &= (*w)[p%n] ^ grow
				}
			}
			ripple(1)
			ripple(2)
			ripple(3)
			ripple(4)
			ripple(5)
			ripple(6)
			ripple(7)
			if i == 0 {
				break
			}
			w, i, carry = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n)), i-1, moves
		}
		if k == 0 {
			return
		}
		w = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n))
	}
}
