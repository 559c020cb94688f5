package tpm

import (
	"encoding/binary"
	"io"
	"math/bits"
	"slices"
)

// draw sets all weights from rand. Eight bytes, as a fraction, give four digits
// in base 2L+1: no rejection, and a bias below (2L+1)⁴/2⁶⁴.
func (m *Machine) draw(rand io.Reader) error {
	p := m.params
	words := ceilDiv(p.K*p.N, 4)
	random, w := make([]byte, 8*words), make([]int8, 4*words)
	defer clear(random)
	defer clear(w)
	for lane := range m.Lanes() {
		if _, err := io.ReadFull(rand, random); err != nil {
			return err
		}
		for i := range words {
			fraction := binary.LittleEndian.Uint64(random[8*i:])
			for d := range 4 {
				var digit uint64
				digit, fraction = bits.Mul64(fraction, uint64(2*p.L+1))
				w[4*i+d] = int8(int(digit) - p.L)
			}
		}
		m.SetWeights(lane, w[:p.K*p.N])
	}
	return nil
}

// SetWeights replaces the K·N weights of a lane; w[k·N+j] is weight j of hidden
// unit k, and lies in -L..L.
func (m *Machine) SetWeights(lane int, w []int8) {
	p, outside := m.params, 0
	for _, v := range w {
		outside |= (p.L - int(v)) | (p.L + int(v))
	}
	if len(w) != p.K*p.N || outside < 0 {
		panic("tpm: want K·N weights in -L..L")
	}
	words, l := m.lane(lane), m.kernel.layout
	clear(words)
	for k := range p.K {
		unit := w[k*p.N:][:p.N]
		for j := 0; j < p.N; j += 8 {
			var v uint64
			for i, weight := range unit[j:min(j+8, p.N)] {
				v |= uint64(uint8(weight)) << (8 * i & 63)
			}
			negative := v >> 7 & lowBits
			magnitude := (v ^ negative*0xff) + negative
			at, shift := l.index(k, j/64), j&63
			words[at] |= uint64(gather(negative)) << shift
			for q := range l.depth {
				words[at+(1+q)*l.width] |= uint64(gather(magnitude>>q)) << shift
			}
		}
	}
}

// AppendWeights appends the weights of a lane in the order of
// [Machine.SetWeights].
func (m *Machine) AppendWeights(dst []int8, lane int) []int8 {
	p, words, l := m.params, m.lane(lane), m.kernel.layout
	for k := range p.K {
		for j := 0; j < p.N; j += 8 {
			at, shift := l.index(k, j/64), j&63
			var magnitude uint64
			for q := range l.depth {
				magnitude |= scatter(byte(words[at+(1+q)*l.width]>>shift)) << q
			}
			negative := scatter(byte(l.signs(words, at) >> shift))
			v := (magnitude ^ negative*0xff) + negative
			for range min(8, p.N-j) {
				dst, v = append(dst, int8(v)), v>>8
			}
		}
	}
	return dst
}

// scatter is the inverse of gather.
func scatter(b byte) uint64 {
	return (uint64(b)*lowBits&0x8040201008040201 + 0x7f*lowBits) >> 7 & lowBits
}

// AppendState appends an encoding of all weights that is the same for every
// kernel: by lane, hidden unit and 64 weights, a little-endian word of signs
// and then one for each bit of the magnitudes.
func (m *Machine) AppendState(dst []byte) []byte {
	p, l := m.params, m.kernel.layout
	unitWords := ceilDiv(p.N, 64)
	dst = slices.Grow(dst, 8*m.Lanes()*p.K*unitWords*(1+l.depth))
	for lane := range m.Lanes() {
		words := m.lane(lane)
		for k := range p.K {
			for i := range unitWords {
				at := l.index(k, i)
				dst = binary.LittleEndian.AppendUint64(dst, l.signs(words, at))
				for q := range l.depth {
					dst = binary.LittleEndian.AppendUint64(dst, words[at+(1+q)*l.width])
				}
			}
		}
	}
	return dst
}

// CopyLane overwrites a lane's weights with those of lane from of src, which
// may be m itself and must have the same K, N and L.
func (m *Machine) CopyLane(lane int, src *Machine, from int) {
	m.checkAlike(src)
	copy(m.lane(lane), src.lane(from))
}

// Equal reports whether m has the weights of other, which must have the same K,
// N and L. It stops at the first difference, so it is for simulations, not for
// secrets.
func (m *Machine) Equal(other *Machine) bool {
	m.checkAlike(other)
	if m.Lanes() != other.Lanes() {
		return false
	}
	// Lanes that are still apart mostly differ in their first word of magnitudes.
	// Trying that word of every lane first saves scanning the lanes that are equal.
	a, b := m.job.weights, other.job.weights
	for at := m.kernel.width; at < len(a); at += m.job.laneWords {
		if a[at] != b[at] {
			return false
		}
	}
	return m.kernel.equal(a, b)
}

func (m *Machine) checkAlike(other *Machine) {
	p, q := &m.params, &other.params
	if p.K != q.K || p.N != q.N || p.L != q.L || m.kernel.width != other.kernel.width {
		panic("tpm: the machines differ in shape")
	}
}

func (m *Machine) lane(i int) []uint64 {
	checkIndex(i, m.job.lanes)
	return m.job.weights[i*m.job.laneWords:][:m.job.laneWords]
}
