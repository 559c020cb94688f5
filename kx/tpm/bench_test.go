package tpm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/internal/isa"
)

// BenchmarkRound times one round of one lane and party, inputs included, beside
// AES-256-CTR for as many input bits. The partner always agrees, which is the
// slowest case.
func BenchmarkRound(b *testing.B) {
	for _, p := range []Params{
		{K: 3, N: 100, L: 10, Lanes: 3}, {K: 3, N: 128, L: 10, Lanes: 3}, {K: 3, N: 129, L: 10, Lanes: 3},
		{K: 3, N: 257, L: 10, Lanes: 3}, {K: 3, N: 1000, L: 20, Lanes: 3}, {K: 3, N: 10_000, L: 20, Lanes: 3},
		{K: 3, N: 128, L: 10, Lanes: 1}, {K: 3, N: 128, L: 10, Lanes: 30},
	} {
		shape := fmt.Sprintf("n=%d/l=%d/lanes=%d", p.N, p.L, p.Lanes)
		b.Run(shape+"/inputs", func(b *testing.B) {
			stream, buffer := authseed.NewStream([32]byte{}, 0), make([]byte, readAhead)
			for b.Loop() {
				stream.Fill(buffer)
			}
			perRound(b, float64(8*len(buffer))/float64(p.K*p.N))
		})
		for _, p.Batch = range []int{1, 512} {
			for _, set := range isa.Available() {
				b.Run(fmt.Sprintf("%s/batch=%d/kernel=%s", shape, p.Batch, set), func(b *testing.B) {
					defer isa.Use(set)()
					m, source := newParty(b, p, 0)
					for b.Loop() {
						x := source.Next()
						outputs := m.Evaluate(x)
						m.Learn(x, outputs, outputs)
					}
					perRound(b, float64(p.Lanes*p.Batch))
				})
			}
		}
	}
}

func perRound(b *testing.B, roundsPerOp float64) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/roundsPerOp, "ns/round")
}

func newParty(t testing.TB, p Params, seed byte) (*Machine, *Source) {
	m, err := New(p, seeded(seed))
	require.NoError(t, err)
	source, err := NewSource(p, [32]byte{seed})
	require.NoError(t, err)
	return m, source
}

// BenchmarkEnsemble times a round of two partners, alone and followed by an
// ensemble that reads its fields and learns.
func BenchmarkEnsemble(b *testing.B) {
	p := Params{K: 3, N: 1000, L: 10, Lanes: 1, Batch: 1}
	for _, size := range []int{0, 100, 2000} {
		b.Run(fmt.Sprint("size=", size), func(b *testing.B) {
			var watch func(x *Inputs, a, b Outputs)
			random, rounds := seeded(0), 0
			for b.Loop() {
				if size > 0 {
					eve, err := NewEnsemble(p, size, random)
					require.NoError(b, err)
					watch = func(x *Inputs, a, b Outputs) {
						eve.EvaluateFields(x.Lane(0))
						eve.Learn(x.Lane(0), a, b)
					}
				}
				rounds += synchronise(b, p, random, watch)
			}
			perRound(b, float64(rounds)/float64(b.N))
		})
	}
}
