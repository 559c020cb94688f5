package tpm

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/testkit/isatest"
)

func TestValidate(t *testing.T) {
	for want, p := range map[string]Params{
		"k=0 is outside 1 to 8":         {K: 0, N: 1, L: 1, Lanes: 1, Batch: 1},
		"n=10001 is outside 1 to 10000": {K: 1, N: MaxN + 1, L: 1, Lanes: 1, Batch: 1},
		"l=128 is outside 1 to 127":     {K: 1, N: 1, L: MaxL + 1, Lanes: 1, Batch: 1},
		"lanes=65 is outside 1 to 64":   {K: 1, N: 1, L: 1, Lanes: MaxLanes + 1, Batch: 1},
		"is outside 1 to 262144":        {K: 1, N: 1, L: 1, Lanes: 2, Batch: math.MaxInt},
		"batch=4097 is above 4096":      {K: 1, N: 1, L: 1, Lanes: MaxLanes, Batch: 4097},
		"batch=70 is above 69":          {K: 3, N: MaxN, L: 1, Lanes: MaxLanes, Batch: 70},
		"rule must be":                  {K: 1, N: 1, L: 1, Lanes: 1, Batch: 1, Rule: AntiHebb + 1},
	} {
		assert.ErrorContains(t, p.Validate(), want)
		_, err := New(p, seeded(0))
		assert.ErrorContains(t, err, want)
		_, err = NewSource(p, [32]byte{})
		assert.ErrorContains(t, err, want)
	}
	p := Params{K: 3, N: MaxN, L: MaxL, Lanes: MaxLanes, Batch: 69}
	assert.NoError(t, p.Validate())
	for _, size := range []int{0, math.MaxInt} {
		_, err := NewEnsemble(p, size, seeded(0))
		assert.ErrorContains(t, err, "outside 1 to")
	}
}

func TestParseRule(t *testing.T) {
	for name, want := range map[string]Rule{"walk": Walk, "hebb": Hebb, "antihebb": AntiHebb} {
		got, err := ParseRule(name)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, name, got.String())
	}
	_, err := ParseRule("")
	assert.Error(t, err)
	assert.Equal(t, "Rule(-1)", Rule(-1).String())
}

func TestStartWeightsAreUniform(t *testing.T) {
	p := Params{K: 4, N: MaxN, L: 10, Lanes: 1, Batch: 1}
	m, _ := newParty(t, p, 0)
	// Pairs of neighbours also show whether digits of one word depend on each other.
	w, counts := m.AppendWeights(nil, 0), make([]float64, 21*21)
	for pair := range slices.Chunk(w, 2) {
		counts[(int(pair[0])+10)*21+int(pair[1])+10]++
	}
	var chiSquared float64
	want := float64(len(w)/2) / float64(len(counts))
	for _, n := range counts {
		chiSquared += (n - want) * (n - want) / want
	}
	assert.InDelta(t, 440, chiSquared, 4*math.Sqrt(2*440))

	_, err := New(p, bytes.NewReader(make([]byte, 2*p.K*p.N-1)))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

// synchronise counts the batches until two partners have equal weights.
func synchronise(t *testing.T, p Params, random io.Reader) (batches int) {
	var seed [32]byte
	_, err := random.Read(seed[:])
	require.NoError(t, err)
	source, err := NewSource(p, seed)
	require.NoError(t, err)
	alice, err := New(p, random)
	require.NoError(t, err)
	bob, err := New(p, random)
	require.NoError(t, err)
	for ; !alice.Equal(bob); batches++ {
		if batches*p.Batch > 1<<22 {
			t.Fatal("no synchronisation")
		}
		x := source.Next()
		a, b := alice.Evaluate(x), bob.Evaluate(x)
		alice.Learn(x, a, b)
		bob.Learn(x, a, b)
	}
	return batches
}

// The means come from two other implementations, and have a standard error of
// their own.
func TestMeanBatches(t *testing.T) {
	if testing.Short() {
		t.Skip("statistics need many runs")
	}
	const fine, rough = 0.03, 0.08
	for _, c := range []struct {
		n, l, lanes, batch int
		rule               Rule
		runs               int
		mean, meanError    float64
	}{
		{101, 3, 1, 1, Walk, 300, 344, fine},
		{101, 3, 1, 1, Hebb, 300, 302, fine},
		{101, 3, 1, 1, AntiHebb, 300, 467, fine},
		{1000, 3, 1, 1, Walk, 50, 402, fine},
		{1000, 5, 1, 1, Walk, 50, 1193, fine},
		{1000, 5, 1, 1, Hebb, 50, 1037, fine},
		{1000, 5, 1, 1, AntiHebb, 50, 1427, fine},
		{1000, 10, 1, 1, Walk, 10, 5300, fine},
		{1000, 10, 1, 1, Hebb, 10, 4131, fine},
		{1000, 10, 1, 1, AntiHebb, 8, 13_660, rough},
		{1000, 20, 1, 1, Walk, 4, 24_019, fine},
		{128, 3, 1, 32, Walk, 100, 17, rough},
		{128, 5, 1, 128, Walk, 100, 18, rough},
		{128, 10, 1, 32, Walk, 40, 159, rough},
		{128, 10, 1, 512, Walk, 40, 23.4, fine},
		{128, 10, 3, 512, Walk, 20, 28.4, fine},
		{128, 10, 1, 2048, Walk, 10, 22, rough},
	} {
		p := Params{K: 3, N: c.n, L: c.l, Lanes: c.lanes, Batch: c.batch, Rule: c.rule}
		t.Run(fmt.Sprint(p), func(t *testing.T) {
			var sum, squares float64
			random, runs := seeded(1), float64(c.runs)
			for range c.runs {
				n := float64(synchronise(t, p, random))
				sum, squares = sum+n, squares+n*n
			}
			mean := sum / runs
			ourError := math.Sqrt((squares/runs - mean*mean) / (runs - 1))
			t.Logf("%.1f ± %.1f, reference %.1f", mean, ourError, c.mean)
			assert.InDelta(t, c.mean, mean, 3*math.Hypot(ourError, c.mean*c.meanError))
		})
	}
}

func TestLanes(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		p := Params{K: 3, N: 70, L: 5, Lanes: 3, Batch: 1}
		a, source := newParty(t, p, 0)
		b, _ := newParty(t, p, 1)
		for lane := range p.Lanes {
			assert.False(t, a.Equal(b))
			assert.NotEqual(t, b.AppendWeights(nil, lane), a.AppendWeights(nil, lane))
			a.CopyLane(lane, b, lane)
			assert.Equal(t, b.AppendWeights(nil, lane), a.AppendWeights(nil, lane))
		}
		assert.True(t, a.Equal(b))

		w := b.AppendWeights(nil, 2)
		w[len(w)-1] = (w[len(w)-1] + 1) % 5
		a.SetWeights(2, w)
		assert.False(t, a.Equal(b))

		a.Resize(1)
		assert.False(t, a.Equal(b))
		a.Resize(100)
		assert.Equal(t, 100, a.Lanes())
		assert.Equal(t, b.AppendWeights(nil, 0), a.AppendWeights(nil, 0))
		assert.Equal(t, make([]int8, len(w)), a.AppendWeights(nil, 1))
		a.CopyLane(99, a, 0)
		assert.Equal(t, b.AppendWeights(nil, 0), a.AppendWeights(nil, 99))

		a.Resize(0)
		x := source.Next()
		assert.Empty(t, a.Evaluate(x))
		a.Learn(x, Outputs{0}, Outputs{0})
	})
}

func TestRoundsOneByOne(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		p := Params{K: 3, N: 70, L: 5, Lanes: 3, Batch: 60}
		whole, source := newParty(t, p, 0)
		piecewise, _ := newParty(t, p, 0)
		frozen, _ := newParty(t, p, 0)
		x := source.Next()
		outputs := whole.Evaluate(x)
		whole.Learn(x, outputs, outputs)
		for round := range x.Rounds() {
			got := frozen.Evaluate(x.Round(round))
			for lane := range p.Lanes {
				require.Equal(t, outputs.At(x.Index(round, lane)), got.At(lane))
				require.Equal(t, x.At(round, lane, 2, 69), x.Round(round).Lane(lane).At(0, 7, 2, 69))
			}
			copy(piecewise.Hidden(), frozen.Hidden()[:p.Lanes])
			piecewise.Learn(x.Round(round), outputs, outputs)
		}
		assert.True(t, whole.Equal(piecewise))
		assert.False(t, whole.Equal(frozen))
	})
}

func TestWrongShapesPanic(t *testing.T) {
	p := Params{K: 3, N: 70, L: 5, Lanes: 3, Batch: 4}
	m, source := newParty(t, p, 0)
	x := source.Next()
	other := func(q Params) (*Machine, *Source) { return newParty(t, q, 0) }
	inputs := func(q Params) *Inputs { _, s := other(q); return s.Next() }
	deeper, _ := other(Params{K: 3, N: 70, L: 6, Lanes: 3, Batch: 4})
	for name, misuse := range map[string]func(){
		"fewer units":   func() { m.Evaluate(inputs(Params{K: 2, N: 70, L: 5, Lanes: 3, Batch: 4})) },
		"fewer inputs":  func() { m.Evaluate(inputs(Params{K: 3, N: 69, L: 5, Lanes: 3, Batch: 4})) },
		"fewer lanes":   func() { m.Evaluate(inputs(Params{K: 3, N: 70, L: 5, Lanes: 2, Batch: 4})) },
		"more rounds":   func() { m.Evaluate(inputs(Params{K: 3, N: 70, L: 5, Lanes: 3, Batch: 5})) },
		"zero inputs":   func() { m.Evaluate(&Inputs{}) },
		"short outputs": func() { m.Learn(x, Outputs{0, 0}, Outputs{0}) },
		"lane":          func() { x.Lane(3) },
		"round":         func() { x.Round(-1) },
		"few weights":   func() { m.SetWeights(0, make([]int8, 209)) },
		"large weight":  func() { m.SetWeights(0, append(make([]int8, 209), -6)) },
		"other depth":   func() { m.CopyLane(0, deeper, 0) },
		"size":          func() { m.Resize(-1) },
	} {
		assert.Panics(t, misuse, name)
	}
}

func TestRoundsDoNotAllocate(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		for _, batch := range []int{1, lookupRounds} {
			m, source := newParty(t, Params{K: 3, N: 200, L: 5, Lanes: 3, Batch: batch}, 0)
			assert.Zero(t, testing.AllocsPerRun(5, func() {
				for range 50 {
					x := source.Next()
					m.EvaluateFields(x.Lane(1).Round(0))
					outputs := m.Evaluate(x)
					m.Learn(x, outputs, outputs)
					m.Resize(1)
					m.Resize(3)
				}
			}))
		}
	})
}
