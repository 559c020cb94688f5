package main

import (
	"maps"
	"math"
	"slices"
)

// z95 is the normal quantile of a two-sided 95% interval.
const z95 = 1.959963984540054

// An estimate has a 95% confidence interval. What is unknown is NaN.
type estimate struct{ value, low, high float64 }

// proportion uses Wilson's interval, which stays honest at 0 and at n.
func proportion(successes, n int) estimate {
	k, total := float64(successes), float64(n)
	centre := (k + z95*z95/2) / (total + z95*z95)
	half := z95 * math.Sqrt(k*(total-k)/total+z95*z95/4) / (total + z95*z95)
	p := k / total
	return estimate{p, min(p, max(0, centre-half)), max(p, min(1, centre+half))}
}

// A histogram counts how often each value was seen.
type histogram map[int]int

func (h histogram) values() []int { return slices.Sorted(maps.Keys(h)) }

// atMost counts the samples up to limit.
func (h histogram) atMost(limit int) (n int) {
	for value, count := range h {
		if value <= limit {
			n += count
		}
	}
	return n
}

// mean also returns its standard error.
func (h histogram) mean() (mean, stderr float64) {
	n, values := float64(h.atMost(math.MaxInt)), h.values() // sorted, so that sums round alike
	var squares float64
	for _, value := range values {
		mean += float64(value) * float64(h[value])
	}
	mean /= n
	for _, value := range values {
		d := float64(value) - mean
		squares += d * d * float64(h[value])
	}
	return mean, math.Sqrt(squares / (n - 1) / n)
}

func (h histogram) estimate() estimate {
	mean, stderr := h.mean()
	return estimate{mean, mean - z95*stderr, mean + z95*stderr}
}

// percentile is the least value that at least p percent do not exceed, or nil.
func (h histogram) percentile(p int64) any {
	n, seen := int64(h.atMost(math.MaxInt)), int64(0)
	for _, value := range h.values() {
		if seen += int64(h[value]); 100*seen >= p*n {
			return value
		}
	}
	return nil
}
