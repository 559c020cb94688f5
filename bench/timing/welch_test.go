package timing

import (
	"math"
	"slices"
)

const (
	// leastT is the |t| above which two means count as different.
	leastT = 4.5
	// hardwareGap is the gap in nanoseconds that the hardware alone can account for.
	// A loop of AVX2 arithmetic, with no branch or address that depends on its
	// data, runs some 0.1 ns faster on zeros; one branch costs several.
	hardwareGap = 0.5

	// crops is the number of cut-offs that compare tries besides the whole.
	crops = 20
	// leastSamples is what a class needs for t to be close to normal.
	leastSamples = 100
)

// welch returns the gap between the means of a and b, each of at least two
// samples, and Welch's t for it.
func welch(a, b []float64) (t, gap float64) {
	meanA, varianceA := moments(a)
	meanB, varianceB := moments(b)
	if gap = meanA - meanB; gap == 0 {
		return 0, 0 // even without variance
	}
	return gap / math.Sqrt(varianceA/float64(len(a))+varianceB/float64(len(b))), gap
}

func moments(xs []float64) (mean, variance float64) {
	for _, x := range xs {
		mean += x
	}
	mean /= float64(len(xs))
	for _, x := range xs {
		variance += (x - mean) * (x - mean)
	}
	return mean, variance / float64(len(xs)-1)
}

// A difference is how two classes of times compare.
type difference struct {
	T   float64 // the largest |t|
	Gap float64 // the largest between the means, where |t| is above leastT
}

// Leaks reports whether the difference is one that code could have caused.
func (d difference) Leaks() bool { return d.Gap > hardwareGap }

// compare tests the whole of a and b, and crops of them. Interrupts add a long
// tail that would hide a small leak, so crop i drops what is above the quantile
// 1 - 2^(-10i/crops) of both classes together.
func compare(a, b []float64) (d difference) {
	test := func(a, b []float64) {
		t, gap := welch(a, b)
		if d.T = max(d.T, math.Abs(t)); math.Abs(t) > leastT {
			d.Gap = max(d.Gap, math.Abs(gap))
		}
	}
	test(a, b)
	a, b = slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))
	both := slices.Concat(a, b)
	slices.Sort(both)
	for i := 1.0; i <= crops; i++ {
		limit := both[int(float64(len(both))*(1-math.Exp2(-10*i/crops)))]
		if a, b := upTo(a, limit), upTo(b, limit); min(len(a), len(b)) >= leastSamples {
			test(a, b)
		}
	}
	return d
}

func upTo(sorted []float64, limit float64) []float64 {
	n, _ := slices.BinarySearch(sorted, math.Nextafter(limit, math.Inf(1)))
	return sorted[:n]
}
