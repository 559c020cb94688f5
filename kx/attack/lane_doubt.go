package attack

import (
	"math"
	"slices"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

const (
	// doubts is the number of added variances that reconsider tries: 2, 8, 32, ...
	doubts = 6
	// surprise is the gain in log-likelihood at which it adopts one.
	surprise = 2
)

func doubtVariance(level int) float64 { return float64(int(2) << (2 * level)) }

// reconsider blurs the priors of a unit whose outputs would have been
// markedly likelier with more variance. One misjudged σ puts all of a unit's
// weights off at once, which independent distributions never expect; without
// this, they grow sure of a wrong state and lose the trail.
func (e *weightBelief) reconsider(v *LaneView) {
	if e.Batch <= e.N { // too few outputs to win back what a blur gives up
		return
	}
	var gain [tpm.MaxK][doubts]float64 // in log-likelihood
	for round := range e.Batch {
		tau, _ := v.Output(round)
		sigma := e.hidden(round)
		for k := range e.units {
			u, others := &e.units[k], e.others(&sigma, k, float64(tau))
			evidence := 1 + others*sigma[k]
			for level := range doubts {
				doubted := math.Erf(standardise(u.field[round], u.variance+doubtVariance(level)))
				gain[k][level] += math.Log((1 + others*doubted) / evidence)
			}
		}
	}
	for k := range e.units {
		u := &e.units[k]
		if most := slices.Max(gain[k][:]); most > surprise {
			e.blur(u, doubtVariance(slices.Index(gain[k][:], most)))
		}
	}
}

// blur adds to the variance of a unit's field, by a random walk of each weight.
func (e *weightBelief) blur(u *unitBelief, variance float64) {
	const stride = 0.4
	for left := variance / float64(e.N); left > 0; left -= stride {
		for p := range slices.Chunk(u.prior, len(e.bell)) {
			shift(p, 0, min(left, stride)/2)
			shift(p, 1, min(left, stride)/2)
		}
	}
	u.variance += variance
}
