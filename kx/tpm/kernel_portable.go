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

func evaluate[B block](j *job) {
	weights, visit := asBlocks[B](j.weights), 0
	for round := range j.rounds {
		for lane := range j.lanes {
			x := j.inputs[(j.first+round*j.roundStep+lane*j.laneStep)*j.laneBytes:]
			var hidden uint32
			for k := range j.k {
				h := field(weights[(lane*j.k+k)*j.blocks:], x[k*j.unitBytes:], j.valid)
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

// field is Σ w·x. Where that product is negative, complementing the magnitude
// gives 2^depth - 1 - |w|, so popcounts and one correction give the sum.
func field[B block](unit []B, x []byte, valid []uint64) (h int) {
	unit = unit[:len(valid)]
	for i := range unit {
		w := &unit[i]
		n := len(*w)
		plane := func(p int) uint64 { return (*w)[p%n] }
		t := (plane(0) ^ binary.LittleEndian.Uint64(x[8*i:8*i+8])) & valid[i]
		h += bits.OnesCount64(plane(1)^t) - bits.OnesCount64(t)*(1<<(n-1)-1)
		if n > 2 {
			h += bits.OnesCount64(plane(2)^t) << 1
		}
		if n > 3 {
			h += bits.OnesCount64(plane(3)^t) << 2
		}
		if n > 4 {
			h += bits.OnesCount64(plane(4)^t) << 3
		}
		if n > 5 {
			h += bits.OnesCount64(plane(5)^t) << 4
		}
		if n > 6 {
			h += bits.OnesCount64(plane(6)^t) << 5
		}
		if n > 7 {
			h += bits.OnesCount64(plane(7)^t) << 6
		}
	}
	return h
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
			x := j.inputs[at*j.laneBytes:]
			stay := j.hidden[round*j.lanes+lane] ^ -tau
			for k := range j.k {
				move(weights[(lane*j.k+k)*j.blocks:], x[k*j.unitBytes:], j, j.reverse[tau], uint64(stay&1)-1)
				stay >>= 1
			}
		}
	}
}

// move adds x, reversed or not, to the weights that moves selects.
func move[B block](unit []B, x []byte, j *job, reverse, moves uint64) {
	valid := j.valid
	unit = unit[:len(valid)]
	for i := range unit {
		w := &unit[i]
		n := len(*w)
		var large uint64 // |w| > 1
		sign, low := (*w)[0], (*w)[1]
		room := j.limit[0] &^ low // |w| < L, as a bit of L is missing
		scan := func(p int) {
			if p < n {
				large |= (*w)[p%n]
				room |= j.limit[p-1] &^ (*w)[p%n]
			}
		}
		scan(2)
		scan(3)
		scan(4)
		scan(5)
		scan(6)
		scan(7)

		against := sign ^ binary.LittleEndian.Uint64(x[8*i:8*i+8]) ^ reverse
		carry := moves & valid[i] & (against | room)
		(*w)[0] = sign ^ carry&against&^(large|(sign^low)) // 0 to -1 and back
		shrink := against & (large | low)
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
	}
}
