package timing

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/isa"
	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

const samples = 200_000

func optIn(t *testing.T) {
	if os.Getenv("NKX_TIMING") != "1" {
		t.Skip("set NKX_TIMING=1 to time the kernels")
	}
}

func measure(t *testing.T, s subject) difference {
	fixed, varied := timeClasses(s, samples, seeded(0))
	d := compare(fixed, varied)
	slices.Sort(varied)
	t.Logf("|t| = %.1f, gap %.2f ns, median %.0f ns", d.T, d.Gap, varied[len(varied)/2])
	return d
}

func TestKernels(t *testing.T) {
	optIn(t)
	for _, set := range isa.Available() {
		check := func(name string, s subject) {
			// Zeros take every branch on a secret the same way. But a processor may
			// itself be faster on them, and a typical secret tells that apart.
			for _, fixed := range []string{"zeros", "typical"} {
				s.Typical = fixed == "typical"
				t.Run(fixed+"/"+set.String()+"/"+name, func(t *testing.T) { assert.False(t, measure(t, s).Leaks()) })
			}
		}
		restore := isa.Use(set)
		// Indices of one byte and of two; the formula for N = 4 and the counter.
		for _, p := range []ppm.Params{{G: 256, N: 4}, {G: 300, N: 5}} {
			evaluate, learn := ppmSubjects(t, p)
			check(fmt.Sprintf("ppm/evaluate/g=%d,n=%d", p.G, p.N), evaluate)
			check(fmt.Sprintf("ppm/learn/g=%d,n=%d", p.G, p.N), learn)
		}
		// Each width of a weight has its own code, for narrow units and for wide
		// ones. So have the tables that evaluate large batches, and walk at these L.
		shapes := []tpm.Params{
			{K: 3, N: 128, L: 10, Lanes: 1, Batch: 64},
			{K: 3, N: 300, L: 20, Lanes: 1, Batch: 48},
			{K: 3, N: 128, L: 40, Lanes: 1, Batch: 48},
		}
		for _, l := range []int{1, 3, 5, 10, 20, 50, 127} {
			for _, n := range []int{128, 300} {
				shapes = append(shapes, tpm.Params{K: 3, N: n, L: l, Lanes: 1, Batch: 16, Rule: tpm.Hebb})
			}
		}
		for _, p := range shapes {
			evaluate, learn := tpmSubjects(t, p)
			check(fmt.Sprintf("tpm/evaluate/n=%d,l=%d,batch=%d", p.N, p.L, p.Batch), evaluate)
			check(fmt.Sprintf("tpm/learn/n=%d,l=%d,batch=%d", p.N, p.L, p.Batch), learn)
		}
		restore()
	}
}

// The control is a real kernel and then one branch on one bit of the secret. If
// that goes unseen, the clock is too coarse or the machine too busy for
// TestKernels to mean anything.
func TestLeakyControl(t *testing.T) {
	optIn(t)
	ppmEvaluate, _ := ppmSubjects(t, ppm.Params{G: 256, N: 4})
	_, tpmLearn := tpmSubjects(t, tpm.Params{K: 3, N: 128, L: 10, Lanes: 1, Batch: 16})
	for name, kernel := range map[string]subject{"ppm": ppmEvaluate, "tpm": tpmLearn} {
		t.Run(name, func(t *testing.T) {
			var bit byte
			leaky := kernel
			leaky.Load = func(secret []byte) {
				bit = secret[0] & 1
				kernel.Load(secret)
			}
			leaky.Run = func() {
				if kernel.Run(); bit == 1 {
					nothing()
				}
			}
			assert.True(t, measure(t, leaky).Leaks())
		})
	}
}

//go:noinline
func nothing() {}

// The secret of a PPM is its state, and for learning also its hidden units.
func ppmSubjects(t *testing.T, p ppm.Params) (evaluate, learn subject) {
	m, err := ppm.New(p, seeded(1))
	require.NoError(t, err)
	peer, err := ppm.New(p, seeded(2))
	require.NoError(t, err)
	in, err := ppm.NewInputs(p, [32]byte{})
	require.NoError(t, err)
	steps := in.Steps(nil, m.Evaluate(in).Tau, peer.Evaluate(in).Tau)

	words := make(ppm.Bits, len(steps)+len(m.State()))
	sigma1, state := words[:len(steps)], words[len(steps):]
	load := func(secret []byte) {
		for i := range words {
			words[i] = binary.LittleEndian.Uint64(secret[8*i:])
		}
		m.SetState(state)
	}
	return subject{SecretBytes: 8 * len(words), Load: load, Run: func() { m.Evaluate(in) }},
		subject{SecretBytes: 8 * len(words), Load: load, Run: func() { m.Learn(steps, sigma1) }}
}

// The secret of a TPM is its weights, and for learning also its hidden units.
func tpmSubjects(t *testing.T, p tpm.Params) (evaluate, learn subject) {
	m, err := tpm.New(p, seeded(1))
	require.NoError(t, err)
	peer, err := tpm.New(p, seeded(2))
	require.NoError(t, err)
	source, err := tpm.NewSource(p, [32]byte{})
	require.NoError(t, err)
	x := source.Next()
	a, b := slices.Clone(m.Evaluate(x)), peer.Evaluate(x)

	w := make([]int8, p.K*p.N)
	load := func(secret []byte) {
		for i := range w {
			// A byte of zero is a weight of zero.
			w[i] = int8((int(secret[i]^0x80)*(2*p.L+1))>>8 - p.L)
		}
		m.SetWeights(0, w)
		for i, hidden := range secret[len(w):] {
			m.Hidden()[i] = hidden & (1<<p.K - 1)
		}
	}
	return subject{SecretBytes: len(w) + p.Batch, Load: load, Run: func() { m.Evaluate(x) }},
		subject{SecretBytes: len(w) + p.Batch, Load: load, Run: func() { m.Learn(x, a, b) }}
}
