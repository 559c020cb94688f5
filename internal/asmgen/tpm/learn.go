package main

import (
	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (k kernel) learn() {
	w := k.begin("learn")
	notL := make([]vector, k.depth-1) // the top bit of L is always set
	for q := range notL {
		notL[q] = k.broadcast(w.job.field("notL").Offset(8 * q))
	}
	w.visits(func() {
		tau := w.output("a")
		CMPQ(tau, w.output("b"))
		JE(operand.LabelRef("agreed"))
		words := w.job.get("laneWords")
		LEAQ(mem{Base: w.weights, Index: words, Scale: 8}, w.weights)
		JMP(operand.LabelRef("done"))

		Label("agreed")
		reverse := k.broadcast(w.job.field("reverse").Idx(tau, 8))
		moving := k.vector() // a bit for each unit that equals tau
		DECQ(tau)
		XORB(mem{Base: w.hidden}, tau.As8())
		BZHIQ(w.job.get("k"), tau, tau)
		VMOVD(tau.As32(), moving.AsX())
		VPBROADCASTD(moving.AsX(), moving)
		w.eachUnit(func() {
			moves := k.vector()
			if k.narrow {
				VPSLLVD(unitShifts, moving, moves)
			} else {
				VPSLLD(imm(31), moving, moves)
			}
			VPSRAD(imm(31), moves, moves)
			VPSRLD(imm(k.units()), moving, moving)
			w.eachBlock(func(x vector, valid mem) {
				w.step(x, reverse, k.apply(and, moves, valid), notL)
			})
		})
		Label("done")
	})
}

// output returns a partner's output bit for the visit in hand.
func (w *walk) output(partner string) reg.GPVirtual {
	bit, shift := GP64(), GP64()
	MOVQ(w.index, bit)
	SHRQ(imm(3), bit)
	ADDQ(w.job.field(partner), bit)
	MOVBQZX(mem{Base: bit}, bit)
	MOVQ(w.index, shift)
	ANDQ(imm(7), shift)
	SHRXQ(shift, bit, bit)
	ANDQ(imm(1), bit)
	return bit
}

// step moves the weights of one block that carry selects.
func (w *walk) step(x, reverse, carry vector, notL []vector) {
	sign, against := w.load(w.signs()), x
	w.fold(against, xor, xor, reverse, sign)

	// A weight is stuck if it has every bit of L and would grow.
	planes := make([]vector, w.depth)
	top := w.depth - 1
	planes[top] = w.load(w.magnitudes(top))
	stuck := w.apply(notAnd, against, planes[top])
	var large vector // |w| > 1
	for q := top; q > 0; q-- {
		if large == nil {
			large = planes[q]
		} else {
			large = w.apply(or, large, planes[q])
		}
		planes[q-1] = w.load(w.magnitudes(q - 1))
		w.fold(stuck, and, or, planes[q-1], notL[q-1])
	}
	w.into(carry, notAnd, stuck, carry)
	low := planes[0]
	if large == nil {
		large = w.zero()
	}
	shrink := w.apply(or, large, low)
	w.into(shrink, and, shrink, against)

	// The sign changes between 0 and -1 alone.
	keeps := large
	w.fold(keeps, or, xor, sign, low)
	w.fold(sign, xor, and, w.apply(notAnd, keeps, against), carry)
	w.move(sign, w.signs())

	for q := range w.depth {
		plane := w.apply(xor, carry, w.magnitudes(q))
		w.move(plane, w.magnitudes(q))
		if q < w.depth-1 {
			w.fold(carry, notAnd, xor, plane, shrink)
		}
	}
}
