package main

import (
	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (k kernel) evaluate() {
	w := k.begin("evaluate")
	zero := k.zero()
	count := k.newCounter(zero)
	fields := w.job.get("fields")
	w.visits(func() {
		positive := GP64() // a bit for each unit
		XORQ(positive, positive)
		w.eachUnit(func() {
			h := w.partialFields(count)
			bits := GP64()
			if k.narrow {
				w.finishNarrow(h, zero, fields, bits)
			} else {
				w.finishWide(h, fields, bits)
			}
			SHLXQ(w.unit, bits, bits)
			ORQ(bits, positive)
		})
		units := w.job.get("k")
		NOTQ(positive)
		BZHIQ(units, positive, positive)
		MOVB(positive.As8(), mem{Base: w.hidden})
		LEAQ(mem{Base: fields, Index: units, Scale: 4}, fields)
	})
}

// partialFields returns words that add up to the fields of the units in hand.
func (w *walk) partialFields(count counter) vector {
	var sum, negatives vector
	if !w.narrow {
		sum, negatives = w.zero(), w.zero()
	}
	w.eachBlock(func(t vector, valid op) {
		w.into(t, xor, t, w.signs())
		w.into(t, and, t, valid)
		s := count(w.depth, func(q int) vector { return w.apply(xor, t, w.magnitudes(q)) })
		n := count(1, func(int) vector { return t })
		if w.narrow {
			sum, negatives = s, n
		} else {
			VPADDQ(s, sum, sum)
			VPADDQ(n, negatives, negatives)
		}
	})
	// Each negative product was counted 2^depth - 1 too high.
	VPADDQ(negatives, sum, sum)
	VPSLLQ(imm(w.depth), negatives, negatives)
	VPSUBQ(negatives, sum, sum)
	return sum
}

// finishWide adds up h and sets positive to 1 if that is above 0, else to 0.
func (w *walk) finishWide(h vector, fields reg.Register, positive reg.GPVirtual) {
	half := YMM()
	if w.avx512 {
		VEXTRACTI64X4(imm(1), h, half)
		VPADDQ(half, h.AsY(), h.AsY())
	}
	VEXTRACTI128(imm(1), h.AsY(), half.AsX())
	VPADDQ(half.AsX(), h.AsX(), h.AsX())
	addPairs(h.AsX(), half.AsX())
	VMOVQ(h.AsX(), positive)
	w.keepFields(fields, func(at mem) { MOVL(positive.As32(), at) })
	NEGQ(positive)
	SHRQ(imm(63), positive)
}

// finishNarrow is finishWide for each pair of words in h, with a bit for each.
func (w *walk) finishNarrow(h, zero vector, fields reg.Register, positive reg.GPVirtual) {
	addPairs(h, w.vector())
	w.keepFields(fields, func(at mem) {
		v := w.load(unitFields)
		VPERMD(h, v, v)
		VMOVDQU(v.AsX(), at)
	})
	if w.avx512 {
		mask := K()
		VPCMPGTQ(zero, h, mask)
		KMOVB(mask, positive.As32())
		even := GP64()
		MOVQ(operand.U32(0x55), even)
		PEXTQ(even, positive, positive)
	} else {
		VPCMPGTQ(zero, h, h)
		VMOVMSKPD(h, positive.As32())
		SHRQ(imm(1), positive) // not PEXT, which is microcode before Zen 3
		ANDQ(imm(3), positive)
	}
}

// addPairs sets both words in each 128 bits of v to their sum.
func addPairs(v, scratch op) {
	VPSHUFD(imm(0x4e), v, scratch)
	VPADDQ(scratch, v, v)
}

func (w *walk) keepFields(fields reg.Register, store func(at mem)) {
	CMPB(w.job.field("keepFields"), imm(0))
	JE(operand.LabelRef("kept"))
	store(mem{Base: fields, Index: w.unit, Scale: 4})
	Label("kept")
}
