package ppm

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/neuralkx/neuralkx/internal/testkit/isatest"
)

// The reference means come from a separate simulation of the paper's rules,
// and 1% is allowed for their own error.
func TestMeanOuterRounds(t *testing.T) {
	const runs = 600
	for p, want := range map[Params]float64{
		{128, 2}: 3.55, {128, 3}: 8.73, {128, 4}: 4.98, {128, 8}: 7.13, {256, 4}: 5.21,
	} {
		t.Run(fmt.Sprint(p), func(t *testing.T) {
			var sum, squares, antiParallel float64
			rand := source(2)
			for run := range runs {
				a, b := newMachine(t, p, rand), newMachine(t, p, rand)
				in := newInputs(t, p, [32]byte{byte(run), byte(run >> 8)})
				var rounds float64
				for rounds < 64 && !bytes.Equal(a.AppendState(nil), b.AppendState(nil)) {
					if playBatch(in, a, b, nil) {
						rounds++
					}
				}
				sum, squares = sum+rounds, squares+rounds*rounds
				if !slices.Equal(a.State(), b.State()) {
					antiParallel++
				}
			}
			mean := sum / runs
			standardError := math.Sqrt((squares/runs - mean*mean) / runs)
			assert.InDelta(t, want, mean, 3*standardError+0.01*want)
			assert.InDelta(t, float64(p.N%2)/2, antiParallel/runs, 0.07)
		})
	}
}

// playBatch reports whether an outer round ended.
func playBatch(in *Inputs, a, b *Machine, steps Bits) bool {
	outA, outB := a.Evaluate(in), b.Evaluate(in)
	steps = in.Steps(steps[:0], outA.Tau, outB.Tau)
	a.Learn(steps, outA.Sigma1)
	used, over := b.Learn(steps, outB.Sigma1)
	in.Advance(used)
	return over
}

func TestRoundsDoNotAllocate(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		for _, p := range []Params{{256, 4}, {1000, 5}, {300, 130}} {
			a, b, in := newMachine(t, p, source(1)), newMachine(t, p, source(2)), newInputs(t, p, [32]byte{})
			steps := make(Bits, in.Rounds()/64)
			assert.Zero(t, testing.AllocsPerRun(3, func() { playBatch(in, a, b, steps) }), p)
		}
	})
}
