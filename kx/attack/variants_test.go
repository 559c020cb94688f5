package attack

import (
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

func under(t *testing.T, v Variant, name string, a *Attack, runs int) []Result {
	t.Helper()
	return repeatWith(t, name, a, Options{Variant: v, MaxRounds: 1_000_000}, runs)
}

func meanRounds(results []Result) (mean float64) {
	for _, r := range results {
		mean += float64(r.Rounds) / float64(len(results))
	}
	return mean
}

func hebb(w, x, sigma, tau int) int {
	if sigma != tau {
		return w
	}
	return w + x*tau
}

// Variants that change nothing must give the agreement's own runs and verdicts.
func TestNeutralVariants(t *testing.T) {
	for _, c := range []struct {
		plain, changed string
		variant        Variant
	}{
		{"cvtpm:n=35,l=3,batch=5,rule=hebb", "cvtpm:n=35,l=3,batch=5,rule=walk", Variant{Rule: hebb}},
		{"cvtpm:n=35,l=3,batch=5", "cvtpm:n=35,l=3,batch=5", Variant{Outputs: NoisyChannel(0)}},
		{"cvtpm:n=35,l=3,batch=1", "cvtpm:n=35,l=3,batch=1", Variant{Register: Feedback(0)}},
	} {
		for _, a := range []Attack{Geometric(), Majority(5), Genetic(40, 10, 20)} {
			want := repeat(t, c.plain, &a, 10)
			for i := range want {
				want[i].Messages, want[i].Bytes = 0, 0
			}
			assert.Equal(t, want, under(t, c.variant, c.changed, &a, 10), a.Name)
		}
		// Here the sums of floating-point numbers may run in another order.
		assert.InDelta(t, share(repeat(t, c.plain, new(Probabilistic()), 30), success),
			share(under(t, c.variant, c.changed, new(Probabilistic()), 30), success), 0.15)
	}
}

func oneLane(t *testing.T, p tpm.Params) *tpm.Source {
	source, err := tpm.NewSource(p, [32]byte{1})
	require.NoError(t, err)
	return source
}

func TestQueriesFixTheFieldsOfAAndBInTurn(t *testing.T) {
	p := tpm.Params{K: 3, N: 100, L: 5, Lanes: 1, Batch: 20}
	s, err := newTreePartners(p, 2, nil, newRandomness(t.Context(), 1, 0))
	require.NoError(t, err)
	source, queries := oneLane(t, p), Queries(0.4)(p, rand.New(rand.NewPCG(1, 2)))
	for asker, announced := range []float64{20, 0} {
		x := source.Next().Lane(0)
		assert.Equal(t, announced, queries.Choose(x, InputView{machines: s.machines}))
		_, fields := s.machines[asker].EvaluateFields(x)
		var sum int32
		for _, h := range fields {
			assert.InDelta(t, 20, abs(int(h)), 1)
			sum += h
		}
		assert.Less(t, abs(int(sum)), 20*30, "the signs are not random")
	}
}

func TestQueriesStopTheMajorityButNotTheProbabilisticAttack(t *testing.T) {
	const name = "tpm:n=100,l=8,batch=1"
	queries := Variant{Inputs: Queries(0.33)}
	assert.Less(t, share(under(t, queries, name, new(Majority(100)), 20), success), 0.2)
	assert.Greater(t, share(repeat(t, name, new(Majority(100)), 40), success), 0.25)
	assert.Greater(t, share(under(t, queries, name, new(Probabilistic()), 5), success), 0.5)
}

func TestFeedbackShiftsAndResets(t *testing.T) {
	p := tpm.Params{K: 2, N: 11, L: 1, Lanes: 1, Batch: 1}
	read := func(x *tpm.Inputs, k int) (inputs []int) {
		for j := range p.N {
			inputs = append(inputs, x.At(0, 0, k, j))
		}
		return inputs
	}
	source, register := oneLane(t, p), Feedback(2)(p)
	var want [2][]int
	for round, c := range []struct{ reset, afterStep bool }{{reset: true}, {afterStep: true}, {}, {afterStep: true}, {reset: true}, {}} {
		if round > 0 {
			register.Feed(c.afterStep, 0b10)
		}
		x := source.Next()
		for k := range want {
			switch public := read(x, k); {
			case c.reset:
				want[k] = public
			case c.afterStep:
				want[k] = slices.Insert(want[k], 0, signs[k])[:p.N]
			default:
				want[k] = slices.Insert(want[k], 0, public[0])[:p.N]
			}
		}
		register.Load(x)
		assert.Equal(t, want, [2][]int{read(x, 0), read(x, 1)}, "round %d", round)
	}
}

// plainGuess hides all that an eavesdropper can do besides.
type plainGuess struct{ Eavesdropper[LaneView] }

func TestFeedbackHampersButDoesNotStopAttacks(t *testing.T) {
	const name = "tpm:n=300,l=3,batch=1,rule=antihebb"
	feedback := Variant{Register: Feedback(20)}
	geometric := under(t, feedback, name, new(Geometric()), 200)
	assert.Less(t, share(geometric, success), share(repeat(t, name, new(Geometric()), 200), success)-0.1)
	assert.Greater(t, share(under(t, feedback, name, new(LaneByLane(30)), 20), success), share(geometric, success)+0.2)

	// Her inputs are the same if the experiment has to work out her hidden units.
	outside := Attack{Machines: 1, Lane: func(p tpm.Params, rand io.Reader) (Eavesdropper[LaneView], error) {
		eve, err := Geometric().Lane(p, rand)
		return plainGuess{eve}, err
	}}
	for run, r := range under(t, feedback, name, &outside, 40) {
		assert.Equal(t, geometric[run].Verdict, r.Verdict)
	}
}

func TestAgreedNoiseMisleadsOnlyTheEavesdropper(t *testing.T) {
	const name = "tpm:n=64,l=3,batch=1"
	plain := repeat(t, name, new(Probabilistic()), 30)
	noisy := under(t, Variant{Outputs: AgreedNoise(0.5)}, name, new(Probabilistic()), 30)
	assert.Equal(t, meanRounds(plain), meanRounds(noisy))
	assert.Greater(t, share(plain, success), 0.5)
	assert.Zero(t, share(noisy, success))
}

// The references come from separate simulations, whose errors are not known.
func TestRoundsUnderVariants(t *testing.T) {
	for want, v := range map[float64]Variant{138: {Start: NearlyEqual(0.95)}, 1015: {Outputs: NoisyChannel(0.01)}, 419: {Parties: 3}} {
		assert.InEpsilon(t, want, meanRounds(under(t, v, "tpm:n=100,l=3,batch=1", nil, 500)), 0.15)
	}
}

func TestNearlyEqualIsExact(t *testing.T) {
	p, a, other := tpm.Params{L: 1}, slices.Repeat([]int8{-1, 0, 1, 1}, 50), make([]int8, 200)
	NearlyEqual(0.9)(p, a, other, rand.New(rand.NewPCG(1, 2)))
	assert.Equal(t, 20, hamming(a, other))
	assert.Equal(t, []int8{-1, 1}, []int8{slices.Min(other), slices.Max(other)})

	e, err := NewExperimentWith(parse(t, "tpm"), nil, Options{Variant: Variant{Start: func(_ tpm.Params, _, w []int8, _ *rand.Rand) { w[0] = 11 }}})
	require.NoError(t, err)
	_, err = e.Run(t.Context(), 1, 0)
	assert.ErrorIs(t, err, ErrParameter)
}

func TestATreeTakesOneSynchronisationForEachLevel(t *testing.T) {
	const name = "tpm:n=32,l=3,batch=1"
	pair := meanRounds(repeat(t, name, nil, 100))
	for _, parties := range []int{4, 5, 16} {
		levels := float64(bits.Len(uint(parties - 1)))
		assert.InDelta(t, 1.1, meanRounds(under(t, Variant{Parties: parties, Tree: true}, name, nil, 100))/pair/levels, 0.25, parties)
	}
}

// spareCounter counts the learning steps that she is shown.
type spareCounter struct {
	fixed
	steps *int
}

func (c spareCounter) Observe(v *PPMView) {
	for i, sent := range v.Sent {
		*c.steps += bits.OnesCount64(sent &^ (v.A[i] ^ v.B[i]))
		if (v.A[i]|v.B[i]|v.Steps[i])&^sent != 0 {
			panic("an output that was not sent is shown")
		}
	}
}

func TestWithoutSpareOutputs(t *testing.T) {
	for _, noSpare := range []bool{false, true} {
		var steps int
		counting := Attack{PPM: func(p ppm.Params, _ io.Reader) (Eavesdropper[PPMView], error) {
			return spareCounter{fixed{make([]int8, p.G)}, &steps}, nil
		}}
		r := under(t, Variant{NoSpareOutputs: noSpare}, "ppm", &counting, 1)[0]
		assert.Equal(t, noSpare, steps == 256*(r.Messages-2))
	}
	assert.Greater(t, share(under(t, Variant{NoSpareOutputs: true}, "ppm", new(Probabilistic()), 20), success), 0.8)
}
