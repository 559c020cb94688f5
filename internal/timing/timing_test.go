package timing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func seeded(n byte) *rand.ChaCha8 { return rand.NewChaCha8([32]byte{n}) }

func TestWelch(t *testing.T) {
	// The means are 3 and 8, and the variances 5/2 and 16.
	a, b := []float64{1, 2, 3, 4, 5}, []float64{4, 8, 12}
	want := -5 / math.Sqrt(2.5/5+16.0/3)
	assert.InDelta(t, want, Welch(a, b), 1e-12)
	assert.InDelta(t, -want, Welch(b, a), 1e-12)

	assert.Zero(t, Welch([]float64{7, 7}, []float64{7, 7}))
	assert.Equal(t, math.Inf(1), Welch([]float64{8, 8}, []float64{7, 7}))
}

// noisy are times around mean on a clock of 10 ns, with one interrupt in fifty.
func noisy(r *rand.Rand, mean float64) []float64 {
	xs := make([]float64, 5000)
	for i := range xs {
		xs[i] = 10 * math.Round((mean+20*r.NormFloat64())/10)
		if r.IntN(50) == 0 {
			xs[i] += 1e5 * r.ExpFloat64()
		}
	}
	return xs
}

func TestCroppingFindsWhatOutliersHide(t *testing.T) {
	r := rand.New(seeded(1))
	a, b := noisy(r, 1000), noisy(r, 1004)
	assert.Less(t, math.Abs(Welch(a, b)), Threshold)
	assert.Greater(t, MaxT(a, b), Threshold)
}

func TestEqualClassesPass(t *testing.T) {
	r := rand.New(seeded(2))
	for range 20 {
		assert.Less(t, MaxT(noisy(r, 1000), noisy(r, 1000)), Threshold)
	}
}

// No crop keeps enough of the slower class, so only the whole can tell.
func TestDisjointClassesFail(t *testing.T) {
	assert.Greater(t, MaxT(slices.Repeat([]float64{1, 2}, 10_000), slices.Repeat([]float64{8, 9}, 5)), Threshold)
}

// On the bubble's clock, the times are exactly those slept.
func TestMeasureTimesRunAloneByClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var zero bool
		changes := 0
		fixed, varied := Measure(Subject{
			SecretBytes: 8,
			Load: func(secret []byte) {
				if zero != (slices.Max(secret) == 0) {
					zero = !zero
					changes++
				}
				time.Sleep(100)
			},
			Run: func() { time.Sleep(map[bool]time.Duration{true: 3, false: 5}[zero]) },
		}, 4*chunk, seeded(3))

		assert.Equal(t, 4*chunk, len(fixed)+len(varied))
		assert.InDelta(t, 2*chunk, len(fixed), chunk/4)
		assert.InDelta(t, 5*chunk/2, changes, chunk/4, "the classes are not interleaved at random")
		assert.Equal(t, []float64{3}, slices.Compact(fixed))
		assert.Equal(t, []float64{5}, slices.Compact(varied))
	})
}
