package ppm

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"

	"github.com/neuralkx/neuralkx/internal/isa"
)

// A Machine is a state vector and the buffer that will replace it. It is not
// safe for concurrent use.
type Machine struct {
	params Params
	kernel *kernel

	state  Bits
	buffer Bits // has one word more than state, into which Learn may spill
	filled int  // bits in buffer

	table   []byte   // the state as the kernel reads it
	weights []uint64 // s[π], by block and slot
	out     Outputs
}

// Outputs hold a bit for each inner round of a batch, 0 where it is void.
type Outputs struct {
	Sigma1, Sigma2 Bits // the hidden units, which are secret
	Tau            Bits
}

// New returns a machine whose state is drawn as by [Machine.Randomize].
func New(p Params, rand io.Reader) (*Machine, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	l, words := p.layout(), ceilDiv(p.G, 64)
	memory := make([]uint64, 2*words+1+(2*p.N+3)*l.blocks)
	take := func(n int) (part []uint64) {
		part, memory = memory[:n:n], memory[n:]
		return part
	}
	m := &Machine{
		params:  p,
		kernel:  &kernels[isa.Current()],
		state:   take(words),
		buffer:  take(words + 1),
		weights: take(2 * p.N * l.blocks),
		out:     Outputs{take(l.blocks), take(l.blocks), take(l.blocks)},
	}
	m.table = make([]byte, m.kernel.tableBytes(&l))
	if err := m.Randomize(rand); err != nil {
		return nil, err
	}
	return m, nil
}

// Randomize reads a new state from the next ⌈G/8⌉ bytes of rand, lowest bit
// first, and empties the buffer.
func (m *Machine) Randomize(rand io.Reader) error {
	raw := m.table[:8*len(m.state)] // serves as scratch space; both paths below rewrite the table
	_, err := io.ReadFull(rand, raw[:ceilDiv(m.params.G, 8)])
	if err != nil {
		m.kernel.tabulate(m.table, m.state)
		return fmt.Errorf("ppm: drawing a state: %w", err)
	}
	for i := range m.state {
		m.buffer[i] = binary.LittleEndian.Uint64(raw[8*i:])
	}
	m.SetState(m.buffer)
	return nil
}

// Erase zeroes the state and all that was computed from it, the last [Outputs]
// included. After [Machine.Randomize], m is as good as new.
func (m *Machine) Erase() {
	for _, words := range [...][]uint64{m.state, m.buffer, m.weights, m.out.Sigma1, m.out.Sigma2, m.out.Tau} {
		clear(words)
	}
	clear(m.table)
	m.filled = 0
}

// State returns the state vector s. The result must not be changed, and lasts
// until the state does.
func (m *Machine) State() Bits { return m.state }

// SetState makes the first G bits of s the state, and empties the buffer.
func (m *Machine) SetState(s Bits) {
	copy(m.state, s[:len(m.state)])
	m.state.trim(m.params.G)
	m.kernel.tabulate(m.table, m.state)
	clear(m.buffer)
	m.filled = 0
}

// AppendState appends the state in ⌈G/8⌉ bytes, complemented if its first bit
// is set, so that parallel and anti-parallel machines give equal bytes.
func (m *Machine) AppendState(dst []byte) []byte {
	g, flip := m.params.G, -(m.state[0] & 1)
	last := len(m.state) - 1
	for _, word := range m.state[:last] {
		dst = binary.LittleEndian.AppendUint64(dst, word^flip)
	}
	tail := Bits{m.state[last] ^ flip}
	tail.trim(g)
	var raw [8]byte
	binary.LittleEndian.PutUint64(raw[:], tail[0])
	return append(dst, raw[:ceilDiv(g, 8)-8*last]...)
}

// Evaluate runs the batch of in, which must have the machine's parameters. The
// result lasts until the next call, and is the caller's to change.
func (m *Machine) Evaluate(in *Inputs) Outputs {
	if in.layout.Params != m.params {
		panic("ppm: machine and inputs differ in their parameters")
	}
	l, n := &in.layout, m.params.N
	gather := m.kernel.gather16
	if in.narrow() {
		gather = m.kernel.gather8
	}
	// All blocks are looked up before any is counted, so that the counting does
	// not wait for the vector unit.
	valid := in.Valid()
	for b := range valid {
		gather(m.weights[b*2*n:][:2*n], in.rows(b), m.table)
	}
	for i, sigma := range [...]Bits{m.out.Sigma1, m.out.Sigma2} {
		threshold(sigma, n, m.weights[i*n:], in.batch[l.rowsBytes+8*i*n:], l.blockBytes)
	}
	sigma1, sigma2, tau := m.out.Sigma1[:len(valid)], m.out.Sigma2[:len(valid)], m.out.Tau[:len(valid)]
	for b, valid := range valid {
		sigma1[b] &= valid
		sigma2[b] &= valid
		tau[b] = sigma1[b] ^ sigma2[b]
	}
	return m.out
}

// Field returns the local field h, from 0 to N, of hidden unit i (0 or 1) in
// valid round t of the batch.
func (m *Machine) Field(in *Inputs, t, i int) (h int) {
	for j := range m.params.N {
		pi, x := in.At(t, i, j)
		h += m.state.At(pi) ^ x
	}
	return h
}

// Learn stores sigma1 in the buffer at each of the steps, which come from
// [Inputs.Steps]. A partner passes its own Sigma1, an eavesdropper her guess.
//
// If that fills the buffer, the buffer becomes the state, the outer round is
// over, and used counts the rounds up to the last one stored. Otherwise the
// whole batch is used, and the next goes on with the same state.
func (m *Machine) Learn(steps, sigma1 Bits) (used int, over bool) {
	for b, mask := range steps {
		packed := m.kernel.extract(sigma1[b], mask)
		word, shift := uint(m.filled)/64, uint(m.filled)%64
		m.buffer[word] |= packed << shift
		m.buffer[word+1] = packed >> (64 - shift)
		m.filled += bits.OnesCount64(mask)
		if m.filled >= m.params.G {
			// Drop the surplus steps from the end, to find the last one stored.
			mask = bits.Reverse64(mask)
			for range m.filled - m.params.G {
				mask &= mask - 1
			}
			m.SetState(m.buffer)
			return (b+1)*blockRounds - bits.TrailingZeros64(mask), true
		}
	}
	return len(steps) * blockRounds, false
}
