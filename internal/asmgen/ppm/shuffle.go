package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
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
	var accepted []vec
	for _, v := range draws {
		low, larger := s.vec(), s.vec()
		VPMULLW(n, v, low)
		VPMAXUW(least, low, larger)
		VPCMPEQW(larger, low, low)
		accepted = append(accepted, low)
		VPMULHUW(n, v, v)
		VPADDW(slot, v, v)
	}
	s.storeRow(draws, row)
	rejected := s.signs(s.narrow(VPACKSSWB, accepted, s.narrowOrder()))
	NOTQ(rejected)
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

// traceNarrow packs the targets into bytes, and then works as trace does. It
// takes two rows at a time, so that a step does not wait for the one before.
func (s set) traceNarrow() {
	s.text("traceNarrow", "func(rows []byte)")
	first, end := bounds("rows")
	wide, row := GP64(), GP64()
	MOVQ(first, wide)
	MOVQ(first, row)

	Label("narrow")
	s.storeRow(s.narrow(VPACKUSWB, s.loadRow(wide, 2), s.narrowOrder()), row)
	ADDQ(U8(rounds), row)
	loop("narrow", wide, 2*rounds, end)

	slots := Load(Param("rows").Len(), GP64())
	SHRQ(U8(7), slots)
	slot, one := s.broadcast(VPBROADCASTB, slots), s.constant(ones8)
	followBack := func(places, targets []vec, k vec) {
		for i, place := range places {
			equal := s.vec()
			VPCMPEQB(targets[i], place, equal)
			VPBLENDVB(equal, k, place, place)
		}
	}

	Label("pair")
	secondRow := GP64()
	LEAQ(Mem{Base: row, Disp: -rounds}, secondRow)
	SUBQ(U32(2*rounds), row)
	VPSUBB(one, slot, slot)
	VPSUBB(one, slot, slot)
	places, secondPlaces := s.loadRow(row, 1), s.loadRow(secondRow, 1)
	followBack(secondPlaces, places, slot)
	earlier, k := GP64(), s.vec()
	MOVQ(row, earlier)
	s.move(slot, k)
	CMPQ(earlier, first)
	JEQ(LabelRef("traced"))

	Label("step")
	SUBQ(U8(rounds), earlier)
	VPSUBB(one, k, k)
	targets := s.loadRow(earlier, 1)
	followBack(places, targets, k)
	followBack(secondPlaces, targets, k)
	CMPQ(earlier, first)
	JNE(LabelRef("step"))

	Label("traced")
	s.storeRow(places, row)
	s.storeRow(secondPlaces, secondRow)
	CMPQ(row, first)
	JNE(LabelRef("pair"))
	VZEROUPPER()
	RET()
}
