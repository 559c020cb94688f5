package fuzz

import (
	"bytes"
	"slices"
	"testing"

	"github.com/cloudflare/circl/kem/mlkem/mlkem768"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/isa"
	"github.com/neuralkx/neuralkx/kx"
)

var (
	smallPPM = must(kx.Parse("ppm:g=64,n=2"))
	smallTPM = must(kx.Parse("tpm:n=16,l=2,batch=21"))
)

// tagBytes is the size of the tag that ends a neural agreement's message.
const tagBytes = 16

// FuzzExchange runs both sides of an agreement, and edits or replaces their
// messages on the way. A fault has six bytes: a message's number, and an edit.
func FuzzExchange(f *testing.F) {
	kem := kx.FromKEM(mlkem768.Scheme())
	agreements := []kx.KeyAgreement{
		smallPPM, smallTPM, kem, kx.DefaultPPM(), kx.DefaultVVTPM(), must(kx.Parse("ppm:g=21,n=3")),
		must(kx.Parse("cvtpm:n=5,l=1,batch=1,rule=hebb")), must(kx.Parse("tpm:k=2,n=130,l=2,batch=3,rule=antihebb")),
	}
	for i := range byte(len(agreements)) {
		for _, faults := range [][]byte{
			{}, {0, replace, 0, 0, 0, 1}, {1, cut, 0, 0, 0, 0}, {1, flip, 0, 0, 0, 1}, {2, flip, 0, 0, 1, 1},
			{1, insert, 0, 0, 1, 0}, {2, remove, 0, 0, 1, 0}, {3, replace, 0, 0, 0, 3}, {lastMessage, flip, 0, 0, 5, 1},
			{lastMessage, cut, 0, 0, 1, 0}, {lastMessage, replace, 0, 0, 0, 3},
		} {
			f.Add(i, i, faults, append([]byte{1}, make([]byte, tagBytes)...))
		}
	}

	f.Fuzz(func(t *testing.T, which, seed byte, faults, spare []byte) {
		a := pick(agreements, which)
		limits, neural := kx.LimitsOf(a), a != kem
		edits := map[int][]byte{}
		for fault := range slices.Chunk(faults, 6) {
			edits[int(fault[0])] = append(edits[int(fault[0])], fault[1:]...)
		}
		sides := [2]*twins{startTwins(a, kx.Initiator, seed), startTwins(a, kx.Responder, seed)}

		var honest, in, first []byte // the last message as sent and as received; the first secret
		spares, edited := [][]byte{spare}, false
		for n := 0; ; n++ {
			side := sides[n%2]
			out, secret, err := side.next(t, in)
			if err != nil {
				requireClass(t, err, kx.ErrMessage, kx.ErrNoSync)
				require.True(t, edited, "an honest run failed: %v", err)
				require.True(t, out == nil && secret == nil)
			} else if neural && first != nil && in[0] != honest[0] {
				// To this side, the peer has simply not finished.
				require.Nil(t, secret)
				return
			} else if neural {
				require.Contains(t, []int{-tagBytes, 0, tagBytes}, len(in)-len(honest), "it took a message of the wrong length")
			} else {
				require.Len(t, in, len(honest))
			}
			if secret != nil && neural {
				require.True(t, len(in) > tagBytes && bytes.HasSuffix(honest, in[len(in)-tagBytes:]), "a secret without the peer's tag")
			}
			if secret != nil || err != nil {
				_, _, again := side.next(t, honest)
				require.ErrorIs(t, again, kx.ErrMessage, "the exchange goes on after its end")
			}
			if err != nil {
				return
			}
			if first != nil {
				// An altered ciphertext gives ML-KEM another secret, not an error.
				require.Equal(t, neural || !edited, bytes.Equal(first, secret), "equal secrets")
				require.Empty(t, out)
				return
			}
			require.True(t, 0 < len(out) && len(out) <= limits.MessageBytes && n < limits.Messages, "beyond its limits")

			honest, first = out, secret
			number := n
			if secret != nil {
				number = lastMessage
			}
			in = slices.Concat(edit([][]byte{honest}, edits[number], spares...)...)
			spares, edited = append(spares[:min(len(spares), 8)], honest), edited || !bytes.Equal(in, honest)
		}
	})
}

// lastMessage stands for the number of the message that comes with a secret.
const lastMessage = 255

// twins are one side twice: on the portable kernel and on the fastest.
type twins [2]kx.Exchange

func startTwins(a kx.KeyAgreement, role kx.Role, seed byte) *twins {
	start := func() kx.Exchange { return must(a.Start(role, [32]byte{seed}, seeded(seed, byte(role)))) }
	fastest := start()
	defer isa.Use(isa.Portable)()
	return &twins{start(), fastest}
}

// next overwrites the input of one twin afterwards, to expose its being kept.
func (w *twins) next(t *testing.T, in []byte) (out, secret []byte, err error) {
	lent := bytes.Clone(in)
	out, secret, err = w[0].Next(in)
	out2, secret2, err2 := w[1].Next(lent)
	require.True(t, bytes.Equal(in, lent) && bytes.Equal(out, out2) && bytes.Equal(secret, secret2) && (err == nil) == (err2 == nil),
		"the twins differ")
	clear(lent)
	return bytes.Clone(out), secret, err
}
