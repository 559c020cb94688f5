package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

const (
	tile = 32 // rounds in a vector
	// tableBytes is the size of the tables for one word of inputs.
	tableBytes = 16 * 16
	// The look-up for minLookupDepth serves all smaller depths too.
	minLookupDepth = 4
	// maxLookupDepth is the greatest depth at which a table's entries fit in a byte.
	maxLookupDepth = 6
)

// lookUp emits the evaluation by tables, for magnitudes of up to that many bits.
// It is AVX2 on every CPU.
func lookUp(depth int) {
	// An entry is below 4·2^depth. So many of them can be added up in 8 bits, and
	// those for so many words of inputs in 16 bits.
	byteSum, stretch := 1<<(6-depth), 1<<(10-depth)

	var k kernel
	TEXT(fmt.Sprint("lookUp", depth), NOSPLIT, "func(l *byte)")
	l := record{"lookup", Load(Param("l"), GP64())}
	mask := YMM()
	VPBROADCASTD(nibbleMask, mask)
	shift4 := YMM()
	VPBROADCASTD(shiftBy4, shift4)
	stride, round := l.get("roundBytes"), GP64()
	eight, twentyFour := GP64(), GP64() // rounds, in bytes
	IMUL3Q(imm(8), stride, eight)
	IMUL3Q(imm(24), stride, twentyFour)
	XORQ(round, round)

	Label("tile")
	tables, inputs, unit := l.get("tables"), GP64(), GP64()
	MOVQ(round, inputs)
	IMULQ(stride, inputs)
	ADDQ(l.field("inputs"), inputs)
	XORQ(unit, unit)

	Label("unit")
	most := YMM()
	VPBROADCASTD(l.field("most").Idx(unit, 4), most)
	var margins [4]mem // for each round, 32 bits: most, less the sums so far
	for i := range margins {
		margins[i] = AllocLocal(32)
		VMOVDQU(most, margins[i])
	}
	word := GP64()
	XORQ(word, word)

	Label("stretch")
	pairs, odd := k.zero(), k.zero() // 16-bit sums: of pairs of bytes, of the high ones
	end := GP64()
	LEAQ(mem{Base: word, Disp: stretch}, end)
	CMPQ(end, l.field("words"))
	CMOVQHI(l.field("words"), end)

	// addWord looks up one word of each round's inputs, given as 8 rows.
	addWord := func(rows []vector) {
		var bytes vector
		for i, low := range transpose(rows, 0) {
			high := YMM()
			VPMULHUW(shift4, low, high)
			for n, nibbles := range []vector{low, high} {
				entry, table := 2*i+n, YMM()
				VBROADCASTI128(mem{Base: tables, Disp: 16 * entry}, table)
				VPAND(mask, nibbles, nibbles)
				VPSHUFB(nibbles, table, nibbles)
				if entry%byteSum > 0 {
					VPADDB(bytes, nibbles, nibbles)
				}
				if bytes = nibbles; entry%byteSum == byteSum-1 {
					VPADDW(bytes, pairs, pairs)
					VPSRLW(imm(8), bytes, bytes)
					VPADDW(bytes, odd, odd)
				}
			}
		}
		ADDQ(operand.U32(tableBytes), tables)
		INCQ(word)
		CMPQ(word, end)
	}

	// A pass loads two words of each round, and keeps the second on the stack.
	Label("words")
	row := GP64()
	LEAQ(mem{Base: inputs, Index: word, Scale: 8}, row)
	var rows []vector
	var nextRows []mem
	for range 8 {
		// Rounds i and i+8 share 16 bits, so that packing the sums restores the order.
		a := halves(mem{Base: row}, mem{Base: row, Index: eight, Scale: 2})
		b := halves(mem{Base: row, Index: eight, Scale: 1}, mem{Base: row, Index: twentyFour, Scale: 1})
		next := YMM()
		VPUNPCKHBW(b, a, next)
		VPUNPCKLBW(b, a, a)
		rows, nextRows = append(rows, a), append(nextRows, AllocLocal(32))
		VMOVDQU(next, nextRows[len(nextRows)-1])
		ADDQ(stride, row)
	}
	addWord(rows)
	JAE(operand.LabelRef("widen"))
	for i, at := range nextRows {
		rows[i] = k.load(at)
	}
	addWord(rows)
	JB(operand.LabelRef("words"))

	Label("widen")
	even, zero := YMM(), k.zero()
	VPSLLW(imm(8), odd, even)
	VPSUBW(even, pairs, even)
	var left [4]vector
	for i, widen := range []func(...op){VPUNPCKLWD, VPUNPCKHWD, VPUNPCKLWD, VPUNPCKHWD} {
		sums := YMM()
		widen(zero, []vector{even, odd}[i/2], sums)
		left[i] = k.load(margins[i])
		VPSUBD(sums, left[i], left[i])
		VMOVDQU(left[i], margins[i])
	}
	CMPQ(word, l.field("words"))
	JB(operand.LabelRef("stretch"))

	negative, bit := YMM(), YMM()
	VPACKSSDW(left[1], left[0], even)
	VPACKSSDW(left[3], left[2], odd)
	VPACKSSWB(odd, even, negative)
	VPCMPGTB(negative, zero, negative)
	r := GP64()
	XORQ(r, r)
	BTSQ(unit, r)
	VMOVD(r.As32(), bit.AsX())
	VPBROADCASTB(bit.AsX(), bit)
	hidden := mem{Base: l.get("hidden"), Index: round, Scale: 1}
	VPAND(bit, negative, negative)
	VPOR(hidden, negative, negative)
	VMOVDQU(negative, hidden)
	ADDQ(l.field("unitBytes"), inputs)
	INCQ(unit)
	CMPQ(unit, l.field("k"))
	JB(operand.LabelRef("unit"))

	// The last tile ends with the batch, and may repeat some rounds.
	last := GP64()
	MOVQ(l.length("hidden"), last)
	SUBQ(imm(tile), last)
	CMPQ(round, last)
	JAE(operand.LabelRef("done"))
	ADDQ(imm(tile), round)
	CMPQ(round, last)
	CMOVQHI(last, round)
	JMP(operand.LabelRef("tile"))
	Label("done")
	VZEROUPPER()
	RET()
}

// halves loads two words into each half of a vector.
func halves(low, high mem) vector {
	a, b := YMM(), YMM()
	VBROADCASTI128(low, a)
	VBROADCASTI128(high, b)
	VPBLENDD(imm(0xf0), b, a, a)
	return a
}

// transpose turns rows of 16-bit elements into columns, in each 128 bits.
func transpose(rows []vector, stage int) []vector {
	if len(rows) == 1 {
		return rows
	}
	unpack := [][2]func(...op){{VPUNPCKLWD, VPUNPCKHWD}, {VPUNPCKLDQ, VPUNPCKHDQ}, {VPUNPCKLQDQ, VPUNPCKHQDQ}}[stage]
	var columns [2][]vector
	for i := 0; i < len(rows); i += 2 {
		for half := range columns {
			v := YMM()
			unpack[half](rows[i+1], rows[i], v)
			columns[half] = append(columns[half], v)
		}
	}
	return append(transpose(columns[0], stage+1), transpose(columns[1], stage+1)...)
}

// tabulate emits the making of the tables for one word of weights: a vector for
// each byte, with the table of its low nibble in the low half.
func tabulate() {
	var k kernel
	TEXT("tabulate", NOSPLIT, "func(tables, signs *uint64, width, depth int)")
	tables, signs := Load(Param("tables"), GP64()), Load(Param("signs"), GP64())
	width, plane := Load(Param("width"), GP64()), Load(Param("depth"), GP64())
	table := func(i int) mem { return mem{Base: tables, Disp: 32 * i} }
	mask, counts := YMM(), YMM()
	VPBROADCASTD(nibbleMask, mask)
	VBROADCASTI128(nibbleCounts, counts)
	// eachByte gives body the nibbles of each byte, copied across the halves.
	eachByte := func(word mem, body func(i int, nibbles vector)) {
		v := k.broadcast(word)
		VPSRLVQ(nibbleShifts, v, v)
		VPAND(mask, v, v)
		for i := range 8 {
			nibbles := YMM()
			VPSHUFB(bytePicks.Offset(32*i), v, nibbles)
			body(i, nibbles)
		}
	}

	// Until they are done, the tables hold which products are negative.
	var sums []vector
	eachByte(mem{Base: signs}, func(i int, negative vector) {
		VPXOR(allNibbles, negative, negative)
		VMOVDQU(negative, table(i))
		sums = append(sums, k.zero())
	})
	IMULQ(width, plane)
	Label("plane")
	eachByte(mem{Base: signs, Index: plane, Scale: 8}, func(i int, bits vector) {
		VPAND(table(i), bits, bits)
		VPSHUFB(bits, counts, bits)
		VPADDB(sums[i], sums[i], sums[i])
		VPADDB(bits, sums[i], sums[i])
	})
	SUBQ(width, plane)
	JNZ(operand.LabelRef("plane"))
	for i, sum := range sums {
		VMOVDQU(sum, table(i))
	}
	VZEROUPPER()
	RET()
}
