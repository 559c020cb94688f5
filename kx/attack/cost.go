package attack

import (
	"math"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// MaxBytes bounds the memory of one run.
const MaxBytes int64 = 1 << 30

// A Cost estimates one run from its parameters alone, to a factor of a few.
type Cost struct {
	Rounds  float64 // as in [Result.Rounds]
	Seconds float64 // on one core with AVX2
	Bytes   int64
}

// Cost tells beforehand whether a series is feasible. It takes an attack from
// outside this package to cost as much as its Machines.
func (e *Experiment) Cost() Cost { return e.cost }

func ppmCost(p ppm.Params, a *Attack, limits kx.Limits) Cost {
	g, n, inner := float64(p.G), float64(p.N), float64(p.BatchRounds())
	batches := min(5+n*n/8, float64(limits.Messages))
	machine := g + 16*n + inner + 300
	nanos, bytes := 4*n, 5*n*inner+2*machine
	switch {
	case a == nil:
	case a.beliefs:
		nanos, bytes = nanos+60*n+4*n*n, bytes+16*g*(n+1)+8*n*n
	default:
		m := float64(a.Machines)
		nanos, bytes = nanos+m*(5+4*n), bytes+m*(machine+ppm.MaxG)
	}
	return Cost{batches, (1e4 + batches*inner*nanos) / 1e9, int64(bytes)}
}

func treeCost(p tpm.Params, a *Attack, limits kx.Limits) Cost {
	k, n, l := float64(p.K), float64(p.N), float64(p.L)
	lanes, batch := float64(p.Lanes), float64(p.Batch)
	rounds := 55*l*l*(1+math.Log(lanes)/5) + 15*batch
	if most := float64(limits.Messages) * batch; rounds > most || p.K > 3 && p.L > 2 || p.Rule == tpm.AntiHebb && 4*l*l > n && batch < l*l {
		rounds = most
	}
	// For one lane: a machine's time in a round, and its memory.
	step, machine := 5+k*(2+n*math.Log2(4*l)/250), k*(n+512+6*batch)
	machines, nanos, bytes := 2.0, 3*step+100/batch, batch*k*(n/8+1)
	switch {
	case a == nil:
	case a.beliefs:
		values := k * n * (2*l + 1)
		nanos += values*(0.6+8/min(batch, n/8)) + k*min(8, 1+8*batch/n)*(50+n/3)
		bytes += 16*values + 48*k*batch
	default:
		machines += float64(a.Machines)
		nanos += float64(a.Machines) * (step + 2*k)
	}
	return Cost{rounds, (1e4 + lanes*(rounds*nanos+machines*k*n*5)) / 1e9, int64(lanes * (bytes + machines*machine))}
}
