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
			x := unsafe.Pointer(&j.inputs[(j.first+round*j.roundStep+lane*j.laneStep)*j.laneBytes])
			var hidden uint32
			for k := range j.k {
				unit += j.blocks
				h := field(&weights[unit-1], x, j.blocks-1, valid)
				x = unsafe.Add(x, j.unitBytes)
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
			return h
		}
		w, i = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n)), i-1
		t = (*w)[0] ^ word(x, i)
	}
}

func learn[B block](j *job) {
	weights := asBlocks[B](j.weights)
	for round := range j.rounds {
		for lane := range j.lanes {
			at := j.first + round*j.roundStep + lane*j.laneStep
			tau := j.a[at>>3] >> (at & 7) & 1
			if tau != j.b[at>>3]>>(at&7)&1 {
				continue
			}
			x, unit := unsafe.Pointer(&j.inputs[at*j.laneBytes]), lane*j.k*j.blocks
			stay := j.hidden[round*(j.lanes+j.otherLanes)+lane] ^ -tau
			for range j.k {
				unit += j.blocks
				move(j, &weights[unit-1], x, uint64(stay&1)-1, j.reverse[tau])
				x = unsafe.Add(x, j.unitBytes)
				stay >>= 1
			}
		}
	}
}

// move adds x, reversed or not, to the unit that ends with w, if moves is all
// ones.
func move[B block](j *job, w *B, x unsafe.Pointer, moves, reverse uint64) {
	n, i := len(*w), j.blocks-1
	carry, planesOfL := moves&j.valid[i], &j.planesOfL
	for {
		plane := func(p int) uint64 {
			if p >= n {
				return 0
			}
			return (*w)[p%n]
		}
		m1, m2, m3, m4, m5, m6, m7 := plane(1), plane(2), plane(3), plane(4), plane(5), plane(6), plane(7)
		step := word(x, i) ^ reverse
		shrink := ((*w)[0] ^ step) & (m1 | m2 | m3 | m4 | m5 | m6 | m7)
		(*w)[0] = step ^ shrink // zero takes the sign of its step

		// A weight is stuck if it has every bit of L and would grow.
		has := func(q int) uint64 {
			if q >= n-2 {
				return ^uint64(0)
			}
			return *(*uint64)(unsafe.Add(unsafe.Pointer(w), planesOfL[q]))
		}
		carry &= shrink | ^((*w)[n-1] & has(0) & has(1) & has(2) & has(3) & has(4) & has(5))

		// A closure for these would leave a no-op behind each call.
		(*w)[1] ^= carry
		if n > 2 {
			carry &= m1 ^ shrink
			(*w)[2%n] ^= carry
		}
		if n > 3 {
			carry &= m2 ^ shrink
			(*w)[3%n] ^= carry
		}
		if n > 4 {
			carry &= m3 ^ shrink
			(*w)[4%n] ^= carry
		}
		if n > 5 {
			carry &= m4 ^ shrink
			(*w)[5%n] ^= carry
		}
		if n > 6 {
			carry &= m5 ^ shrink
			(*w)[6%n] ^= carry
		}
		if n > 7 {
			carry &= m6 ^ shrink
			(*w)[7%n] ^= carry
		}
		if i == 0 {
			return
		}
		w, i, carry = (*B)(unsafe.Add(unsafe.Pointer(w), -8*n)), i-1, moves
	}
}
