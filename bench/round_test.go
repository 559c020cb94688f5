package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/internal/testkit/isatest"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// BenchmarkRound times a VVTPM round of one lane and party, inputs included.
// The floor is AES-256-CTR for as many input bits. A partner who always agrees
// is the most work; a real one lets some rounds pass without learning.
func BenchmarkRound(b *testing.B) {
	for _, s := range []struct{ n, l, lanes int }{
		{100, 10, 3}, {128, 10, 3}, {128, 10, 30}, {201, 10, 3}, {300, 10, 3},
		{900, 10, 3}, {1000, 20, 3}, {1023, 31, 3}, {1280, 10, 3}, {3000, 10, 3}, {10_000, 10, 3}, {10_000, 20, 3},
	} {
		p := tpm.Params{K: 3, N: s.n, L: s.l, Lanes: s.lanes}
		b.Run(fmt.Sprintf("n=%d/l=%d/lanes=%d", p.N, p.L, p.Lanes), func(b *testing.B) {
			b.Run("impl=aes-ctr", func(b *testing.B) {
				fill, rounds := bareInputs(p)
				for b.Loop() {
					fill()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rounds, "ns/round")
			})
			for _, p.Batch = range []int{1, 512} {
				b.Run(fmt.Sprintf("batch=%d/partner=agreeing", p.Batch), func(b *testing.B) {
					isatest.Each(b, func(b *testing.B) { learnAlone(b, p) })
				})
				b.Run(fmt.Sprintf("batch=%d/partner=real", p.Batch), func(b *testing.B) {
					isatest.Each(b, func(b *testing.B) { learnTogether(b, p) })
				})
			}
		})
	}
}

// bareInputs returns a function that makes the input bits for some rounds of
// one lane, and their number.
func bareInputs(p tpm.Params) (fill func(), rounds float64) {
	stream, buffer := authseed.NewStream([32]byte{}, 0), make([]byte, 16<<10)
	return func() { stream.Fill(buffer) }, float64(8*len(buffer)) / float64(p.K*p.N)
}

// reportRound times the floor anew, at its best, so that the ratio survives any
// filter on the benchmarks' names.
func reportRound(b *testing.B, p tpm.Params, totalRounds int) {
	round := float64(b.Elapsed()) / float64(totalRounds)
	fill, rounds := bareInputs(p)
	const fills = 100
	best := time.Duration(math.MaxInt64)
	for range 10 {
		start := time.Now()
		for range fills {
			fill()
		}
		best = min(best, time.Since(start))
	}
	b.ReportMetric(round, "ns/round")
	b.ReportMetric(round*fills*rounds/float64(best), "x-floor")
}

func newParty(b *testing.B, p tpm.Params, id byte) (*tpm.Machine, *tpm.Source) {
	m, err := tpm.New(p, rand.NewChaCha8([32]byte{id}))
	require.NoError(b, err)
	source, err := tpm.NewSource(p, [32]byte{})
	require.NoError(b, err)
	return m, source
}

func learnAlone(b *testing.B, p tpm.Params) {
	m, source := newParty(b, p, 0)
	for b.Loop() {
		x, outputs := m.EvaluateNext(source)
		m.Learn(x, outputs, outputs)
	}
	reportRound(b, p, b.N*p.Lanes*p.Batch)
}

// learnTogether sets one partner back to its start whenever the two are equal,
// so that agreement comes as often as it does in whole runs.
func learnTogether(b *testing.B, p tpm.Params) {
	alice, forAlice := newParty(b, p, 0)
	bob, forBob := newParty(b, p, 1)
	start, _ := newParty(b, p, 1)
	batches := max(1, 512/p.Batch)
	for b.Loop() {
		for range batches {
			x, fromAlice := alice.EvaluateNext(forAlice)
			y, fromBob := bob.EvaluateNext(forBob)
			alice.Learn(x, fromAlice, fromBob)
			bob.Learn(y, fromBob, fromAlice)
		}
		if alice.Equal(bob) {
			for lane := range p.Lanes {
				bob.CopyLane(lane, start, lane)
			}
		}
	}
	reportRound(b, p, b.N*2*batches*p.Lanes*p.Batch)
}

// BenchmarkEnsemble times a round for each of many attackers, who read their
// local fields and learn from one lane's inputs.
func BenchmarkEnsemble(b *testing.B) {
	p := tpm.Params{K: 3, N: 1000, L: 10, Lanes: 1, Batch: 1}
	for _, size := range []int{100, 2000} {
		b.Run(fmt.Sprint("size=", size), func(b *testing.B) {
			isatest.Each(b, func(b *testing.B) {
				partner, source := newParty(b, p, 0)
				eve, err := tpm.NewEnsemble(p, size, rand.NewChaCha8([32]byte{1}))
				require.NoError(b, err)
				for b.Loop() {
					x := source.Next()
					outputs, lane := partner.Evaluate(x), x.Lane(0)
					eve.EvaluateFields(lane)
					eve.Learn(lane, outputs, outputs)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(size), "ns/round")
			})
		})
	}
}
