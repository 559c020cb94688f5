package attack

import "math"

// The theory of the PPM paper. Overlaps count equal bits.

// unitOverlapChance is f of equation 11: the chance that two hidden units of n
// weights have overlap r, when their states of g bits have overlap bigR.
func unitOverlapChance(r, g, bigR, n int) float64 {
	return math.Exp(logChoose(bigR, r) + logChoose(g-bigR, n-r) - logChoose(g, n))
}

// sameOutputChance is q of equations 12 to 14: the chance that two hidden units
// of n weights with overlap r give the same output on a random input.
//
// Let i of the r shared weights and j of the others differ from their inputs
// in one machine. The fields are then i + j and i + (n - r - j), and the
// outputs agree if both or neither are above n/2.
func sameOutputChance(r, n int) (q float64) {
	for i := range r + 1 {
		for j := range n - r + 1 {
			if (i+j > n/2) == (i+n-r-j > n/2) {
				q += math.Exp(logChoose(r, i) + logChoose(n-r, j) - float64(n)*math.Ln2)
			}
		}
	}
	return q
}

// SameUnitChance is equation 16: the chance that a hidden unit has the same
// output in two machines whose states have overlap bigR. Equation 15 takes it
// for the simple attacker's overlap ρ after the outer round, which is nearly so.
func SameUnitChance(g, bigR, n int) (p float64) {
	for r := range n + 1 {
		p += sameOutputChance(r, n) * unitOverlapChance(r, g, bigR, n)
	}
	return p
}

// NextOverlap is the partners' expected overlap ρ after an outer round. They
// store a bit only if both hidden units agree or both differ; the two are taken
// as independent, which holds for g far above n.
func NextOverlap(g, bigR, n int) float64 {
	p := SameUnitChance(g, bigR, n)
	return p * p / (p*p + (1-p)*(1-p))
}

func logChoose(n, k int) float64 {
	if k < 0 || k > n {
		return math.Inf(-1)
	}
	logFactorial := func(n int) float64 {
		v, _ := math.Lgamma(float64(n + 1))
		return v
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}
