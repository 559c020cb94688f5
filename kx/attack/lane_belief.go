package attack

import (
	"io"
	"math"
	"slices"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

// A weightBelief is the probabilistic attack on a lane: a filter that keeps a
// distribution for each of A's weights and takes them as independent.
//
// A batch is many outputs of the same weights, so it first solves for those by
// approximate message passing, with each local field taken as Gaussian. That
// also gives the chance that each hidden unit moved in each round, with which
// it then carries the distributions through the learning rule.
type weightBelief struct {
	tpm.Params
	units  []unitBelief
	passes int
	bell   []float64 // scratch, by value
}

type unitBelief struct {
	prior, posterior []float64 // by weight, then by value from -L to L
	mean             []float64 // by weight, padded to whole bytes of inputs
	variance         float64   // of a local field

	// By round:
	inputs [][]byte
	field  []float64 // its mean, were this round's output unknown
	pull   []float64 // the derivative by field of the output's log-likelihood
	moves  []float64 // the chance that σ = τ

	push []float64 // by weight, padded: Σ x·pull over the rounds
}

// These were found by trial on the default lane.
const (
	// maxPasses of message passing are spent on a large batch.
	maxPasses = 6
	// damping is the share of each new pull that replaces the old one.
	damping = 0.8
	// trust discounts every output a little, so that none is ever impossible.
	trust = 0.9999
	// leastVariance keeps a field's Gaussian from becoming a point.
	leastVariance = 0.05
	// negligible is a chance that is taken as none.
	negligible = 1e-4
)

func newWeightBelief(p tpm.Params, _ io.Reader) (Eavesdropper[LaneView], error) {
	values, padded := 2*p.L+1, (p.N+7)&^7
	e := &weightBelief{
		Params: p, units: make([]unitBelief, p.K), bell: make([]float64, values),
		passes: min(maxPasses, 1+8*p.Batch/p.N),
	}
	for k := range e.units {
		e.units[k] = unitBelief{
			prior:     slices.Repeat([]float64{1 / float64(values)}, p.N*values),
			posterior: make([]float64, p.N*values),
			mean:      make([]float64, padded), push: make([]float64, padded),
			inputs: make([][]byte, p.Batch),
			field:  make([]float64, p.Batch), pull: make([]float64, p.Batch), moves: make([]float64, p.Batch),
		}
	}
	return e, nil
}

func (e *weightBelief) Observe(v *LaneView) {
	for k := range e.units {
		u := &e.units[k]
		for round := range u.inputs {
			u.inputs[round] = v.Inputs.Unit(round, 0, k)
		}
		clear(u.pull)
		e.summarise(u, u.prior)
	}
	for pass := range e.passes {
		for k := range e.units {
			e.units[k].predict()
		}
		share := damping
		if pass == 0 {
			share = 1
			e.reconsider(v)
		}
		for round := range e.Batch {
			tau, _ := v.Output(round)
			e.explain(round, float64(tau), share)
		}
		for k := range e.units {
			e.infer(&e.units[k])
		}
	}
	for k := range e.units {
		u := &e.units[k]
		u.prior, u.posterior = u.posterior, u.prior
		e.learn(u, v)
	}
}

// summarise sets the means and the variance from the distributions p.
func (e *weightBelief) summarise(u *unitBelief, p []float64) {
	u.variance = leastVariance
	for j := range e.N {
		var first, second float64
		w := float64(-e.L)
		for _, chance := range e.row(p, j) {
			first += chance * w
			second += chance * w * w
			w++
		}
		u.mean[j] = first
		u.variance += second - first*first
	}
}

func (e *weightBelief) row(p []float64, j int) []float64 {
	return p[j*len(e.bell):][:len(e.bell)]
}

// predict sets each round's field, less what that round itself has put into
// the means.
func (u *unitBelief) predict() {
	for round := range u.field {
		u.field[round] = -u.variance * u.pull[round]
	}
	addProducts(u.field, u.inputs, u.mean)
}

// explain conditions the hidden units of a round on their product tau.
func (e *weightBelief) explain(round int, tau, share float64) {
	sigma := e.hidden(round)
	for k := range e.units {
		u, others := &e.units[k], e.others(&sigma, k, tau)
		z := standardise(u.field[round], u.variance)
		slope := math.Sqrt(2/math.Pi/u.variance) * math.Exp(-min(z*z, 60)) // of sigma[k], by field
		evidence := 1 + others*sigma[k]
		u.pull[round] += share * (others*slope/evidence - u.pull[round])
		u.moves[round] = (1 + tau*(sigma[k]+others)/evidence) / 2
	}
}

// hidden returns the mean of each σ in a round, were its output unknown.
func (e *weightBelief) hidden(round int) (sigma [tpm.MaxK]float64) {
	for k := range e.units {
		sigma[k] = math.Erf(standardise(e.units[k].field[round], e.units[k].variance))
	}
	return sigma
}

// others is the mean that tau and the other hidden units leave for unit k.
func (e *weightBelief) others(sigma *[tpm.MaxK]float64, k int, tau float64) float64 {
	product := trust * tau
	for i, s := range sigma[:e.K] {
		if i != k {
			product *= s
		}
	}
	return product
}

// standardise gives the z for which erf(z) is the mean of σ. The threshold is
// one half, since fields are whole and 0 counts as negative.
func standardise(field, variance float64) float64 { return (field - 0.5) / math.Sqrt(2*variance) }

// infer multiplies each prior by the Gaussian in which all rounds' pulls add up.
func (e *weightBelief) infer(u *unitBelief) {
	var precision float64
	for _, pull := range u.pull {
		precision += pull * pull
	}
	transposedProducts(u.push, u.inputs, u.pull)
	for j := range e.N {
		gaussian(e.bell, u.push[j]+precision*(u.mean[j]+float64(e.L)), precision)
		posterior, total := e.row(u.posterior, j), 0.0
		for i, chance := range e.row(u.prior, j) {
			posterior[i] = (chance + tiny) * e.bell[i]
			total += posterior[i]
		}
		scale := 1 / total
		for i := range posterior {
			posterior[i] = posterior[i]*scale + tiny
		}
	}
	e.summarise(u, u.posterior)
}

// tiny keeps every value possible, and clear of the slow subnormal numbers.
const tiny = 1e-30

// gaussian sets bell[i] in proportion to exp(b·i - a·i²/2), the largest to 1.
func gaussian(bell []float64, b, a float64) {
	peak := int(max(0, min(float64(len(bell)-1), math.Round(b/(a+tiny)))))
	slope, curve := b-a*float64(peak), math.Exp(-a)
	bell[peak] = 1
	for _, step := range [...]int{-1, 1} {
		value, ratio := 1.0, math.Exp(float64(step)*slope-a/2)
		for i := peak + step; i >= 0 && i < len(bell); i += step {
			if value *= ratio; value < tiny {
				value, ratio = 0, 0
			}
			bell[i], ratio = value, ratio*curve
		}
	}
}

// learn moves each weight, in each learning step, with the chance that its
// hidden unit moved.
func (e *weightBelief) learn(u *unitBelief, v *LaneView) {
	for round, x := range u.inputs {
		tau, step := v.Output(round)
		chance := u.moves[round]
		if !step || chance < negligible {
			continue
		}
		if chance > 1-negligible {
			chance = 1
		}
		var reverse byte
		if e.Rule == tpm.Hebb && tau < 0 || e.Rule == tpm.AntiHebb && tau > 0 {
			reverse = 1
		}
		for j := range e.N {
			shift(e.row(u.prior, j), (x[j/8]>>(j%8)^reverse)&1, chance)
		}
	}
}

// shift moves that share of p one place up, or down if down is 1. The ends hold.
func shift(p []float64, down byte, share float64) {
	i, step := int(down)*(len(p)-1), 1-2*int(down)
	var carried float64
	for range len(p) - 1 {
		leaving := p[i] * share
		p[i] += carried - leaving
		carried, i = leaving, i+step
	}
	p[i] += carried
}

// Guess is the likeliest value of each weight.
func (e *weightBelief) Guess() []int8 {
	w := make([]int8, 0, e.K*e.N)
	for _, u := range e.units {
		for p := range slices.Chunk(u.prior, len(e.bell)) {
			w = append(w, int8(slices.Index(p, slices.Max(p))-e.L))
		}
	}
	return w
}
