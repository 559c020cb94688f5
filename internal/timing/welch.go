package timing

import (
	"math"
	"slices"
)

const (
	// crops is the number of cut-offs that MaxT tries besides the whole.
	crops = 20
	// leastSamples is what a class needs for t to be close to normal.
	leastSamples = 100
)

// Welch returns Welch's t for the difference between the means of a and b, each
// of at least two samples.
func Welch(a, b []float64) float64 {
	meanA, varianceA := moments(a)
	meanB, varianceB := moments(b)
	if meanA == meanB {
		return 0 // even without variance
	}
	return (meanA - meanB) / math.Sqrt(varianceA/float64(len(a))+varianceB/float64(len(b)))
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

// MaxT returns the largest |t| over the whole of a and b and over crops of them.
// Interrupts add a long tail that would hide a small leak, so crop i drops what
// is above the quantile 1 - 2^(-10i/crops) of both classes together.
func MaxT(a, b []float64) float64 {
	a, b = slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))
	both := slices.Concat(a, b)
	slices.Sort(both)
	largest := math.Abs(Welch(a, b))
	for i := 1.0; i <= crops; i++ {
		limit := both[int(float64(len(both))*(1-math.Exp2(-10*i/crops)))]
		if a, b := upTo(a, limit), upTo(b, limit); min(len(a), len(b)) >= leastSamples {
			largest = max(largest, math.Abs(Welch(a, b)))
		}
	}
	return largest
}

func upTo(sorted []float64, limit float64) []float64 {
	n, _ := slices.BinarySearch(sorted, math.Nextafter(limit, math.Inf(1)))
	return sorted[:n]
}
