package attack

import "math"

// The order parameters compare two states of equal length.

// stateOverlap is the share of equal bits, ρ of equation 10 in the PPM paper.
// Times the length, it is r of equation 8 or R of equation 9.
func stateOverlap(a, b []int8) float64 { return 1 - float64(hamming(a, b))/float64(len(a)) }

// weightOverlap is the cosine between two hidden units of n weights, averaged
// over the units. A unit of zeros has overlap 1 with itself, and else 0.
func weightOverlap(a, b []int8, n int) float64 {
	var sum float64
	for at := 0; at < len(a); at += n {
		var ab, aa, bb float64
		for j := at; j < at+n; j++ {
			x, y := float64(a[j]), float64(b[j])
			ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
		}
		if aa*bb > 0 {
			sum += ab / math.Sqrt(aa*bb)
		} else if aa == bb {
			sum++
		}
	}
	return sum / float64(len(a)/n)
}

// distance is the Frobenius norm of a - b.
func distance(a, b []int8) float64 {
	var sum float64
	for i := range a {
		d := float64(a[i]) - float64(b[i])
		sum += d * d
	}
	return math.Sqrt(sum)
}

func hamming(a, b []int8) (d int) {
	for i := range a {
		if a[i] != b[i] {
			d++
		}
	}
	return d
}
