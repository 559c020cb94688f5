package fuzz

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/isa"
	"github.com/neuralkx/neuralkx/internal/testkit/literal"
	"github.com/neuralkx/neuralkx/kx/ppm"
)

// FuzzPPM runs every kernel beside the oracle, from a fuzzed state and against
// a peer whose outputs differ in a fuzzed pattern.
func FuzzPPM(f *testing.F) {
	for i, p := range []ppm.Params{
		{G: 2, N: 1}, {G: 256, N: 4}, {G: 256, N: 8}, {G: 256, N: 9}, {G: 65, N: 31}, {G: 129, N: 3}, {G: 259, N: 129}, {G: 4096, N: 1},
	} {
		f.Add(uint16(p.G-2), uint16(p.N-1), []byte{byte(i)}, noise(i*i), noise(i, 1))
	}
	f.Fuzz(func(t *testing.T, g, n uint16, seed, state, differences []byte) {
		p := ppm.Params{G: 2 + int(g)%(ppm.MaxG-1)}
		p.N = 1 + int(n)%min(p.G/2, ppmWork/p.G)
		key := [32]byte(noise(32, seed...))
		oracle, oracleInputs := must(literal.NewPPM(p.G, cycle(state))), literal.NewPPMInputs(p.G, p.N, key)
		var machines []*ppm.Machine
		var inputs []*ppm.Inputs
		eachKernel(func() {
			machines, inputs = append(machines, must(ppm.New(p, cycle(state)))), append(inputs, must(ppm.NewInputs(p, key)))
		})

		differ := cycle(differences)
		for range min(4, max(2, ppmWork/16/(p.G*p.N))) {
			rounds := oracleInputs.Batch()
			newBits := func() ppm.Bits { return make(ppm.Bits, len(rounds)/64) }
			want, valid, peer := ppm.Outputs{Sigma1: newBits(), Sigma2: newBits(), Tau: newBits()}, newBits(), newBits()
			pattern := take(differ, len(rounds)/8)
			for i, round := range rounds {
				_, sigma, tau := oracle.Evaluate(round)
				want.Sigma1.Set(i, sigma[0])
				want.Sigma2.Set(i, sigma[1])
				want.Tau.Set(i, tau)
				peer.Set(i, tau^int(pattern[i/8]>>(i%8)))
				if !round.Void {
					valid.Set(i, 1)
				}
			}
			wantUsed, wantOver := 0, false
			for ; wantUsed < len(rounds) && !wantOver; wantUsed++ {
				if i := wantUsed; !rounds[i].Void && want.Tau.At(i) == peer.At(i) {
					wantOver = oracle.Store(want.Sigma1.At(i))
				}
			}
			oracleInputs.Advance(wantUsed)

			for k, set := range isa.Available() {
				m, in := machines[k], inputs[k]
				require.Equal(t, valid, in.Valid(), set)
				out := m.Evaluate(in)
				require.Equal(t, want, out, set)
				used, over := m.Learn(in.Steps(nil, out.Tau, peer), out.Sigma1)
				in.Advance(used)
				require.Equal(t, []any{wantUsed, wantOver, oracle.S[0], oracle.Encode()}, []any{used, over, m.State().At(0), m.AppendState(nil)}, set)
			}
		}
	})
}

// ppmWork bounds G·N, and so the oracle's time. It leaves room for every G, and
// for an N on each side of every threshold in the kernels.
const ppmWork = 40_000
