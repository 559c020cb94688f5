// Package schedule decides when neural partners compare their states, and when
// they give them up. It sees only what both sides know, so that they decide
// alike. The agreements and their simulation share it.
package schedule

// Stall is the number of batches after which PPM partners draw new states.
// Batches are counted rather than outer rounds, to which they are nearly
// always equal, because at tiny G a buffer may never fill.
const Stall = 64

// PPM follows one run. Its zero value is the start.
type PPM struct{ batches int }

// Next ends a batch of so many inner rounds, given what ppm.Machine.Learn
// returned.
func (s *PPM) Next(rounds, used int, over bool) (compare, redraw bool) {
	if s.batches++; s.batches%Stall == 0 {
		return false, true
	}
	// A buffer that filled slowly shows machines too far apart to have met.
	return over && 8*used <= 5*rounds, false
}

// alwaysCompareBatch is the batch beside which a hash of the state is cheap.
const alwaysCompareBatch = 64

// VVTPM follows one run. Its zero value is the start.
type VVTPM struct {
	agreed int // rounds since outputs last differed or states were compared
}

// Next ends a batch at synaptic depth l, given both sides' outputs.
func (s *VVTPM) Next(l, batch int, a, b []byte) (compare bool) {
	// A run takes about 50L² rounds, and goes on for half a period too long.
	period := 2 * l * l
	if batch >= min(period, alwaysCompareBatch) {
		return true
	}
	if string(a) != string(b) {
		s.agreed = 0
		return false
	}
	if s.agreed += batch; s.agreed < period {
		return false
	}
	s.agreed = 0
	return true
}
