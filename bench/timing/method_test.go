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
	for _, c := range []struct {
		a, b   []float64
		t, gap float64
	}{
		// The variances are 5/2 and 16.
		{[]float64{1, 2, 3, 4, 5}, []float64{4, 8, 12}, -5 / math.Sqrt(2.5/5+16.0/3), -5},
		{[]float64{7, 7}, []float64{7, 7}, 0, 0},
		{[]float64{8, 8}, []float64{7, 7}, math.Inf(1), 1},
	} {
		got, gap := welch(c.a, c.b)
		assert.InDelta(t, c.t, got, 1e-12)
		assert.Equal(t, c.gap, gap)
	}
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
	whole, _ := welch(a, b)
	assert.Less(t, math.Abs(whole), leastT)
	assert.True(t, compare(a, b).Leaks())
	assert.InDelta(t, 4, compare(a, b).Gap, 1)
}

func TestEqualClassesPass(t *testing.T) {
	r := rand.New(seeded(2))
	for range 20 {
		assert.Less(t, compare(noisy(r, 1000), noisy(r, 1000)).T, leastT)
	}
}

// No crop keeps enough of the slower class, so only the whole can tell.
func TestDisjointClassesFail(t *testing.T) {
	assert.True(t, compare(slices.Repeat([]float64{1, 2}, 10_000), slices.Repeat([]float64{8, 9}, 5)).Leaks())
}

func TestGapBelowFloorIsReportedButPasses(t *testing.T) {
	d := compare(slices.Repeat([]float64{1, 2}, 1000), slices.Repeat([]float64{1.25, 2.25}, 1000))
	assert.Greater(t, d.T, leastT)
	assert.Equal(t, 0.25, d.Gap)
	assert.False(t, d.Leaks())
}

// On the bubble's clock, the times are exactly those slept.
func TestMeasureTimesRunAloneByClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var zero bool
		changes := 0
		fixed, varied := timeClasses(subject{
			SecretBytes: 8,
			Load: func(secret []byte) {
				if zero != (slices.Max(secret) == 0) {
					zero = !zero
					changes++
				}
				time.Sleep(time.Second)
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
