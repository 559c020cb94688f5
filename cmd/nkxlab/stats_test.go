package main

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Wilson's bounds are the rates from which the count lies z95 deviations away.
func TestProportion(t *testing.T) {
	for _, c := range [][2]int{{0, 20}, {1, 29}, {81, 263}, {1000, 1000}} {
		e := proportion(c[0], c[1])
		for _, p := range []float64{e.low, e.high} {
			assert.InDelta(t, math.Abs(e.value-p), z95*math.Sqrt(p*(1-p)/float64(c[1])), 1e-7)
		}
		assert.Less(t, e.low, e.high)
	}
	assert.InDelta(t, 0.95, math.Erf(z95/math.Sqrt2), 1e-12)
}

func TestHistogram(t *testing.T) {
	h := histogram{2: 1, 4: 3, 5: 2, 7: 1, 9: 1}
	mean, stderr := h.mean()
	assert.Equal(t, 5.0, mean)
	assert.InDelta(t, math.Sqrt(32.0/7/8), stderr, 1e-12)
	assert.Equal(t, []any{2, 4, 5, 9, nil}, []any{h.percentile(0), h.percentile(50), h.percentile(51), h.percentile(100), histogram{}.percentile(50)})
	assert.Equal(t, "5.0 ± 0.8", meanCell(h))
}

func TestPercentNeverRoundsToCertainty(t *testing.T) {
	for p, want := range map[float64]string{0: "0%", 1: "100%", 0.5: "50.0%", 0.9996: "99.96%", 0.00002: "0.002%"} {
		assert.Equal(t, want, percent(p))
	}
}

func TestExpand(t *testing.T) {
	values, err := expandList("7, 2..4,10..20:5,1..999:X10")
	require.NoError(t, err)
	assert.Equal(t, []string{"7", "2", "3", "4", "10", "15", "20", "1", "10", "100"}, values)
	names, err := expandAgreement("PPM: g=8,16, n=1..2")
	require.NoError(t, err)
	assert.Equal(t, []string{"ppm:g=8,n=1,", "ppm:g=8,n=2,", "ppm:g=16,n=1,", "ppm:g=16,n=2,"}, names)
}

func TestProgressEstimatesFromTheWorkDone(t *testing.T) {
	p := progress{total: 8}
	p.advance(2, 1, 3, 40, 100)
	assert.Equal(t, "25%, about 3 min left; point 2 of 3, 40 of 100 runs", p.line(time.Minute))
}
