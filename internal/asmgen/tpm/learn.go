package main

import (
	. "github.com/mmcloughlin/avo/build" //lint:ignore ST1001 avo is a language of its own
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (k kernel) learn() {
	w := k.begin("learn")
	limit := make([]vector, k.depth-1) // the top bit of L is always set
	for q := range limit {
		limit[q] = k.broadcast(w.field("limit").Offset(8 * q))
	}
	w.visits(func() {
		tau := w.output("a")
		CMPQ(tau, w.output("b"))
		JE(operand.LabelRef("agreed"))
		words := w.get("laneWords")
		LEAQ(mem{Base: w.weights, Index: words, Scale: 8}, w.weights)
		JMP(operand.LabelRef("done"))

		Label("agreed")
		reverse := k.broadcast(w.field("reverse").Idx(tau, 8))
		moving := k.vector() // a bit for each unit that equals tau
		DECQ(tau)
		XORB(mem{Base: w.hidden}, tau.As8())
		BZHIQ(w.get("k"), tau, tau)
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
				w.step(x, reverse, k.apply(and, moves, valid), limit)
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
	ADDQ(w.field(partner), bit)
	MOVBQZX(mem{Base: bit}, bit)
	MOVQ(w.index, shift)
	ANDQ(imm(7), shift)
	SHRXQ(shift, bit, bit)
	ANDQ(imm(1), bit)
	return bit
}

// step moves the weights of one block that carry selects.
func (w *walk) step(x, reverse, carry vector, limit []vector) {
	sign, against := w.load(w.signs()), x
	w.fold(against, xor, xor, reverse, sign)

	// A weight is stuck if it has every bit of L and would grow.
	low := w.load(w.magnitudes(0))
	free, plane := w.load(against), low
	var large vector // |w| > 1
	for q, bit := range limit {
		w.fold(free, or, notAnd, plane, bit)
		plane = w.load(w.magnitudes(q + 1))
		if large == nil {
			large = plane
		} else {
			large = w.apply(or, large, plane)
		}
	}
	w.fold(carry, notAnd, notAnd, free, plane)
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
