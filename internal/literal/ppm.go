package literal

import (
	"crypto/aes"
	"crypto/cipher"
	"io"
	"slices"
)

// A PPM is a permutation parity machine with K = 2, one bit to an int. The
// numbers in comments are those of its paper's equations.
type PPM struct {
	S      []int // the state vector
	Buffer []int
}

// NewPPM draws a state of g bits from rand.
func NewPPM(g int, rand io.Reader) (*PPM, error) {
	raw := make([]byte, (g+7)/8)
	if _, err := io.ReadFull(rand, raw); err != nil {
		return nil, err
	}
	m := &PPM{S: make([]int, g)}
	for i := range m.S {
		m.S[i] = int(raw[i/8] >> (i % 8) & 1)
	}
	return m, nil
}

// A PPMRound is the public data of an inner round.
type PPMRound struct {
	Pi, X [2][]int
	Void  bool // π is unusable, and the round is skipped
}

// Evaluate returns the local fields, the hidden units and the output.
func (m *PPM) Evaluate(r PPMRound) (h, sigma [2]int, tau int) {
	if r.Void {
		return h, sigma, tau
	}
	for i := range 2 {
		n := len(r.X[i])
		for j := range n {
			w := m.S[r.Pi[i][j]]  // (2)
			h[i] += r.X[i][j] ^ w // (3), (4)
		}
		if 2*h[i] > n { // (5), (6)
			sigma[i] = 1
		}
		tau ^= sigma[i] // (7)
	}
	return h, sigma, tau
}

// Store is a synchronisation step. It reports whether the outer round is over.
func (m *PPM) Store(sigma1 int) (over bool) {
	m.Buffer = append(m.Buffer, sigma1)
	if len(m.Buffer) < len(m.S) {
		return false
	}
	m.S, m.Buffer = m.Buffer, nil
	return true
}

// Encode packs the state, complemented if it begins with a 1.
func (m *PPM) Encode() []byte {
	out := make([]byte, (len(m.S)+7)/8)
	for i, s := range m.S {
		out[i/8] |= byte(s^m.S[0]) << (i % 8)
	}
	return out
}

// PPMInputs is the series of inner rounds of a seed, as docs/ppm.md has it.
type PPMInputs struct {
	g, n        int
	shuffled    bool
	batch       int
	main, spare cipher.Stream
	deck        []int
	pending     []PPMRound
}

// NewPPMInputs starts the series of seed.
func NewPPMInputs(g, n int, seed [32]byte) *PPMInputs {
	block, err := aes.NewCipher(seed[:])
	if err != nil {
		panic(err) // 32 bytes are an AES key
	}
	in := &PPMInputs{
		g: g, n: n,
		main:  cipher.NewCTR(block, []byte{15: 0}),
		spare: cipher.NewCTR(block, []byte{7: 1, 15: 0}),
	}
	v := 65536*int64(n)*int64(2*n-1)/int64(g) + int64(2*n*(65536%g))
	if n > 8 || v > 32768 {
		in.shuffled, v = true, 0
		for i := range g {
			in.deck = append(in.deck, i)
		}
	}
	for int64(in.batch)*(65536-v) < 65536*int64(2*g+g/4+48) {
		in.batch += 64
	}
	return in
}

// Batch returns the rounds that the next message covers.
func (in *PPMInputs) Batch() []PPMRound {
	for len(in.pending) < in.batch {
		in.pending = append(in.pending, in.block()...)
	}
	return in.pending
}

// Advance drops every block of 64 that holds one of the first used rounds.
func (in *PPMInputs) Advance(used int) { in.pending = in.Batch()[(used+63)/64*64:] }

func (in *PPMInputs) block() []PPMRound {
	width := 2
	if !in.shuffled && 256%in.g == 0 {
		width = 1
	}
	slots := 2 * in.n
	draws, inputs := ppmRead(in.main, slots*64*width), ppmRead(in.main, slots*8)
	rounds := make([]PPMRound, 64)
	for t := range rounds {
		pi, x, void := make([]int, slots), make([]int, slots), false
		for k := range slots {
			x[k] = int(inputs[8*k+t/8] >> (t % 8) & 1)
			draw := draws[(64*k+t)*width:]
			if in.shuffled {
				d, ok := ppmScale(draw, in.g-k)
				for !ok {
					d, ok = ppmScale(ppmRead(in.spare, 2), in.g-k)
				}
				in.deck[k], in.deck[k+d] = in.deck[k+d], in.deck[k]
				pi[k] = in.deck[k]
				continue
			}
			ok := true
			if width == 1 {
				pi[k] = int(draw[0]) % in.g
			} else {
				pi[k], ok = ppmScale(draw, in.g)
			}
			void = void || !ok || slices.Contains(pi[:k], pi[k])
		}
		rounds[t] = PPMRound{[2][]int{pi[:in.n], pi[in.n:]}, [2][]int{x[:in.n], x[in.n:]}, void}
	}
	return rounds
}

func ppmRead(s cipher.Stream, n int) []byte {
	b := make([]byte, n)
	s.XORKeyStream(b, b)
	return b
}

// ppmScale makes a number below r of a two-byte draw, unless that is rejected.
func ppmScale(draw []byte, r int) (d int, ok bool) {
	product := (int(draw[0]) + 256*int(draw[1])) * r
	return product / 65536, product%65536 >= 65536%r
}

// A PPMBatch is what one batch of a run produced.
type PPMBatch struct {
	Tau     [2][]byte // each partner's outputs, packed
	Compare bool      // an outer round ended, and the states were kept
	State   [2][]byte // each partner's encoded state after it
}

// PPMRun plays both partners, each with its own rand, until their states are
// equal or complementary or limit batches have passed.
func PPMRun(g, n int, seed [32]byte, rand [2]io.Reader, limit int) (batches []PPMBatch, synced bool, err error) {
	var m [2]*PPM
	draw := func() (err error) {
		for p := 0; p < 2 && err == nil; p++ {
			m[p], err = NewPPM(g, rand[p])
		}
		return err
	}
	if err := draw(); err != nil {
		return nil, false, err
	}
	in := NewPPMInputs(g, n, seed)
	for !synced && len(batches) < limit {
		b := ppmBatch(m, in)
		if (len(batches)+1)%64 == 0 { // stalled
			if err := draw(); err != nil {
				return nil, false, err
			}
			b.Compare = false
		}
		b.State = [2][]byte{m[0].Encode(), m[1].Encode()}
		batches = append(batches, b)
		synced = b.Compare && slices.Equal(b.State[0], b.State[1])
	}
	return batches, synced, nil
}

func ppmBatch(m [2]*PPM, in *PPMInputs) (b PPMBatch) {
	rounds := in.Batch()
	b.Tau = [2][]byte{make([]byte, len(rounds)/8), make([]byte, len(rounds)/8)}
	// The whole batch is answered from the state that it began with.
	frozen, used := [2]PPM{*m[0], *m[1]}, 0
	for t, r := range rounds {
		_, sigmaA, tauA := frozen[0].Evaluate(r)
		_, sigmaB, tauB := frozen[1].Evaluate(r)
		b.Tau[0][t/8] |= byte(tauA) << (t % 8)
		b.Tau[1][t/8] |= byte(tauB) << (t % 8)
		if b.Compare {
			continue
		}
		used++
		if !r.Void && tauA == tauB {
			m[0].Store(sigmaA[0])
			b.Compare = m[1].Store(sigmaB[0])
		}
	}
	in.Advance(used)
	return b
}
