// Command ppm generates the AVX2 and AVX-512 kernels of package kx/ppm, whose
// type kernel says what each function does.
package main

//go:generate go run . -out ../../../kx/ppm/kernel_amd64.s -stubs ../../../kx/ppm/stubs_amd64.go -pkg ppm

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// rounds is the number of inner rounds in a block, and of indices in a row.
const rounds = 64

const ones16 = 0x0001000100010001

func main() {
	ConstraintExpr("!purego")
	for _, s := range []set{avx2, avx512} {
		s.sieve()
		s.scale()
		s.trace()
		s.gather8()
		s.gather16()
	}
	extract()
	Generate()
}

func (s set) text(name, signature string) {
	TEXT(name+s.name, NOSPLIT, signature)
	Pragma("noescape")
}

// sieve finds the least XOR of two indices in each round, which is 0 where one
// repeats.
func (s set) sieve() {
	s.text("sieve", "func(rows []byte, size int) uint64")
	size := Load(Param("size"), GP64())
	DECQ(size)
	mask := s.broadcast(VPBROADCASTB, size)
	first, end := bounds("rows")
	var least []vec
	for range rounds / s.bytes {
		least = append(least, s.constant(^uint64(0)))
	}
	row, earlier := GP64(), GP64()
	MOVQ(first, row)

	Label("row")
	indices := s.loadRow(row, 1)
	for _, v := range indices {
		s.and(mask, v, v)
	}
	s.storeRow(indices, row)
	MOVQ(first, earlier)
	CMPQ(earlier, row)
	JEQ(LabelRef("next"))

	Label("compare")
	for i, v := range indices {
		difference := s.vec()
		s.xor(s.at(earlier, i), v, difference)
		VPMINUB(difference, least[i], least[i])
	}
	loop("compare", earlier, rounds, row)

	Label("next")
	loop("row", row, rounds, end)
	s.returnZeros(least)
}

func (s set) scale() {
	s.text("scale", "func(row []byte, base, n, least int) uint64")
	words := func(name string) vec { return s.broadcast(VPBROADCASTW, Load(Param(name), GP64())) }
	base, n, least, one := words("base"), words("n"), words("least"), s.constant(ones16)
	row := Load(Param("row").Base(), GP64())
	draws := s.loadRow(row, 2)
	var accepted []vec
	for _, v := range draws {
		Comment("min(1, max(0, low + 1 - least)) is 1 where a draw is accepted.")
		low := s.vec()
		VPMULLW(n, v, low)
		VPADDUSW(one, low, low)
		VPSUBUSW(least, low, low)
		VPMINUW(one, low, low)
		accepted = append(accepted, low)
		VPMULHUW(n, v, v)
		VPADDW(base, v, v)
	}
	s.storeRow(draws, row)
	s.returnZeros(s.narrow(accepted, s.narrowOrder()))
}

// trace needs no deck. It follows a step's target back through the earlier
// steps: where step k had the same target, the index came from place k. The
// rows are done from the last, since each needs the targets of those before it.
func (s set) trace() {
	s.text("trace", "func(rows []byte)")
	first, row := bounds("rows")
	slots := Load(Param("rows").Len(), GP64())
	SHRQ(U8(7), slots)
	slot, one := s.broadcast(VPBROADCASTW, slots), s.constant(ones16)
	SUBQ(U32(2*rounds), row)
	VPSUBW(one, slot, slot)

	Label("row")
	places := s.loadRow(row, 2)
	earlier, k := GP64(), s.vec()
	MOVQ(row, earlier)
	s.move(slot, k)

	Label("step")
	VPSUBW(one, k, k)
	for i, place := range places {
		s.moveWhereEqual(s.at(earlier, i).Offset(-2*rounds), k, place)
	}
	loop("step", earlier, -2*rounds, first)

	s.storeRow(places, row)
	VPSUBW(one, slot, slot)
	loop("row", row, -2*rounds, first)
	VZEROUPPER()
	RET()
}

// bounds returns the start and the end of a slice of bytes.
func bounds(param string) (start, end reg.Register) {
	start, end = Load(Param(param).Base(), GP64()), Load(Param(param).Len(), GP64())
	ADDQ(start, end)
	return start, end
}

// loop moves pointer by step, and jumps to label unless it has reached end.
func loop(label string, pointer reg.Register, step int, end reg.Register) {
	LEAQ(Mem{Base: pointer, Disp: step}, pointer)
	CMPQ(pointer, end)
	JNE(LabelRef(label))
}

func (s set) returnZeros(bytes []vec) {
	Store(s.zeros(bytes, s.constant(0)), ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// A byte shuffle looks up 16 bytes of the state at once. So an index is split
// into that chunk (bits 7 and up), a byte of it (3 to 6) and a bit (0 to 2).
const chunkBytes = 16

const gatherSignature = "func(weights []uint64, rows, table []byte)"

func (s set) gather8() {
	s.text("gather8", gatherSignature)
	table := Load(Param("table").Base(), GP64())
	low, high := s.vec(), s.vec()
	s.broadcastChunk(Mem{Base: table}, low)
	s.broadcastChunk(Mem{Base: table, Disp: chunkBytes}, high)
	s.gather(1, func(row reg.Register, byteOf func(vec) vec) (indices, bytes []vec) {
		indices = s.loadRow(row, 1)
		for _, index := range indices {
			at, found := byteOf(index), s.vec()
			VPSHUFB(at, low, found)
			s.shuffleWhere(index, at, high, found)
			bytes = append(bytes, found)
		}
		return indices, bytes
	})
}

// gather16 scans the table, where a gather instruction could address it: up
// to MaxG that is faster, on CPUs with slow gathers by far.
func (s set) gather16() {
	s.text("gather16", gatherSignature)
	table, end := bounds("table")
	lowByte, order := s.constant(0x00ff00ff00ff00ff), s.narrowOrder()
	one, bias := s.constant(0x0101010101010101), s.constant(0x7f7f7f7f7f7f7f7f)
	s.gather(2, func(row reg.Register, byteOf func(vec) vec) (indices, bytes []vec) {
		words := s.loadRow(row, 2)
		var ahead, at []vec
		for _, word := range words {
			chunk := s.vec()
			VPSRLW(U8(7), word, chunk)
			ahead = append(ahead, chunk)
			s.and(lowByte, word, word)
		}
		ahead, indices = s.narrow(ahead, order), s.narrow(words, order)
		for _, v := range ahead {
			VPADDB(bias, v, v) // so that the top bit stays set for that many chunks
		}
		next, chunk := GP64(), s.vec()
		s.broadcastChunk(Mem{Base: table}, chunk)
		for _, index := range indices {
			position, found := byteOf(index), s.vec()
			VPSHUFB(position, chunk, found)
			at, bytes = append(at, position), append(bytes, found)
		}
		LEAQ(Mem{Base: table, Disp: chunkBytes}, next)

		Label("chunk")
		Comment("Each further chunk replaces the result, until the index's own has.")
		s.broadcastChunk(Mem{Base: next}, chunk)
		for i := range bytes {
			s.shuffleWhere(ahead[i], at[i], chunk, bytes[i])
			VPSUBB(one, ahead[i], ahead[i])
		}
		loop("chunk", next, chunkBytes, end)
		return indices, bytes
	})
}

// gather loops over the rows. For each, lookUp gives the low bytes of its
// indices and the bytes of the state that they fall in.
func (s set) gather(width int, lookUp func(row reg.Register, byteOf func(vec) vec) (indices, bytes []vec)) {
	weights := Load(Param("weights").Base(), GP64())
	slots := Load(Param("weights").Len(), GP64())
	row := Load(Param("rows").Base(), GP64())
	nibble, powers, zero := s.constant(0x0f0f0f0f0f0f0f0f), s.constant(0x8040201008040201), s.constant(0)

	Label("row")
	indices, bytes := lookUp(row, func(index vec) vec {
		at := s.vec()
		VPSRLW(U8(3), index, at)
		s.and(nibble, at, at)
		return at
	})
	for i, index := range indices {
		s.and(nibble, index, index)
		VPSHUFB(index, powers, index)
		s.and(index, bytes[i], bytes[i])
	}
	word := s.zeros(bytes, zero)
	NOTQ(word)
	MOVQ(word, Mem{Base: weights})
	ADDQ(U8(8), weights)
	ADDQ(U32(width*rounds), row)
	DECQ(slots)
	JNZ(LabelRef("row"))
	VZEROUPPER()
	RET()
}

func extract() {
	TEXT("extractBMI2", NOSPLIT, "func(x, mask uint64) uint64")
	x, mask := Load(Param("x"), GP64()), Load(Param("mask"), GP64())
	PEXTQ(mask, x, x)
	Store(x, ReturnIndex(0))
	RET()
}
