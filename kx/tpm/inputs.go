package tpm

import "github.com/neuralkx/neuralkx/authseed"

const (
	// readAhead is the unit in which a Source generates: AES-CTR reaches its
	// full speed only on some kilobytes of whole blocks.
	readAhead = 4096
	// overread is how far past its last input a kernel may load.
	overread = 64
)

// A Source generates the common inputs of one run. Machines in one process can
// share what it returns.
type Source struct {
	stream     *authseed.Stream
	batchBytes int
	next, end  int // bound what is generated and still unused
	batch      Inputs
}

// NewSource starts the inputs that seed gives for p.
func NewSource(p Params, seed [32]byte) (*Source, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	size := p.Batch * p.Lanes * p.laneBytes()
	return &Source{
		stream:     authseed.NewStream(seed, 0),
		batchBytes: size,
		batch: Inputs{
			buffer: make([]byte, size+readAhead+overread), k: p.K, n: p.N,
			outputs: p.Batch * p.Lanes, lanes: p.Lanes, rounds: p.Batch, laneStep: 1,
		},
	}, nil
}

// Next returns the next batch, valid until the next call.
func (s *Source) Next() *Inputs {
	s.advance()
	s.generate(s.batchBytes)
	return &s.batch
}

// advance moves on to the next batch, which is yet to be generated.
func (s *Source) advance() {
	if s.end-s.next < s.batchBytes {
		buffer := s.batch.buffer
		s.next, s.end = 0, copy(buffer, buffer[s.next:s.end])
	}
	s.batch.offset = s.next
	s.next += s.batchBytes
}

// generate completes at least the first n bytes of the batch.
func (s *Source) generate(n int) {
	if missing := s.batch.offset + n - s.end; missing > 0 {
		more := s.batch.buffer[s.end:][:ceilDiv(missing, readAhead)*readAhead]
		s.stream.Fill(more)
		s.end += len(more)
	}
}

// Inputs are one batch of inputs, or a view of part of one.
type Inputs struct {
	buffer  []byte
	offset  int // of the batch in buffer
	k, n    int
	lanes   int // of the whole batch
	outputs int // of the whole batch

	rounds   int
	first    int // Index(0, 0)
	laneStep int // 1, or 0 where all lanes read the same inputs
}

// Rounds is the number of rounds in x.
func (x *Inputs) Rounds() int { return x.rounds }

// Index is the place of a round and lane of x in the [Outputs] of the whole
// batch.
func (x *Inputs) Index(round, lane int) int {
	return x.first + round*x.lanes + lane*x.laneStep
}

// Lane is the view of x in which every lane of a machine, however many it has,
// reads the inputs of lane i.
func (x *Inputs) Lane(i int) *Inputs {
	checkIndex(i, x.lanes)
	view := *x
	view.first, view.laneStep = x.Index(0, i), 0
	return &view
}

// Round is the view of x that has only round i.
func (x *Inputs) Round(i int) *Inputs {
	checkIndex(i, x.rounds)
	view := *x
	view.first, view.rounds = x.Index(i, 0), 1
	return &view
}

// At returns input j of hidden unit k, +1 or -1.
func (x *Inputs) At(round, lane, k, j int) int {
	checkIndex(j, x.n)
	return sign(x.Unit(round, lane, k)[j/8] >> (j % 8))
}

// Unit returns the inputs of hidden unit k: bit j is set where input j is -1.
// Spare bits are arbitrary. The bytes are those of the batch itself, so a
// simulation can overwrite them to evaluate and learn other inputs.
func (x *Inputs) Unit(round, lane, k int) []byte {
	checkIndex(round, x.rounds)
	checkIndex(lane*x.laneStep, x.lanes)
	checkIndex(k, x.k)
	size := ceilDiv(x.n, 8)
	return x.buffer[x.offset+(x.Index(round, lane)*x.k+k)*size:][:size:size]
}

// Outputs are the outputs τ of a batch: bit round·Lanes+lane, counted from the
// low bit of the first byte, is set where τ is -1. Spare bits are zero.
type Outputs []byte

// At returns output i, +1 or -1.
func (o Outputs) At(i int) int { return sign(o[i>>3] >> (i & 7)) }

// Hidden holds the hidden units of one lane in one round: bit k is set where
// σ[k] is -1.
type Hidden = uint8

// sign is the value for which the low bit of b stands.
func sign(b byte) int { return 1 - 2*int(b&1) }

func checkIndex(i, n int) {
	if uint(i) >= uint(n) {
		panic("tpm: index out of range")
	}
}
