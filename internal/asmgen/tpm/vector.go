package main

import (
	"math/bits"

	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	op     = operand.Op
	mem    = operand.Mem
	vector = reg.VecVirtual
)

func imm(v int) op { return operand.U8(v) }

// bytePlanes is how many planes' weighted popcounts fit in a byte: 8·31 < 256.
const bytePlanes = 5

var (
	nibbleMask   mem
	shiftBy4     mem // shifts words right by 4 when multiplied in, and leaves the shuffle units free
	nibbleCounts mem // for each plane p, 16 bytes: 2^p times the popcount of a nibble
	nibbleShifts mem // take the high nibbles down in the high half
	allNibbles   mem // 0 to 15, in each half
	bytePicks    mem // for each i below 8, 32 bytes of i
	unitShifts   mem // take bit u to the top of the doublewords of narrow unit u
	unitFields   mem // index the first doubleword of each narrow unit
)

func declareConstants() {
	table := func(name string, n int, entry func(i int) uint32) mem {
		m := GLOBL(name, RODATA|NOPTR)
		for i := range n {
			DATA(4*i, operand.U32(entry(i)))
		}
		return m
	}
	nibbleMask = table("nibbleMask", 1, func(int) uint32 { return 0x0f0f0f0f })
	shiftBy4 = table("shiftBy4", 1, func(int) uint32 { return 0x10001000 })
	nibbleCounts = table("nibbleCounts", 4*bytePlanes, func(i int) (counts uint32) {
		for b := range 4 {
			counts |= uint32(bits.OnesCount(uint(i%4*4+b))) << (8*b + i/4)
		}
		return counts
	})
	nibbleShifts = table("nibbleShifts", 8, func(i int) uint32 { return [8]uint32{4: 4, 6: 4}[i] })
	allNibbles = table("allNibbles", 8, func(i int) uint32 { return 0x03020100 + 0x04040404*uint32(i%4) })
	bytePicks = table("bytePicks", 64, func(i int) uint32 { return 0x01010101 * uint32(i/8) })
	unitShifts = table("unitShifts", 16, func(i int) uint32 { return uint32(31 - i/4) })
	unitFields = table("unitFields", 16, func(i int) uint32 { return uint32(4 * (i % 4)) })
}

func (k kernel) vector() vector {
	if k.avx512 {
		return ZMM()
	}
	return YMM()
}

func (k kernel) move(from, to op) {
	if k.avx512 {
		VMOVDQU64(from, to)
	} else {
		VMOVDQU(from, to)
	}
}

func (k kernel) load(from op) vector {
	v := k.vector()
	k.move(from, v)
	return v
}

func (k kernel) broadcast(word mem) vector {
	v := k.vector()
	VPBROADCASTQ(word, v)
	return v
}

func (k kernel) zero() vector {
	v := k.vector()
	VPXOR(v.AsX(), v.AsX(), v.AsX())
	return v
}

// A gate is a bitwise operation.
type gate struct {
	truth  func(a, b uint8) uint8
	avx2   func(b, a, dst op)
	avx512 func(operands ...op)
}

var (
	and    = gate{func(a, b uint8) uint8 { return a & b }, VPAND, VPANDQ}
	or     = gate{func(a, b uint8) uint8 { return a | b }, VPOR, VPORQ}
	xor    = gate{func(a, b uint8) uint8 { return a ^ b }, VPXOR, VPXORQ}
	notAnd = gate{func(a, b uint8) uint8 { return ^a & b }, VPANDN, VPANDNQ}
)

// into sets dst to g(a, b).
func (k kernel) into(dst vector, g gate, a vector, b op) vector {
	if k.avx512 {
		g.avx512(b, a, dst)
	} else {
		g.avx2(b, a, dst)
	}
	return dst
}

// apply returns g(a, b).
func (k kernel) apply(g gate, a vector, b op) vector { return k.into(k.vector(), g, a, b) }

// fold sets dst to outer(inner(a, b), dst).
func (k kernel) fold(dst vector, outer, inner gate, a vector, b op) {
	if k.avx512 {
		VPTERNLOGQ(operand.U8(outer.truth(inner.truth(0xcc, 0xaa), 0xf0)), b, a, dst)
	} else {
		k.into(dst, outer, k.apply(inner, a, b), dst)
	}
}

// A counter returns, for each word, the sum over p < n of 2^p times the
// popcount of plane(p). It may overwrite the planes.
type counter func(n int, plane func(p int) vector) vector

// newCounter loads the constants that counting needs.
func (k kernel) newCounter(zero vector) counter {
	if k.avx512 {
		return func(n int, plane func(int) vector) (sum vector) {
			for p := range n {
				v := plane(p)
				VPOPCNTQ(v, v)
				sum = addShifted(sum, v, p)
			}
			return sum
		}
	}

	mask := YMM()
	VPBROADCASTD(nibbleMask, mask)
	tables := make([]vector, min(k.depth, bytePlanes))
	for p := range tables {
		tables[p] = YMM()
		VBROADCASTI128(nibbleCounts.Offset(16*p), tables[p])
	}
	return func(n int, plane func(int) vector) (sum vector) {
		for first := 0; first < n; first += bytePlanes {
			var bytes vector
			for p := range min(n-first, bytePlanes) {
				low, high := plane(first+p), YMM()
				VPSRLW(imm(4), low, high)
				for _, nibbles := range []vector{low, high} {
					VPAND(mask, nibbles, nibbles)
					VPSHUFB(nibbles, tables[p], nibbles)
				}
				VPADDB(high, low, low)
				if bytes != nil {
					VPADDB(bytes, low, low)
				}
				bytes = low
			}
			VPSADBW(zero, bytes, bytes)
			sum = addShifted(sum, bytes, first)
		}
		return sum
	}
}

// addShifted returns sum + v<<shift, in v. The first term has no sum yet.
func addShifted(sum, v vector, shift int) vector {
	if shift > 0 {
		VPSLLQ(imm(shift), v, v)
		VPADDQ(sum, v, v)
	}
	return v
}
