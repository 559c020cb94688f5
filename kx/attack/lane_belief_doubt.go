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
	if float64(e.Batch) <= e.tuning.Blur*float64(e.N) || v.Field != 0 {
		return
	}
	var gain [tpm.MaxK][doubts]float64 // in log-likelihood
	for round := range e.Batch {
		e.expect(round, 0)
		for k := range e.units {
			u := &e.units[k]
			wanted := u.others[round] * e.outputs[round].tau
			evidence := 1 + wanted*u.sigma[round]
			for level := range doubts {
				doubted := math.Erf(standardise(u.field[round], u.variance+doubtVariance(level)))
				gain[k][level] += math.Log((1 + wanted*doubted) / evidence)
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
		e.work += int64(2 * len(u.prior))
		for p := range slices.Chunk(u.prior, len(e.scratch)) {
			shift(p, 0, min(left, stride)/2, 0)
			shift(p, 1, min(left, stride)/2, 0)
		}
	}
	u.variance, u.summarised = u.variance+variance, false
}
