package tpm

import "math/bits"

// The weights do not change while a batch is evaluated, so for a large batch it
// pays to tabulate them. Four weights make a table of 16 bytes: for each value of
// their four inputs, the sum of |w| over the negative products w·x. One byte
// shuffle looks that up for 32 rounds. Its indices are the public inputs, and it
// reads the whole table whatever they are.

const (
	// tileRounds is how many rounds the assembly looks up at once.
	tileRounds = 32
	// lookupRounds is where the tables begin to repay their making.
	lookupRounds = 48
	// cachedInputBytes of inputs stay in a second-level cache beside the tables.
	cachedInputBytes = 64 << 10
	// The assembly has a look-up for each of these depths. The first serves
	// smaller ones too; above the last, a table's entries do not fit in a byte.
	minLookupDepth, maxLookupDepth = 4, 6
	// tableWords is the size of the tables for 64 weights.
	tableWords = 16 * 16 / 8
)

// A lookup is all that the assembly reads and writes to evaluate one lane in
// some rounds. The assembly knows its fields by name.
type lookup struct {
	inputs []byte
	tables []uint64    // for each nibble: the sum of |w| where w·x is negative
	hidden []Hidden    // by round; starts as zero
	most   [MaxK]int32 // the largest total of those sums that leaves σ at +1

	roundBytes, unitBytes int // of inputs
	k, words              int // words of inputs per unit
}

// newLookups returns one lookup, which the lanes use in turn; or, for a batch
// that [Machine.EvaluateNext] takes in parts, one for each of p.Lanes. It returns
// none where tables are of no use.
func newLookups(p Params) []lookup {
	if p.Batch < lookupRounds || p.depth() > maxLookupDepth {
		return nil
	}
	lookups := make([]lookup, 1)
	if p.Batch >= 2*p.partRounds() {
		lookups = make([]lookup, p.Lanes)
	}
	words, hidden := ceilDiv(p.N, 64), make([]Hidden, p.Batch)
	for i := range lookups {
		lookups[i] = lookup{
			tables: make([]uint64, p.K*words*tableWords), hidden: hidden,
			unitBytes: p.unitBytes(), k: p.K, words: words,
		}
	}
	return lookups
}

// partRounds is how many rounds of a batch are generated and evaluated at a time.
func (p Params) partRounds() int {
	return tileRounds * ceilDiv(cachedInputBytes, tileRounds*p.Lanes*p.laneBytes())
}

// evaluateByLookup has the effect of the kernel's evaluate, without fields.
func (m *Machine) evaluateByLookup() {
	l := &m.lookups[0]
	for lane := range m.job.lanes {
		l.prepare(m.lane(lane), m.kernel.layout)
		m.lookUp(l, lane, 0, m.job.rounds)
	}
}

// evaluateInParts is evaluateByLookup for a batch that s has yet to generate.
// It needs a lookup for each lane.
func (m *Machine) evaluateInParts(s *Source) {
	j, part := &m.job, m.params.partRounds()
	for lane := range j.lanes {
		m.lookups[lane].prepare(m.lane(lane), m.kernel.layout)
	}
	for from, to := 0, 0; from < j.rounds; from = to {
		if to += part; to+tileRounds > j.rounds { // too few would be left for a part of their own
			to = j.rounds
		}
		s.generate(to * j.roundStep * j.laneBytes)
		for lane := range j.lanes {
			m.lookUp(&m.lookups[lane], lane, from, to)
		}
	}
}

// lookUp sets the hidden units of a lane, whose tables l holds, in the rounds
// from up to to. Those must be at least tileRounds.
func (m *Machine) lookUp(l *lookup, lane, from, to int) {
	j := &m.job
	l.roundBytes, l.hidden = j.roundStep*j.laneBytes, l.hidden[:to-from]
	l.inputs = j.inputs[(j.first+from*j.roundStep+lane*j.laneStep)*j.laneBytes:]
	clear(l.hidden)
	lookUps[max(0, m.kernel.depth-minLookupDepth)](l)
	hidden, at, step := j.hidden, from*j.lanes+lane, j.lanes
	for _, h := range l.hidden {
		hidden[at] = h
		at += step
	}
}

// prepare tabulates the weights of one lane.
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
