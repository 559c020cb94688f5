package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// listAhead is how many rejected draws of a row are listed without a branch,
// whether or not there are so many. Package ppm has the same constant.
const listAhead = 4

func (s set) scale() {
	s.text("scale", "func(rows []byte, steps []uint16, rejected []uint16) int")
	row, end := bounds("rows")
	step := Load(Param("steps").Base(), GP64())
	list, count, first := Load(Param("rejected").Base(), GP64()), GP64(), GP64()
	XORQ(count, count)
	XORQ(first, first) // the number of the row's first draw
	slot, one := s.constant(0), s.constant(ones16)

	Label("row")
	n, least := s.vec(), s.vec()
	VPBROADCASTW(Mem{Base: step}, n)
	VPBROADCASTW(Mem{Base: step, Disp: 2}, least)
	draws := s.loadRow(row, 2)
	var remainders []vec
	for _, v := range draws {
		low := s.vec()
		VPMULLW(n, v, low)
		remainders = append(remainders, low)
		VPMULHUW(n, v, v)
		VPADDW(slot, v, v)
	}
	s.storeRow(draws, row)
	rejected := s.below(remainders, least)
	next, found := GP64(), GP64()
	LEAQ(Mem{Base: list, Index: count, Scale: 2}, next)
	POPCNTQ(rejected, found)
	ADDQ(found, count)

	Label("list")
	for i := range listAhead {
		draw := GP64()
		TZCNTQ(rejected, draw)
		ADDQ(first, draw)
		MOVW(draw.As16(), Mem{Base: next, Disp: 2 * i})
		BLSRQ(rejected, rejected)
	}
	LEAQ(Mem{Base: next, Disp: 2 * listAhead}, next) // keeps the flags
	JNZ(LabelRef("list"))

	VPADDW(one, slot, slot)
	ADDQ(U8(rounds), first)
	ADDQ(U8(4), step)
	loop("row", row, 2*rounds, end)
	Store(count, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// trace is followBack for indices of two bytes.
func (s set) trace() {
	s.text("trace", "func(rows []byte)")
	first, end := bounds("rows")
	s.followBack(first, end, 2)
}

// traceNarrow packs the targets into bytes first, which halves the work.
func (s set) traceNarrow() {
	s.text("traceNarrow", "func(rows []byte)")
	first, end := bounds("rows")
	wide, row, order := GP64(), GP64(), s.narrowOrder()
	MOVQ(first, wide)
	MOVQ(first, row)

	Label("narrow")
	s.storeRow(s.narrow(VPACKUSWB, s.loadRow(wide, 2), order), row)
	ADDQ(U8(rounds), row)
	loop("narrow", wide, 2*rounds, end)
	s.followBack(first, row, 1)
}

// followBack shuffles without a deck, in rows whose entries have width bytes. It
// follows each step's target back through the earlier steps: where step k had the
// same target, the index came from place k. It undoes steps k+1 and k in all later
// rows at once, from the last pair to the first, so no row waits for another.
func (s set) followBack(first, end reg.Register, width int) {
	rowBytes, broadcast, subtract, ones := width*rounds, VPBROADCASTB, VPSUBB, uint64(ones8)
	if width == 2 {
		broadcast, subtract, ones = VPBROADCASTW, VPSUBW, ones16
	}
	slots, pair, row := Load(Param("rows").Len(), GP64()), GP64(), GP64()
	SHRQ(U8(7), slots)
	k, next, one := s.broadcast(broadcast, slots), s.vec(), s.constant(ones)
	MOVQ(end, pair)

	Label("pair")
	subtract(one, k, next)
	subtract(one, next, k)
	LEAQ(Mem{Base: pair, Disp: -rowBytes}, row)
	SUBQ(U32(2*rowBytes), pair)
	targets, nextTargets := s.loadRow(pair, width), s.loadRow(row, width)
	undo := func(both bool) {
		for i := range targets {
			place := s.vec()
			s.move(s.at(row, i), place)
			if both {
				s.moveWhereEqual(width, nextTargets[i], next, place)
			}
			s.moveWhereEqual(width, targets[i], k, place)
			s.move(place, s.at(row, i))
		}
	}
	undo(false) // the row of step k+1 comes after step k alone
	JMP(LabelRef("advance"))

	Label("row")
	undo(true)
	Label("advance")
	loop("row", row, rowBytes, end)
	CMPQ(pair, first)
	JNE(LabelRef("pair"))
	VZEROUPPER()
	RET()
}
