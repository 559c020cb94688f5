package attack

import "github.com/neuralkx/neuralkx/kx/tpm"

// An outputBelief is what the two outputs heard in a round say by themselves.
type outputBelief struct {
	tau  float64    // the mean of A's true output
	step [2]float64 // by bitOf that output: the chance that A learnt
}

const (
	// trust discounts every output a little, so that none is ever impossible.
	trust = 0.9999
	// agreementMemory is the number of rounds over which agreement is averaged.
	agreementMemory = 200
)

// listen interprets the outputs of a batch. Under noise, B's output is a second
// witness to A's, the better the more often the two have agreed.
func (e *weightBelief) listen(v *LaneView) {
	hears := func(heard, truth int, noise float64) float64 {
		if heard == truth {
			return 1 - noise
		}
		return noise
	}
	for round := range e.outputs {
		a, equal := v.Output(round)
		b, seen := -a, 0.0
		if equal {
			b, seen = a, 1
		}
		e.agreement += (seen - e.agreement) / agreementMemory
		// Noise draws the agreement that she sees towards one half.
		clarity := max((1-2*v.Noise.A)*(1-2*v.Noise.B), negligible)
		agree := max(0.5, min(0.99, 0.5+(e.agreement-0.5)/clarity))

		o := &e.outputs[round]
		var likelihood [2]float64
		for i, tau := range signs {
			learnt, skipped := agree*hears(b, tau, v.Noise.B), (1-agree)*hears(b, -tau, v.Noise.B)
			likelihood[i] = hears(a, tau, v.Noise.A) * (learnt + skipped)
			if o.step[i] = 0; likelihood[i] > 0 {
				o.step[i] = learnt / (learnt + skipped)
			}
		}
		o.tau = trust * (likelihood[0] - likelihood[1]) / (likelihood[0] + likelihood[1])
	}
}

// An outcome is the chance that A learnt in a round with a given σ and τ. It
// grows by slope with the field, and so depends a little on each weight's value.
// Under antihebb she fails without that correction.
type outcome struct{ chance, slope float64 }

// outcomes are by bitOf σ and τ.
type outcomes [2][2]outcome

func (e *weightBelief) outcomes(u *unitBelief, round int) (all outcomes) {
	o, sigma, others := e.outputs[round], u.sigma[round], u.others[round]
	var total float64
	for j, tau := range signs {
		t := float64(tau)
		if 1+t*o.tau < 2*negligible { // only trust has left this τ any chance
			continue
		}
		for i, s := range signs {
			weight := (1 + float64(s)*sigma) * (1 + float64(s)*t*others*trust) * (1 + t*o.tau)
			all[i][j].chance, total = weight*o.step[j], total+weight
		}
	}
	for j := range signs {
		plus, minus := all[0][j].chance/total, all[1][j].chance/total
		slope := (plus + minus) * u.slope[round] / 2
		all[0][j], all[1][j] = outcome{plus, slope}, outcome{minus, -slope}
	}
	return all
}

// learn carries the distributions of a unit through the rounds of the batch.
func (e *weightBelief) learn(u *unitBelief, v *LaneView) {
	for round, x := range u.inputs {
		if v.Cancelled() {
			return
		}
		all := e.outcomes(u, round)
		// The built-in rules move a unit whose σ is τ, along x or against it.
		switch plus, minus := all[0][0], all[1][1]; {
		case v.rule != nil:
			e.apply(u, x, v.rule, &all)
		case e.Rule == tpm.Walk:
			e.move(u, x, 0, outcome{plus.chance + minus.chance, plus.slope + minus.slope})
		case e.Rule == tpm.Hebb:
			e.move(u, x, 0, plus)
			e.move(u, x, 1, minus)
		case e.Rule == tpm.AntiHebb:
			e.move(u, x, 1, plus)
			e.move(u, x, 0, minus)
		}
	}
}

// byValue spells out an outcome for weight j of a unit: its chance is
// first + gradient·i if that weight is i - L.
func (e *weightBelief) byValue(o outcome, u *unitBelief, x []byte, j int) (first, gradient float64) {
	gradient = o.slope * float64(signAt(x, j))
	return o.chance - gradient*(u.mean[j]+float64(e.L)), gradient
}

// move adds x to the weights of a unit, or -x if against is 1, with the chance of o.
func (e *weightBelief) move(u *unitBelief, x []byte, against byte, o outcome) {
	if o.chance < negligible {
		return
	}
	for j := range e.N {
		p, down := e.row(u.prior, j), int(bitAt(x, j)^against)
		if o.chance < 1-negligible {
			first, gradient := e.byValue(o, u, x, j)
			u.mean[j] += shift(p, down, first, gradient)
		} else {
			u.mean[j] += shiftAll(p, down)
		}
	}
	u.summarised = false
	e.work += int64(len(u.prior))
}

// shift moves the share first + gradient·i of each p[i] one place up, or down if
// down is 1. The ends hold. It returns the change of the mean.
func shift(p []float64, down int, first, gradient float64) (moved float64) {
	i, step := down*(len(p)-1), 1-2*down
	share := first + gradient*float64(i)
	gradient *= float64(step)
	var carried float64
	for range len(p) - 1 {
		leaving := p[i] * share
		if share < 0 {
			leaving = 0
		} else if share > 1 {
			leaving = p[i]
		}
		p[i] += carried - leaving
		carried, moved, share, i = leaving, moved+leaving, share+gradient, i+step
	}
	p[i] += carried
	return moved * float64(step)
}

// shiftAll is shift with a share of 1, and several times as fast.
func shiftAll(p []float64, down int) (moved float64) {
	last, up := len(p)-1, 1-down
	held := p[up*last]
	copy(p[up:], p[down:][:last])
	p[up*last] += held
	p[down*last] = 0
	return (1 - held) * float64(up-down)
}

// apply is move for any rule: it mixes what each outcome would do.
func (e *weightBelief) apply(u *unitBelief, x []byte, rule *ruleTable, all *outcomes) {
	if all[0][0].chance+all[0][1].chance+all[1][0].chance+all[1][1].chance < negligible {
		return
	}
	for j := range e.N {
		p, after, moved := e.row(u.prior, j), e.scratch, 0.0
		clear(after)
		for i, left := range p {
			for sigma := range all {
				for tau, o := range all[sigma] {
					if next := int(rule.next[sigma][tau][bitAt(x, j)][i]) + e.L; next != i && o.chance > 0 {
						first, gradient := e.byValue(o, u, x, j)
						leaving := max(0, min(left, p[i]*(first+gradient*float64(i))))
						after[next] += leaving
						left, moved = left-leaving, moved+leaving*float64(next-i)
					}
				}
			}
			after[i] += left
		}
		copy(p, after)
		u.mean[j] += moved
	}
	u.summarised = false
	e.work += int64(len(u.prior))
}
