package main

import (
	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A record is a Go struct, whose offsets come from go_asm.h.
type record struct {
	name string
	base reg.Register
}

// field addresses a field, or the data pointer of one that is a slice.
func (r record) field(name string) mem {
	return mem{Symbol: operand.Symbol{Name: r.name + "_" + name}, Base: r.base}
}

func (r record) length(slice string) mem { return r.field(slice).Offset(8) }

func (r record) get(name string) reg.GPVirtual {
	v := GP64()
	MOVQ(r.field(name), v)
	return v
}

// A walk is the nest of loops that both kernels share: over rounds, lanes,
// hidden units and blocks. Each runs at least once.
type walk struct {
	kernel
	job     record
	weights reg.Register // the block in hand
	hidden  reg.Register // of the visit in hand
	index   reg.Register // of its inputs and outputs
	inputs  reg.Register // of the unit in hand
	unit    reg.Register

	// prefetch is whether wide kernels fetch the next round's inputs ahead. In a
	// batch too large for the caches, the CPU cannot foresee the jump to them.
	prefetch bool

	// Narrow kernels keep these of the job's fields in registers.
	valid     vector
	unitBytes reg.Register
}

func (k kernel) begin(loop string) *walk {
	TEXT(k.name(loop), NOSPLIT, "func(j *byte)")
	w := &walk{kernel: k, job: record{"job", Load(Param("j"), GP64())}}
	w.hidden = w.job.get("hidden")
	if k.narrow {
		w.valid, w.unitBytes = k.load(mem{Base: w.job.get("valid")}), w.job.get("unitBytes")
	}
	return w
}

// visits emits body for each round and lane, and ends the function. The body
// must leave w.weights at the next lane.
func (w *walk) visits(body func()) {
	rounds, first := AllocLocal(8), AllocLocal(8) // learning needs the registers
	MOVQ(w.job.get("rounds"), rounds)
	w.index = w.job.get("first")
	Label("round")
	lanes := w.job.get("lanes")
	w.weights = w.job.get("weights")
	MOVQ(w.index, first)
	Label("lane")
	body()
	INCQ(w.hidden)
	ADDQ(w.job.field("laneStep"), w.index)
	DECQ(lanes)
	JNZ(operand.LabelRef("lane"))
	ADDQ(w.job.field("otherLanes"), w.hidden)
	MOVQ(first, w.index)
	ADDQ(w.job.field("roundStep"), w.index)
	DECQ(rounds)
	JNZ(operand.LabelRef("round"))
	VZEROUPPER()
	RET()
}

// eachUnit emits body for each hidden unit, or each vector of narrow ones.
func (w *walk) eachUnit(body func()) {
	w.inputs, w.unit = w.job.get("laneBytes"), GP64()
	IMULQ(w.index, w.inputs)
	ADDQ(w.job.field("inputs"), w.inputs)
	XORQ(w.unit, w.unit)
	Label("unit")
	body()
	ADDQ(imm(w.units()), w.unit)
	CMPQ(w.unit, w.job.field("k"))
	JB(operand.LabelRef("unit"))
}

// eachBlock emits body for each block of the units in hand, given their inputs
// and the bits that are not padding, and moves on to the next units.
func (w *walk) eachBlock(body func(x vector, valid op)) {
	step := operand.U32((1 + w.depth) * w.bytes())
	if w.narrow {
		x := w.vector()
		VMOVDQU(mem{Base: w.inputs}, x.AsX())
		for u := 1; u < w.units(); u++ {
			ADDQ(w.unitBytes, w.inputs)
			if w.avx512 {
				VINSERTI64X2(imm(u), mem{Base: w.inputs}, x, x)
			} else {
				VINSERTI128(imm(u), mem{Base: w.inputs}, x, x)
			}
		}
		ADDQ(w.unitBytes, w.inputs)
		body(x, w.valid)
		ADDQ(step, w.weights)
		return
	}
	valid, word := w.job.get("valid"), GP64()
	XORQ(word, word)
	var ahead reg.Register
	if w.prefetch {
		ahead = w.job.get("roundStep")
		IMULQ(w.job.field("laneBytes"), ahead)
		ADDQ(w.inputs, ahead)
	}
	Label("block")
	if ahead != nil {
		PREFETCHT0(mem{Base: ahead, Index: word, Scale: 8})
	}
	body(w.load(mem{Base: w.inputs, Index: word, Scale: 8}), mem{Base: valid, Index: word, Scale: 8})
	ADDQ(step, w.weights)
	ADDQ(imm(w.bytes()/8), word)
	CMPQ(word, w.job.length("valid"))
	JB(operand.LabelRef("block"))
	ADDQ(w.job.field("unitBytes"), w.inputs)
}

func (w *walk) signs() mem { return mem{Base: w.weights} }

// magnitudes addresses bit q of the magnitudes in the block in hand.
func (w *walk) magnitudes(q int) mem { return w.signs().Offset((1 + q) * w.bytes()) }
