package main

import (
	"math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A byte shuffle looks up one chunk of the state at once: 16 bytes with AVX2, and
// 64 with AVX-512. So an index is split into a bit (its bits 0 to 2), a byte of a
// chunk (the next four or six) and the number of that chunk (the rest).

// indexBits is the size of an index below ppm.MaxG.
const indexBits = 12

const gatherSignature = "func(weights []uint64, rows, table []byte)"

func (s set) gather8() {
	s.text("gather8", gatherSignature)
	table := Load(Param("table").Base(), GP64())
	low, high := s.vec(), s.vec()
	s.loadChunk(Mem{Base: table}, low)
	if !s.hasMasks() { // it takes two chunks to hold 256 bits
		s.loadChunk(Mem{Base: table, Disp: s.chunkBytes}, high)
	}
	s.gather(1, func(row reg.Register, byteOf func(vec) vec) (indices, bytes []vec) {
		indices = s.loadRow(row, 1)
		for _, index := range indices {
			at, found := byteOf(index), s.vec()
			s.shuffle(at, low, found)
			if !s.hasMasks() {
				s.shuffleWhere(index, at, high, found)
			}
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
	one, bias := s.constant(ones8), s.constant(0x7f7f7f7f7f7f7f7f)
	s.gather(2, func(row reg.Register, byteOf func(vec) vec) (indices, bytes []vec) {
		words := s.loadRow(row, 2)
		// field gives eight bits of each index, from that bit up.
		field := func(from int) []vec {
			var shifted []vec
			for _, word := range words {
				v := s.vec()
				if from == 0 {
					s.and(lowByte, word, v)
				} else if VPSRLW(U8(from), word, v); from < indexBits-8 {
					s.and(lowByte, v, v)
				}
				shifted = append(shifted, v)
			}
			return s.narrow(VPACKUSWB, shifted, order)
		}
		ahead, indices := field(bits.TrailingZeros(uint(8*s.chunkBytes))), field(0)
		var at []vec
		if s.hasMasks() {
			at = field(3)
		} else {
			at = []vec{byteOf(indices[0]), byteOf(indices[1])}
		}
		for _, v := range ahead {
			VPADDB(bias, v, v) // so that the top bit stays set for that many chunks
		}
		next, chunk := GP64(), s.vec()
		s.loadChunk(Mem{Base: table}, chunk)
		for _, position := range at {
			found := s.vec()
			s.shuffle(position, chunk, found)
			bytes = append(bytes, found)
		}
		LEAQ(Mem{Base: table, Disp: s.chunkBytes}, next)

		Label("chunk")
		Comment("Each further chunk replaces the result, until the index's own has.")
		s.loadChunk(Mem{Base: next}, chunk)
		for i := range bytes {
			s.shuffleWhere(ahead[i], at[i], chunk, bytes[i])
			VPSUBB(one, ahead[i], ahead[i])
		}
		loop("chunk", next, s.chunkBytes, end)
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
	byteMask := nibble
	if s.hasMasks() {
		byteMask = s.constant(0x1f * ones8)
	}

	Label("row")
	indices, bytes := lookUp(row, func(index vec) vec {
		at := s.vec()
		VPSRLW(U8(3), index, at)
		s.and(byteMask, at, at)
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
