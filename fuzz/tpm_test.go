package fuzz

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/isa"
	"github.com/neuralkx/neuralkx/internal/testkit/literal"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// tpmWork bounds the products w·x of a batch, and so the oracle's time.
const tpmWork = 1 << 19

// FuzzTPM runs every kernel beside the oracle, from fuzzed weights and against
// a peer whose outputs differ in a fuzzed pattern.
func FuzzTPM(f *testing.F) {
	for i, p := range []tpm.Params{
		{K: 1, N: 1, L: 1, Lanes: 1, Batch: 1}, {K: 3, N: 128, L: 10, Lanes: 3, Batch: 70}, {K: 8, N: 129, L: 3, Lanes: 2, Batch: 5},
		{K: 2, N: 65, L: 31, Lanes: 1, Batch: 48}, {K: 3, N: 7, L: 32, Lanes: 64, Batch: 2}, {K: 1, N: 10_000, L: 127, Lanes: 1, Batch: 3},
		{K: 5, N: 513, L: 4, Lanes: 1, Batch: 47},
	} {
		for _, aligned := range []bool{false, true} {
			f.Add(byte(p.K-1), uint16(p.N-1), byte(p.L-1), byte(p.Lanes-1), uint16(p.Batch-1), byte(i), aligned, []byte{byte(i)}, noise(i*i), noise(i, 1))
		}
	}
	// All weights at -L, on each side of the largest L whose tables fit a byte.
	for _, l := range []byte{31, 32} {
		f.Add(byte(2), uint16(127), l-1, byte(0), uint16(99), byte(0), true, []byte{}, []byte{0}, []byte{})
	}
	f.Fuzz(func(t *testing.T, k byte, n uint16, l, lanes byte, batch uint16, rule byte, aligned bool, seed, weights, differences []byte) {
		p := tpm.Params{K: 1 + int(k)%tpm.MaxK, N: 1 + int(n)%tpm.MaxN, L: 1 + int(l)%tpm.MaxL, Rule: tpm.Rule(rule % 3)}
		room := tpmWork / (p.K * (p.N + 32))
		p.Lanes = 1 + int(lanes)%min(tpm.MaxLanes, room)
		p.Batch = 1 + int(batch)%(room/p.Lanes)
		key, shape := [32]byte(noise(32, seed...)), literal.TPMParams{K: p.K, N: p.N, L: p.L, Lanes: p.Lanes, Rule: p.Rule.String()}
		oracle, source := must(literal.NewVVTPM(shape, seeded(seed...))), must(tpm.NewSource(p, key))
		var machines []*tpm.Machine
		eachKernel(func() { machines = append(machines, must(tpm.New(p, seeded(seed...)))) })

		// Weights that are aligned with the first inputs give the largest fields.
		chosen, first := cycle(weights), literal.TPMInputs(shape, key)
		for lane := 0; lane < p.Lanes && len(weights) > 0; lane++ {
			x, w := first(), make([]int8, p.K*p.N)
			for i, b := range take(chosen, len(w)) {
				v := int(b)%(2*p.L+1) - p.L
				if aligned {
					v *= x[i/p.N][i%p.N]
				}
				oracle[lane].W[i/p.N][i%p.N], w[i] = v, int8(v)
			}
			for _, m := range machines {
				m.SetWeights(lane, w)
			}
		}

		next, differ := literal.TPMInputs(shape, key), cycle(differences)
		for range 2 {
			want := oracleBatch(oracle, next, p.Batch, take(differ, (p.Batch*p.Lanes+7)/8))
			x := source.Next()
			for i, set := range isa.Available() {
				m := machines[i]
				outputs, fields := m.EvaluateFields(x)
				require.True(t, slices.Equal(want.fields, fields), "%v: the fields differ for %+v", set, p)
				require.Equal(t, want.own, outputs, set)
				clear(m.Hidden())
				require.Equal(t, want.own, m.Evaluate(x), set)
				require.Equal(t, want.hidden, m.Hidden(), set)
				m.Learn(x, want.own, want.peer)
				require.Equal(t, want.state, m.AppendState(nil), set)
			}
		}
	})
}

type tpmBatch struct {
	fields    []int32
	hidden    []tpm.Hidden
	own, peer tpm.Outputs
	state     []byte // after learning
}

func oracleBatch(lanes []literal.TPM, next func() [][]int, rounds int, differences tpm.Outputs) (b tpmBatch) {
	var xs [][][]int
	var sigmas [][]int
	var own, peer []int
	for i := range rounds * len(lanes) {
		x := next()
		h, sigma, tau := lanes[i%len(lanes)].Evaluate(x)
		for _, field := range h {
			b.fields = append(b.fields, int32(field))
		}
		b.hidden = append(b.hidden, literal.TPMOutputs(sigma)...)
		xs, sigmas, own, peer = append(xs, x), append(sigmas, sigma), append(own, tau), append(peer, tau*differences.At(i))
	}
	for i, x := range xs {
		lanes[i%len(lanes)].Learn(x, sigmas[i], own[i], peer[i])
	}
	b.own, b.peer, b.state = literal.TPMOutputs(own), literal.TPMOutputs(peer), literal.TPMState(lanes)
	return b
}
