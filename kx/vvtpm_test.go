package kx_test

import (
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/testkit/exchange"
	"github.com/neuralkx/neuralkx/internal/testkit/isatest"
	"github.com/neuralkx/neuralkx/internal/testkit/literal"
	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/kxtest"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

func mustVVTPM(t testing.TB, p tpm.Params) kx.KeyAgreement {
	a, err := kx.VVTPM(p)
	require.NoError(t, err)
	return a
}

func vvtpmRand(n int) *rand.ChaCha8 { return rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}) }

// startVVTPM starts both sides, each on its own seed and vvtpmRand(role).
func startVVTPM(t testing.TB, a kx.KeyAgreement, seeds ...[32]byte) (sides [2]kx.Exchange) {
	for i := range sides {
		var err error
		sides[i], err = a.Start(kx.Role(i), seeds[i], vvtpmRand(i))
		require.NoError(t, err)
	}
	return sides
}

func TestVVTPMConforms(t *testing.T) {
	for _, p := range []tpm.Params{{}, {N: 101, L: 3, Lanes: 1, Batch: 1, Rule: tpm.Hebb}, {N: 300, L: 4, Lanes: 2, Batch: 7}} {
		a := mustVVTPM(t, p)
		t.Run(a.Name(), func(t *testing.T) { kxtest.Run(t, a) })
	}
}

func TestVVTPMParameters(t *testing.T) {
	const name = "vvtpm:k=3,n=128,l=10,lanes=3,batch=512,rule=walk"
	assert.Equal(t, name, kx.DefaultVVTPM().Name())
	assert.Equal(t, name, mustVVTPM(t, tpm.Params{}).Name())
	assert.Equal(t, kx.Limits{Messages: 456, MessageBytes: 401}, kx.LimitsOf(kx.DefaultVVTPM()))

	p := tpm.Params{K: 2, N: 10_000, L: 127, Lanes: 64, Batch: 100, Rule: tpm.AntiHebb}
	a := mustVVTPM(t, p)
	assert.Equal(t, "vvtpm:k=2,n=10000,l=127,lanes=64,batch=100,rule=antihebb", a.Name())
	assert.Equal(t, p, a.(interface{ Params() tpm.Params }).Params())

	_, err := kx.VVTPM(tpm.Params{L: 128})
	assert.ErrorIs(t, err, kx.ErrParameter)
	assert.ErrorContains(t, err, "127")
}

func TestWideVVTPM(t *testing.T) {
	wide := kx.WideVVTPM()
	assert.Equal(t, "vvtpm:k=3,n=256,l=7,lanes=20,batch=192,rule=walk", wide.Name())
	assert.Equal(t, kx.Limits{Messages: 517, MessageBytes: 977}, kx.LimitsOf(wide))
	for name, want := range map[string]kx.KeyAgreement{
		"vvtpm-wide": wide, " VVTPM-Wide: ": wide, "vvtpm-wide:lanes=1": mustVVTPM(t, tpm.Params{N: 256, L: 7, Lanes: 1, Batch: 192}),
	} {
		got, err := kx.Parse(name)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}

	if testing.Short() {
		return
	}
	const runs = 100 // for a standard error of 0.6
	messages := 0
	for i := range runs {
		r, err := kxtest.Agree(wide, [32]byte{byte(i)}, vvtpmRand(i))
		require.NoError(t, err)
		messages += r.Messages
	}
	assert.InDelta(t, 39.3, float64(messages)/runs, 2, "mean messages")
}

func TestVVTPMAtItsLimits(t *testing.T) {
	for _, p := range []tpm.Params{
		{N: tpm.MaxN, L: 3, Lanes: 1, Batch: 48},
		{L: 3, Lanes: tpm.MaxLanes, Batch: 48},
		{K: 1, N: 16, L: tpm.MaxL, Lanes: 1, Batch: 1 << 13},
		{K: 1, N: 8, L: 1, Lanes: 1, Batch: 1},
	} {
		_, err := kxtest.Agree(mustVVTPM(t, p), [32]byte{}, vvtpmRand(0))
		assert.NoError(t, err, "%+v", p)
	}
}

func TestVVTPMMatchesLiteral(t *testing.T) {
	for i, p := range []tpm.Params{
		{K: 3, N: 128, L: 6, Lanes: 3, Batch: 100},
		{K: 3, N: 101, L: 3, Lanes: 1, Batch: 1, Rule: tpm.Hebb},
		{K: 3, N: 260, L: 2, Lanes: 2, Batch: 3, Rule: tpm.AntiHebb},
		{K: 2, N: 64, L: 2, Lanes: 5, Batch: 8},
		{K: 3, N: 33, L: 6, Lanes: 1, Batch: 63},
		{K: 3, N: 33, L: 6, Lanes: 1, Batch: 64},
		{K: 1, N: 513, L: 1, Lanes: 9, Batch: 1},
	} {
		a, seed := mustVVTPM(t, p), [32]byte{byte(i)}
		want, secret, err := literal.VVTPMRun(
			literal.TPMParams{K: p.K, N: p.N, L: p.L, Lanes: p.Lanes, Batch: p.Batch, Rule: p.Rule.String()},
			seed, [2]io.Reader{vvtpmRand(0), vvtpmRand(1)}, kx.LimitsOf(a).Messages)
		require.NoError(t, err)
		t.Run(a.Name(), func(t *testing.T) {
			isatest.Each(t, func(t *testing.T) {
				messages, secrets, err := exchange.Play(startVVTPM(t, a, seed, seed), nil)
				require.NoError(t, err)
				assert.Equal(t, want, messages)
				assert.Equal(t, [2][]byte{secret, secret}, secrets)
			})
		})
	}
}

func TestVVTPMMeanMessages(t *testing.T) {
	const runs = 20
	random, total := vvtpmRand(0), 0
	for i := range runs {
		result, err := kxtest.Agree(kx.DefaultVVTPM(), [32]byte{byte(i)}, random)
		require.NoError(t, err)
		total += result.Messages
	}
	// 28.4 batches, then a tag and its answer. One run deviates by about 6.
	assert.InDelta(t, 28.4+2, float64(total)/runs, 3*6/math.Sqrt(runs))
}

func TestVVTPMTagsAreRare(t *testing.T) {
	a := mustVVTPM(t, tpm.Params{Batch: 1})
	messages, _, err := exchange.Play(startVVTPM(t, a, [32]byte{}, [32]byte{}), nil)
	require.NoError(t, err)
	tags := slices.DeleteFunc(slices.Clone(messages), func(m []byte) bool { return len(m) < 16 })
	assert.Less(t, len(tags), len(messages)/200)
}

func TestVVTPMDifferentSeedsNeverAgree(t *testing.T) {
	for i, p := range []tpm.Params{{}, {L: 3, Batch: 1}, {K: 1, N: 1, L: 1, Lanes: 1, Batch: 8}} {
		a := mustVVTPM(t, p)
		messages, secrets, err := exchange.Play(startVVTPM(t, a, [32]byte{byte(i)}, [32]byte{byte(i), 1}), nil)
		assert.ErrorIs(t, err, kx.ErrNoSync)
		assert.Equal(t, [2][]byte{}, secrets)
		assert.InDelta(t, kx.LimitsOf(a).Messages-1, len(messages), 1)
	}
}

func TestVVTPMRefusesSpareBits(t *testing.T) {
	sides := startVVTPM(t, mustVVTPM(t, tpm.Params{Batch: 1}), [32]byte{}, [32]byte{})
	message, _, err := sides[0].Next(nil)
	require.NoError(t, err)
	message[1] |= 1 << 3
	_, _, err = sides[1].Next(message)
	assert.ErrorIs(t, err, kx.ErrMessage)
}

func TestVVTPMReportsBrokenRand(t *testing.T) {
	_, err := kx.DefaultVVTPM().Start(kx.Initiator, [32]byte{}, iotest.ErrReader(io.ErrClosedPipe))
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}

func TestVVTPMRoundsDoNotAllocate(t *testing.T) {
	for _, batch := range []int{1, 64} { // without and with tags
		// The same run, many times, for the reason in TestPPMRoundsDoNotAllocate.
		runs := make([][2]kx.Exchange, 1+10)
		for i := range runs {
			runs[i] = startVVTPM(t, mustVVTPM(t, tpm.Params{Batch: batch}), [32]byte{}, [32]byte{1})
		}
		var err error
		assert.Zero(t, testing.AllocsPerRun(len(runs)-1, func() {
			var message []byte
			for i := 0; i < 200 && err == nil; i++ {
				message, _, err = runs[0][i%2].Next(message)
			}
			runs = runs[1:]
		}))
		require.NoError(t, err)
	}
}
