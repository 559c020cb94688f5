package main

import (
	. "github.com/mmcloughlin/avo/build" //lint:ignore ST1001 avo is a language of its own
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A walk is the nest of loops that both kernels share: over rounds, lanes,
// hidden units and blocks. Each runs at least once.
type walk struct {
	kernel
	job     reg.Register
	weights reg.Register // the block in hand
	hidden  reg.Register // of the visit in hand
	index   reg.Register // of its inputs and outputs
	inputs  reg.Register // of the unit in hand
	unit    reg.Register
}

func (k kernel) begin(loop string) *walk {
	TEXT(k.name(loop), NOSPLIT, "func(j *byte)")
	w := &walk{kernel: k, job: Load(Param("j"), GP64())}
	w.hidden = w.get("hidden")
	return w
}

// field addresses a field of the job, or the data of one that is a slice.
func (w *walk) field(name string) mem {
	return mem{Symbol: operand.Symbol{Name: "job_" + name}, Base: w.job}
}

func (w *walk) get(name string) reg.GPVirtual {
	r := GP64()
	MOVQ(w.field(name), r)
	return r
}

// visits emits body for each round and lane, and ends the function. The body
// must leave w.weights at the next lane.
func (w *walk) visits(body func()) {
	rounds, first := w.get("rounds"), w.get("first")
	Label("round")
	lanes := w.get("lanes")
	w.weights, w.index = w.get("weights"), GP64()
	MOVQ(first, w.index)
	Label("lane")
	body()
	INCQ(w.hidden)
	ADDQ(w.field("laneStep"), w.index)
	DECQ(lanes)
	JNZ(operand.LabelRef("lane"))
	ADDQ(w.field("roundStep"), first)
	DECQ(rounds)
	JNZ(operand.LabelRef("round"))
	VZEROUPPER()
	RET()
}

// eachUnit emits body for each hidden unit, or each vector of narrow ones.
func (w *walk) eachUnit(body func()) {
	w.inputs, w.unit = w.get("laneBytes"), GP64()
	IMULQ(w.index, w.inputs)
	ADDQ(w.field("inputs"), w.inputs)
	XORQ(w.unit, w.unit)
	Label("unit")
	body()
	ADDQ(imm(w.units()), w.unit)
	CMPQ(w.unit, w.field("k"))
	JB(operand.LabelRef("unit"))
}

// eachBlock emits body for each block of the units in hand, given their inputs
// and the bits that are not padding, and moves on to the next units.
func (w *walk) eachBlock(body func(x vector, valid mem)) {
	step := operand.U32((1 + w.depth) * w.bytes())
	if w.narrow {
		x, size := w.vector(), w.get("unitBytes")
		VMOVDQU(mem{Base: w.inputs}, x.AsX())
		for u := 1; u < w.units(); u++ {
			ADDQ(size, w.inputs)
			if w.avx512 {
				VINSERTI64X2(imm(u), mem{Base: w.inputs}, x, x)
			} else {
				VINSERTI128(imm(u), mem{Base: w.inputs}, x, x)
			}
		}
		ADDQ(size, w.inputs)
		body(x, mem{Base: w.get("valid")})
		ADDQ(step, w.weights)
		return
	}
	valid, word := w.get("valid"), GP64()
	XORQ(word, word)
	Label("block")
	body(w.load(mem{Base: w.inputs, Index: word, Scale: 8}), mem{Base: valid, Index: word, Scale: 8})
	ADDQ(step, w.weights)
	ADDQ(imm(w.bytes()/8), word)
	CMPQ(word, w.field("valid").Offset(8))
	JB(operand.LabelRef("block"))
	ADDQ(w.field("unitBytes"), w.inputs)
}

func (w *walk) signs() mem { return mem{Base: w.weights} }

// magnitudes addresses bit q of the magnitudes in the block in hand.
func (w *walk) magnitudes(q int) mem { return w.signs().Offset((1 + q) * w.bytes()) }
