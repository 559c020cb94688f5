package ppm

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/testkit/guard"
	"github.com/neuralkx/neuralkx/internal/testkit/isatest"
)

// eachRound calls visit with π and x, by slot, of that many valid rounds.
func eachRound(t *testing.T, p Params, rounds int, visit func(pi, x []int)) {
	in := newInputs(t, p, [32]byte{1})
	pi, x := make([]int, 2*p.N), make([]int, 2*p.N)
	for rounds > 0 {
		for at := 0; at < in.Rounds() && rounds > 0; at++ {
			if in.Valid().At(at) == 0 {
				continue
			}
			for k := range pi {
				pi[k], x[k] = in.At(at, k/p.N, k%p.N)
			}
			visit(pi, x)
			rounds--
		}
		in.Advance(in.Rounds())
	}
}

// assertUniform is a chi-squared test, at five standard deviations, that
// counts are spread evenly over that many cells.
func assertUniform[K comparable](t *testing.T, counts map[K]int, cells int) {
	t.Helper()
	assert.Len(t, counts, cells)
	var total, squares float64
	for _, n := range counts {
		total += float64(n)
		squares += float64(n) * float64(n)
	}
	freedom := float64(cells - 1)
	assert.InDelta(t, freedom, squares*float64(cells)/total-total, 5*math.Sqrt(2*freedom))
}

func TestPiIsOneToOne(t *testing.T) {
	for _, p := range shapes() {
		eachRound(t, p, 200, func(pi, _ []int) {
			sorted := slices.Compact(slices.Sorted(slices.Values(pi)))
			if len(sorted) != 2*p.N || sorted[0] < 0 || sorted[len(sorted)-1] >= p.G {
				t.Fatalf("%v: π = %v", p, pi)
			}
		})
	}
}

// Small shapes allow counting every possible pair of successive rounds, which
// shows π and x uniform and the rounds independent.
func TestRoundsAreUniformAndIndependent(t *testing.T) {
	for p, cells := range map[Params]int{
		{4, 1}: 4 * 3 * 4, // sieved
		{3, 1}: 3 * 2 * 4,
	} {
		var last [4]int
		counts, first := map[[2][4]int]int{}, true
		eachRound(t, p, 60*cells*cells, func(pi, x []int) {
			round := [4]int{pi[0], pi[1], x[0], x[1]}
			if !first {
				counts[[2][4]int{last, round}]++
			}
			last, first = round, !first
		})
		assertUniform(t, counts, cells*cells)
	}
}

func TestEveryPermutationIsAsLikely(t *testing.T) {
	counts := map[[6]int]int{}
	eachRound(t, Params{6, 3}, 30000, func(pi, _ []int) { counts[[6]int(pi)]++ })
	assertUniform(t, counts, 720)
}

func TestIndicesAreUniform(t *testing.T) {
	for _, p := range []Params{{256, 4}, {200, 4}, {128, 16}} {
		t.Run(fmt.Sprint(p), func(t *testing.T) {
			first, last := map[int]int{}, map[int]int{}
			eachRound(t, p, 50*p.G, func(pi, _ []int) {
				first[pi[0]]++
				last[pi[len(pi)-1]]++
			})
			assertUniform(t, first, p.G)
			assertUniform(t, last, p.G)
		})
	}
}

// The bias that rejection removes is too small for sampling to show, so this
// tries every draw.
func TestScaleIsExact(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		k := newInputs(t, Params{3, 1}, [32]byte{}).kernel
		const draws = 2 * blockRounds
		rows := guard.Clone(t, make([]byte, 2*draws))
		rejected := guard.Clone(t, make([]uint16, draws+listAhead))
		for _, n := range []int{1, 255, 256, 3856, 4095} {
			counts, least := make([]int, n), uint16(1<<16%n)
			for v := 0; v < 1<<16; v += draws {
				for at := range draws {
					binary.LittleEndian.PutUint16(rows[2*at:], uint16(v+at))
				}
				list := rejected[:k.scale(rows, []uint16{uint16(n), least, uint16(n), least}, rejected)]
				for at := range draws {
					if !slices.Contains(list, uint16(at)) {
						counts[int(binary.LittleEndian.Uint16(rows[2*at:]))-at/blockRounds]++
					}
				}
			}
			assert.Equal(t, slices.Repeat([]int{1 << 16 / n}, n), counts)
		}

		// A draw of 0 is always rejected, so these rows fill the list.
		clear(rows)
		require.Equal(t, draws, k.scale(rows, []uint16{3, 1, 3, 1}, rejected))
		for at, draw := range rejected[:draws] {
			require.Equal(t, at, int(draw))
		}
	})
}
