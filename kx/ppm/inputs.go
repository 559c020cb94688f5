package ppm

import (
	"encoding/binary"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/internal/isa"
)

// Inputs is the endless series of inner rounds that a seed determines, seen
// one batch at a time. It is not safe for concurrent use.
//
// Some rounds of a batch may be void, because their π was not one-to-one; they
// have no output and never count. In the others, π and x are exactly uniform,
// and independent from round to round.
type Inputs struct {
	layout   layout
	kernel   *kernel
	stream   *authseed.Stream
	shuffler *shuffler // nil for a sieve

	batch []byte // the blocks, with draws turned into indices
	valid Bits
	ready int // blocks at the front of the batch that have been generated
}

// NewInputs starts the series of seed.
func NewInputs(p Params, seed [32]byte) (*Inputs, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	l := p.layout()
	in := &Inputs{
		layout: l,
		kernel: &kernels[isa.Current()],
		batch:  make([]byte, l.blocks*l.blockBytes),
		valid:  make(Bits, l.blocks),
	}
	if !l.sieved {
		in.shuffler = newShuffler(p, in.kernel)
	}
	in.Restart(seed)
	return in, nil
}

// Restart makes in the series of another seed, in the same memory.
func (in *Inputs) Restart(seed [32]byte) {
	in.stream, in.ready = authseed.NewStream(seed, 0), 0
	if !in.layout.sieved {
		in.shuffler.reset(authseed.NewStream(seed, 1))
	}
}

// Erase forgets the seed and zeroes the batch. The next call must be
// [Inputs.Restart].
func (in *Inputs) Erase() {
	in.stream, in.ready = nil, 0
	clear(in.batch)
	clear(in.valid)
	if !in.layout.sieved {
		in.shuffler.reset(nil)
	}
}

// Rounds is the number of inner rounds in a batch, void ones included.
func (in *Inputs) Rounds() int { return in.layout.blocks * blockRounds }

// Valid marks the rounds of the batch that are not void. The result must not
// be changed, and lasts until Advance.
func (in *Inputs) Valid() Bits {
	in.generate()
	return in.valid
}

// At returns π and x of valid round t, for input j of hidden unit i. All count
// from 0.
func (in *Inputs) At(t, i, j int) (pi, x int) {
	in.generate()
	block := in.batch[t/blockRounds*in.layout.blockBytes:]
	rows, xs := block[:in.layout.rowsBytes], block[in.layout.rowsBytes:]
	t, slot := t%blockRounds, i*in.layout.N+j
	x = int(xs[8*slot+t/8] >> (t % 8) & 1)
	if in.narrow() {
		return int(rows[slot*blockRounds+t]), x
	}
	return int(binary.LittleEndian.Uint16(rows[2*(slot*blockRounds+t):])), x
}

// Steps appends to dst the batch's synchronisation steps: the valid rounds in
// which the partners' outputs are equal.
func (in *Inputs) Steps(dst, tauA, tauB Bits) Bits {
	for b, valid := range in.Valid() {
		dst = append(dst, valid&^(tauA[b]^tauB[b]))
	}
	return dst
}

// Advance moves the batch past its first used rounds, as [Machine.Learn]
// counts them, rounded up to a multiple of 64. The rounds that remain have had
// no effect on any state, and begin the next batch.
func (in *Inputs) Advance(used int) {
	in.generate()
	n := ceilDiv(used, blockRounds)
	copy(in.batch, in.batch[n*in.layout.blockBytes:])
	in.ready = copy(in.valid, in.valid[n:])
}

// generate completes the batch. Advance leaves that to the first use, because a
// run that has ended never looks at its next batch.
func (in *Inputs) generate() {
	if in.ready < len(in.valid) {
		in.generateRest()
	}
}

func (in *Inputs) generateRest() {
	l := &in.layout
	in.stream.Fill(in.batch[in.ready*l.blockBytes:])
	for ; in.ready < l.blocks; in.ready++ {
		rows := in.rows(in.ready)
		if l.sieved {
			in.valid[in.ready] = ^in.kernel.sieve(rows, l.G)
		} else {
			in.shuffler.shuffle(rows)
			in.valid[in.ready] = ^uint64(0)
		}
	}
}

// narrow reports whether an index has one byte, or else two.
func (in *Inputs) narrow() bool { return in.layout.sieved || in.shuffler.narrow }

// rows returns the draws of block b, or the indices that they have become.
func (in *Inputs) rows(b int) []byte {
	start := b * in.layout.blockBytes
	return in.batch[start : start+in.layout.rowsBytes]
}
