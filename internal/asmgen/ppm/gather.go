package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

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
	one, bias := s.constant(ones8), s.constant(0x7f7f7f7f7f7f7f7f)
	s.gather(2, func(row reg.Register, byteOf func(vec) vec) (indices, bytes []vec) {
		words := s.loadRow(row, 2)
		var ahead, at []vec
		for _, word := range words {
			chunk := s.vec()
			VPSRLW(U8(7), word, chunk)
			ahead = append(ahead, chunk)
			s.and(lowByte, word, word)
		}
		ahead, indices = s.narrow(VPACKUSWB, ahead, order), s.narrow(VPACKUSWB, words, order)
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
