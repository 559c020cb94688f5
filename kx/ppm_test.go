package kx

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/isa"
	"github.com/neuralkx/neuralkx/internal/schedule"
	"github.com/neuralkx/neuralkx/internal/testkit/exchange"
	"github.com/neuralkx/neuralkx/internal/testkit/literal"
	"github.com/neuralkx/neuralkx/kx/ppm"
)

func ppmRands(run int) [2]io.Reader {
	return [2]io.Reader{
		rand.NewChaCha8([32]byte{0, byte(run), byte(run >> 8)}),
		rand.NewChaCha8([32]byte{1, byte(run), byte(run >> 8)}),
	}
}

func startPPM(t *testing.T, p ppm.Params, seeds [2][32]byte, rands [2]io.Reader) (sides [2]Exchange) {
	a, err := PPM(p)
	require.NoError(t, err)
	for i := range sides {
		sides[i], err = a.Start(Role(i), seeds[i], rands[i])
		require.NoError(t, err)
	}
	return sides
}

// literalPPMMessages builds a run's messages and secret as the manual says.
func literalPPMMessages(t *testing.T, p ppm.Params, seed [32]byte, rands [2]io.Reader) (messages [][]byte, secret []byte) {
	batches, synced, err := literal.PPMRun(p.G, p.N, seed, rands, 2046)
	require.NoError(t, err)
	require.True(t, synced)
	sum := func(use, sender, rounds int, state []byte) []byte {
		mac := hmac.New(sha256.New, append([]byte("nkx1 state "), seed[:]...))
		mac.Write(binary.BigEndian.AppendUint32([]byte{byte(use), byte(sender)}, uint32(rounds)))
		mac.Write(state)
		return mac.Sum(nil)
	}
	messages = [][]byte{slices.Concat([]byte{0}, batches[0].Tau[0])}
	var tag []byte
	for r, b := range batches {
		sender := (r + 1) % 2
		message := slices.Concat([]byte{0}, b.Tau[sender], b.Next[sender])
		if b.Compare {
			tag = sum(0, sender, r+1, b.State[sender])
			message = append(message, tag[:16]...)
		}
		messages = append(messages, message)
	}
	return append(messages, slices.Concat([]byte{1}, tag[16:])), sum(1, 0, len(batches), batches[len(batches)-1].State[0])
}

func TestPPMMessagesMatchOracle(t *testing.T) {
	var stalls int
	for _, p := range []ppm.Params{{G: 256, N: 4}, {G: 128, N: 3}, {G: 2, N: 1}, {G: 67, N: 2}, {G: 40, N: 10}, {G: 513, N: 4}} {
		for run := range 6 {
			seed := [32]byte{byte(run)}
			want, wantSecret := literalPPMMessages(t, p, seed, ppmRands(run))
			if len(want) > schedule.Stall+2 {
				stalls++
			}
			for _, set := range isa.Available() {
				restore := isa.Use(set)
				got, secrets, err := exchange.Play(startPPM(t, p, [2][32]byte{seed, seed}, ppmRands(run)), nil)
				restore()
				require.NoError(t, err)
				require.Equal(t, want, got, "%v, run %d, %v", p, run, set)
				require.Equal(t, [2][]byte{wantSecret, wantSecret}, secrets)
			}
		}
	}
	assert.NotZero(t, stalls, "no run went through a redraw")
}

// The hash pins the wire format.
func TestPPMAccumulated(t *testing.T) {
	h := sha256.New()
	for run := range 200 {
		g, seed := 4+run*3, [32]byte{byte(run)}
		for _, p := range []ppm.Params{{}, {G: g, N: 1 + run%min(g/2, 5)}} {
			messages, secrets, err := exchange.Play(startPPM(t, p, [2][32]byte{seed, seed}, ppmRands(run)), nil)
			require.NoError(t, err)
			h.Write(slices.Concat(append(messages, secrets[0])...))
		}
	}
	assert.Equal(t, "30ac0f2d39fff2de206d8c50804a64859b91ba269f457771ac89888df7738a24", fmt.Sprintf("%x", h.Sum(nil)))
}

// neverReleased keeps a learner's last state for a test to read.
type neverReleased struct{ learner }

func (neverReleased) release() {}

func TestPPMSecretsAreEqual(t *testing.T) {
	for _, c := range []struct {
		p                    ppm.Params
		runs                 int
		antiParallel, stalls bool // must occur
	}{
		{p: ppm.Params{G: 256, N: 4}, runs: 300},
		{p: ppm.Params{G: 100, N: 3}, runs: 50, antiParallel: true},
		{p: ppm.Params{G: 32, N: 16}, runs: 50, antiParallel: true},
		{p: ppm.Params{G: 128, N: 16}, runs: 300, stalls: true},
		{p: ppm.Params{G: 2, N: 1}, runs: 20, stalls: true},
	} {
		var antiParallel, stalls bool
		for run := range c.runs {
			seed := [32]byte{byte(run), byte(run >> 8)}
			sides := startPPM(t, c.p, [2][32]byte{seed, seed}, ppmRands(run))
			var learners [2]*ppmLearner
			for i, side := range sides {
				m := side.(*mutual)
				learners[i] = m.machine.(*ppmLearner)
				m.machine = neverReleased{m.machine}
			}
			messages, secrets, err := exchange.Play(sides, nil)
			require.NoError(t, err)
			require.Len(t, secrets[0], 32)
			require.Equal(t, secrets[0], secrets[1])
			antiParallel = antiParallel || !slices.Equal(learners[0].machine.State(), learners[1].machine.State())
			stalls = stalls || len(messages) > schedule.Stall+2
		}
		assert.True(t, antiParallel || !c.antiParallel, "%v: no complementary ending", c.p)
		assert.True(t, stalls || !c.stalls, "%v: no stall", c.p)
	}
}

// A default run takes 5.21 outer rounds on average, and two messages more.
func TestPPMDefaultMessages(t *testing.T) {
	const runs = 1000
	var total int
	for run := range runs {
		seed := [32]byte{byte(run), byte(run >> 8)}
		messages, _, err := exchange.Play(startPPM(t, ppm.Params{}, [2][32]byte{seed, seed}, ppmRands(run)), nil)
		require.NoError(t, err)
		total += len(messages)
	}
	assert.InDelta(t, 7.21, float64(total)/runs, 0.08)
}

// At G = 2 the states are soon equal by chance, so only the tag's key is left
// to keep the sides apart.
func TestPPMDifferentSeeds(t *testing.T) {
	for _, p := range []ppm.Params{{}, {G: 2, N: 1}, {G: 9, N: 2}} {
		for run := range 10 {
			_, secrets, err := exchange.Play(startPPM(t, p, [2][32]byte{{1, byte(run)}, {2, byte(run)}}, ppmRands(run)), nil)
			require.True(t, errors.Is(err, ErrNoSync) || errors.Is(err, ErrMessage), "%v", err)
			require.Zero(t, secrets)
		}
	}
}

func TestPPMRandFailsAtRedraw(t *testing.T) {
	failure := errors.New("no entropy")
	state := func(s byte) io.Reader { return io.MultiReader(bytes.NewReader([]byte{s}), iotest.ErrReader(failure)) }
	// With these states the outputs never agree.
	messages, _, err := exchange.Play(startPPM(t, ppm.Params{G: 2, N: 1}, [2][32]byte{}, [2]io.Reader{state(0), state(1)}), nil)
	assert.ErrorIs(t, err, failure)
	assert.Len(t, messages, schedule.Stall)
}

func TestPPMRoundsDoNotAllocate(t *testing.T) {
	for _, p := range []ppm.Params{{}, {G: 1000, N: 3}} {
		// Each call plays the same run afresh, up to its last two messages, which
		// allocate the secrets. One call would also count what the runtime
		// allocates once in a process, at a random moment.
		messages, _, err := exchange.Play(startPPM(t, p, [2][32]byte{}, ppmRands(0)), nil)
		require.NoError(t, err)
		runs := make([][2]Exchange, 1+10) // one to warm up
		for i := range runs {
			runs[i] = startPPM(t, p, [2][32]byte{}, ppmRands(0))
		}
		assert.Zero(t, testing.AllocsPerRun(len(runs)-1, func() {
			var in []byte
			for i := range len(messages) - 1 {
				in, _, err = runs[0][i%2].Next(in)
			}
			runs = runs[1:]
		}))
		assert.NoError(t, err)
	}
}

func TestPPMParameters(t *testing.T) {
	assert.Equal(t, "ppm:g=256,n=4", DefaultPPM().Name())
	assert.Equal(t, Limits{Messages: 2048, MessageBytes: 193}, LimitsOf(DefaultPPM()))

	a, err := PPM(ppm.Params{N: 3})
	require.NoError(t, err)
	assert.Equal(t, "ppm:g=256,n=3", a.Name())
	assert.Equal(t, ppm.Params{G: 256, N: 3}, a.(interface{ Params() ppm.Params }).Params())

	for _, p := range []ppm.Params{{G: 7}, {G: -1}, {N: 129}, {G: 4097}, {G: 4096, N: 2048}} {
		_, err := PPM(p)
		assert.ErrorIs(t, err, ErrParameter, p)
	}
	_, err = newPPM(ppm.Params{G: 256})
	assert.ErrorIs(t, err, ErrParameter)
}

// A learner waits for its next run in a pool, where nothing of the last may
// remain, whether that ended in a secret or in an error.
func TestPPMLearnerIsErasedAtTheEnd(t *testing.T) {
	for _, p := range []ppm.Params{{G: 256, N: 4}, {G: 200, N: 9}, {G: 2560, N: 4}} {
		for _, cutAt := range []int{3, -1} {
			sides := startPPM(t, p, [2][32]byte{{1}, {1}}, ppmRands(0))
			l := sides[Initiator].(*mutual).machine.(*ppmLearner)
			_, _, err := exchange.Play(sides, func(i int, message []byte) []byte {
				if i == cutAt {
					return nil
				}
				return message
			})
			require.Equal(t, cutAt < 0, err == nil)

			unused, err := newPPMLearner(p, [32]byte{2}, ppmRands(1)[0])
			require.NoError(t, err)
			unused.erase()
			assert.Equal(t, unused, l, "%v", p)
		}
	}
}

func TestPPMGarbage(t *testing.T) {
	// The least of many runs is one with learners from the pool, which drops
	// some at random under the race detector.
	least, rands := uint64(math.MaxUint64), ppmRands(0)
	for range 100 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var sides [2]Exchange
		for i := range sides {
			sides[i], _ = DefaultPPM().Start(Role(i), [32]byte{}, rands[i])
		}
		var in []byte
		for i := 0; i == 0 || len(in) > 0; i++ {
			in, _, _ = sides[i%2].Next(in)
		}
		runtime.ReadMemStats(&after)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
	}
	assert.Less(t, least, uint64(6000))
}
