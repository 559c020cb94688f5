// Package schedule decides when neural partners compare their states, and when
// they start again from fresh ones. It sees only what both sides know, so that
// they decide alike. The agreements and their simulation share it.
package schedule

// Stall is the number of batches after which PPM partners draw new states.
// A batch is nearly always one outer round. Batches are what is counted because
// at a tiny G the buffer may never fill, and then no outer round ever ends.
const Stall = 64

// PPM follows one run. Its zero value is the start.
type PPM struct{ batches int }

// Next ends a batch of so many inner rounds, given what ppm.Machine.Learn
// returned.
func (s *PPM) Next(rounds, used int, over bool) (compare, redraw bool) {
	if s.batches++; s.batches%Stall == 0 {
		return false, true
	}
	// If filling the buffer took over 5/8 of the batch, the outputs differed so
	// often that the new states are almost surely unequal, and are not compared.
	return over && 8*used <= 5*rounds, false
}

// alwaysCompareBatch is the size from which every batch ends in a comparison:
// hashing the state then costs little beside the batch.
const alwaysCompareBatch = 64

// VVTPM follows one run. Its zero value is the start.
type VVTPM struct {
	agreed int // rounds since outputs last differed or states were compared
}

// Next ends a batch at synaptic depth l, given both sides' outputs.
func (s *VVTPM) Next(l, batch int, a, b []byte) (compare bool) {
	// Small batches compare only after a period of equal outputs. That prolongs
	// a run of some 60L² rounds by half a period, or 2%.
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
