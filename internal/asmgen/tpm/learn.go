package main

import (
	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func (k kernel) learn() {
	w := k.begin("learn")
	planesOfL := make([]reg.Register, k.depth-1)
	if k.plain {
		planesOfL = planesOfL[:1]
	}
	for q := range planesOfL {
		planesOfL[q] = GP64()
		MOVQ(w.job.field("planesOfL").Offset(8*q), planesOfL[q])
	}
	w.prefetch = len(planesOfL) < maxDepth-1 // or else no register is left for it
	w.visits(func() {
		tau := w.outputs()
		JCC(operand.LabelRef("agreed"))
		words := w.job.get("laneWords")
		LEAQ(mem{Base: w.weights, Index: words, Scale: 8}, w.weights)
		JMP(operand.LabelRef("done"))

		Label("agreed")
		var reverse vector
		if !k.plain {
			reverse = k.broadcast(w.job.field("reverse").Idx(tau, 8))
		}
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
			w.eachBlock(func(x vector, valid op) {
				w.step(x, reverse, k.apply(and, moves, valid), planesOfL)
			})
		})
		Label("done")
	})
}

// outputs returns a partner's output bit for the visit in hand, and sets the
// carry flag if the other's differs.
func (w *walk) outputs() reg.GPVirtual {
	at, shift := GP64(), GP64()
	MOVQ(w.index, at)
	SHRQ(imm(3), at)
	a, b := w.job.get("a"), w.job.get("b")
	MOVBQZX(mem{Base: a, Index: at, Scale: 1}, a)
	MOVBQZX(mem{Base: b, Index: at, Scale: 1}, b)
	XORQ(a, b)
	MOVQ(w.index, shift)
	ANDQ(imm(7), shift)
	SHRXQ(shift, a, a)
	ANDQ(imm(1), a)
	BTQ(shift, b)
	return a
}

// step moves the weights of one block that carry selects.
func (w *walk) step(x, reverse, carry vector, planesOfL []reg.Register) {
	planes := make([]vector, w.depth)
	for q := range planes {
		planes[q] = w.load(w.magnitudes(q))
	}
	top := w.depth - 1
	if !w.plain {
		w.into(x, xor, x, reverse)
	}
	shrink := w.apply(xor, x, w.signs())
	w.into(shrink, and, shrink, w.union(planes))
	w.move(w.into(x, xor, x, shrink), w.signs()) // zero takes the sign of its step

	// A weight is stuck if it has every bit of L and would grow.
	stuck := w.apply(notAnd, shrink, planes[top])
	for _, offset := range planesOfL {
		w.into(stuck, and, stuck, w.signs().Idx(offset, 1))
	}
	w.into(carry, notAnd, stuck, carry)

	for q, plane := range planes {
		w.move(w.apply(xor, carry, plane), w.magnitudes(q))
		if q < top {
			w.fold(carry, and, xor, plane, shrink)
		}
	}
}

// union returns the OR of vs, which it leaves as they are.
func (k kernel) union(vs []vector) vector {
	if len(vs) == 1 {
		return vs[0]
	}
	all := k.apply(or, vs[0], vs[1])
	for vs = vs[2:]; len(vs) > 1; vs = vs[2:] {
		k.fold(all, or, or, vs[0], vs[1])
	}
	if len(vs) == 1 {
		k.into(all, or, all, vs[0])
	}
	return all
}
