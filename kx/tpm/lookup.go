package tpm

import "math/bits"

// A large batch meets frozen weights often enough to tabulate them: 16 bytes
// say what each nibble of inputs costs a unit's field, and one byte shuffle
// looks that up for 32 rounds. The index is public, and the shuffle reads the
// whole table anyway.

const (
	// lookupRounds is where the tables begin to repay their making. The
	// assembly needs at least 32.
	lookupRounds = 48
	// tableWords is the size of the tables for 64 weights.
	tableWords = 16 * 16 / 8
)

// A lookup evaluates one lane in every round. The assembly knows its fields by
// name.
type lookup struct {
	inputs []byte
	tables []uint64    // for each nibble: the sum of |w| where w·x is negative
	hidden []Hidden    // by round; starts as zero
	most   [MaxK]int32 // the largest total of those sums that leaves σ at +1

	roundBytes, unitBytes int // of inputs
	k, words              int // words of inputs per unit
}

// newLookup returns nil unless the sums for a byte of inputs fit in 8 bits.
func newLookup(p Params) *lookup {
	if p.Batch < lookupRounds || 8*p.L >= 1<<8 {
		return nil
	}
	words := ceilDiv(p.N, 64)
	return &lookup{
		tables: make([]uint64, p.K*words*tableWords), hidden: make([]Hidden, p.Batch),
		unitBytes: p.unitBytes(), k: p.K, words: words,
	}
}

// evaluateByLookup has the effect of the kernel's evaluate, without fields.
func (m *Machine) evaluateByLookup() {
	j, l := &m.job, m.lookup
	l.roundBytes, l.hidden = j.roundStep*j.laneBytes, l.hidden[:j.rounds]
	for lane := range j.lanes {
		l.prepare(m.lane(lane), m.kernel.layout)
		l.inputs = j.inputs[(j.first+lane*j.laneStep)*j.laneBytes:]
		clear(l.hidden)
		lookUp(l)
		hidden, at, step := j.hidden, lane, j.lanes
		for _, h := range l.hidden {
			hidden[at] = h
			at += step
		}
	}
}

func (l *lookup) prepare(weights []uint64, layout layout) {
	for k := range l.k {
		total := 0 // Σ|w|
		for i := range l.words {
			at := layout.index(k, i)
			tabulate(&l.tables[(k*l.words+i)*tableWords], &weights[at], layout.width, layout.depth)
			for q := range layout.depth {
				total += bits.OnesCount64(weights[at+(1+q)*layout.width]) << q
			}
		}
		// The field is total - 2·sum.
		l.most[k] = int32((total+1)>>1 - 1)
	}
}
