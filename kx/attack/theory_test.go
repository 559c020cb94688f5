package attack

import (
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx/ppm"
)

func TestSameOutputChanceByEnumeration(t *testing.T) {
	for n := 1; n <= 12; n++ {
		for r := range n + 1 {
			same, differing := 0, uint(1)<<(n-r)-1
			for x := range uint(1) << n {
				if (bits.OnesCount(x) > n/2) == (bits.OnesCount(x^differing) > n/2) {
					same++
				}
			}
			assert.InDelta(t, float64(same)/float64(int(1)<<n), sameOutputChance(r, n), 1e-12, "r=%d, n=%d", r, n)
		}
	}
}

func TestUnitOverlapChanceByEnumeration(t *testing.T) {
	const g = 10
	for bigR := range g + 1 {
		var count [g + 1][g + 1]float64 // by n and r
		var total [g + 1]float64
		for chosen := range uint(1) << g {
			count[bits.OnesCount(chosen)][bits.OnesCount(chosen&(1<<bigR-1))]++
			total[bits.OnesCount(chosen)]++
		}
		for n := range g + 1 {
			for r := range n + 1 {
				assert.InDelta(t, count[n][r]/total[n], unitOverlapChance(r, g, bigR, n), 1e-12)
			}
		}
	}
}

func TestTheoryPredictsTheMachines(t *testing.T) {
	for _, n := range []int{3, 4} {
		for _, bigR := range []int{64, 160, 230} {
			p := ppm.Params{G: 256, N: n}
			s, err := newPPMPartners(p, nil, false, newRandomness(t.Context(), 1, bigR))
			require.NoError(t, err)
			state, in := slices.Clone(s.a.State()), s.view.Inputs
			for i := bigR; i < p.G; i++ {
				state.Set(i, ^state.At(i))
			}
			s.b.SetState(state)
			var rounds, same, steps, increasing float64
			for range 50 {
				a, b := s.a.Evaluate(in), s.b.Evaluate(in)
				for t := range ones(in.Valid()) {
					equal, step := float64(1^a.Sigma1.At(t)^b.Sigma1.At(t)), float64(1^a.Tau.At(t)^b.Tau.At(t))
					rounds, same, steps, increasing = rounds+1, same+equal, steps+step, increasing+equal*step
				}
				in.Advance(in.Rounds())
			}
			assert.InDelta(t, SameUnitChance(p.G, bigR, n), same/rounds, 0.012)
			assert.InDelta(t, NextOverlap(p.G, bigR, n), increasing/steps, 0.015)
		}
	}
}

func TestOrderParameters(t *testing.T) {
	assert.Equal(t, 0.75, stateOverlap([]int8{0, 1, 1, 0}, []int8{0, 1, 0, 0}))
	assert.Equal(t, 254.0, distance([]int8{127, 3}, []int8{-127, 3}))
	assert.Equal(t, 5.0, distance([]int8{3, 0}, []int8{0, 4}))
	assert.InDelta(t, (24.0/25-1)/2, weightOverlap([]int8{3, 4, 1, 0}, []int8{4, 3, -2, 0}, 2), 1e-12)
	assert.Equal(t, 0.5, weightOverlap([]int8{0, 0}, []int8{0, 1}, 1))
}
