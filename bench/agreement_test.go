package bench

import (
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"testing"

	"github.com/cloudflare/circl/dh/x25519"
	"github.com/cloudflare/circl/kem/hybrid"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/testkit/isatest"
	"github.com/neuralkx/neuralkx/internal/testkit/literal"
	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/kxtest"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// runs times whole agreements and counts their messages. Each kernel gets the same series of them.
func runs(b *testing.B, run func(seed [32]byte, rand io.Reader) (messages int, err error)) (total int) {
	random := mathrand.NewChaCha8([32]byte{})
	var seed [32]byte
	loop(b, func() error {
		random.Read(seed[:])
		messages, err := run(seed, random)
		total += messages
		return err
	})
	b.ReportMetric(float64(total)/float64(b.N), "messages/op")
	b.ReportMetric(float64(b.Elapsed())/float64(total), "ns/message")
	return total
}

func agree(b *testing.B, a kx.KeyAgreement) {
	messages := runs(b, func(seed [32]byte, rand io.Reader) (int, error) {
		r, err := kxtest.Agree(a, seed, rand)
		return r.Messages, err
	})
	if v, ok := a.(interface{ Params() tpm.Params }); ok {
		// A run of m messages evaluates m-2 batches on one side and m-1 on the other.
		p := v.Params()
		reportRound(b, p, (2*messages-3*b.N)*p.Batch*p.Lanes)
	}
}

// BenchmarkAgreement times both sides of whole agreements, through package kx.
func BenchmarkAgreement(b *testing.B) {
	for _, name := range []string{
		"ppm", "ppm:g=128,n=3", "ppm:g=333,n=5", "ppm:g=255", "ppm:g=2560", "ppm:n=40", "ppm:g=4096,n=8",
		"vvtpm", "vvtpm:n=1280", "vvtpm:lanes=30", "tpm:n=101,l=3,batch=1", "cvtpm:n=333,l=5,batch=77,rule=hebb",
		"vvtpm:n=900", "vvtpm:n=3000", "vvtpm:n=10000", "vvtpm:n=10000,l=20", "vvtpm:n=7001,l=14,lanes=1,batch=900", "vvtpm:n=5000,l=40",
		"vvtpm:n=1000,l=20,batch=1", // the paper's case
	} {
		a, err := kx.Parse(name)
		require.NoError(b, err)
		b.Run("name="+name, func(b *testing.B) { isatest.Each(b, func(b *testing.B) { agree(b, a) }) })
	}
}

// BenchmarkAgreementPeers times what the default agreements are measured
// against: the papers as written, and both sides of circl's key exchanges.
func BenchmarkAgreementPeers(b *testing.B) {
	b.Run("impl=literal-ppm", func(b *testing.B) {
		runs(b, func(seed [32]byte, rand io.Reader) (int, error) {
			batches, _, err := literal.PPMRun(256, 4, seed, [2]io.Reader{rand, rand}, 100)
			return len(batches) + 2, err
		})
	})
	b.Run("impl=literal-vvtpm", func(b *testing.B) {
		p := literal.TPMParams{K: 3, N: 128, L: 10, Lanes: 3, Batch: 512, Rule: "walk"}
		runs(b, func(seed [32]byte, rand io.Reader) (int, error) {
			messages, _, err := literal.VVTPMRun(p, seed, [2]io.Reader{rand, rand}, 400)
			return len(messages), err
		})
	})
	b.Run("impl=X25519", func(b *testing.B) {
		var private, public, shared [2]x25519.Key
		loop(b, func() error {
			for i := range 2 {
				rand.Read(private[i][:])
				x25519.KeyGen(&public[i], &private[i])
			}
			if !x25519.Shared(&shared[0], &private[0], &public[1]) || !x25519.Shared(&shared[1], &private[1], &public[0]) {
				return errors.New("a point of low order")
			}
			return nil
		})
	})
	b.Run("impl=X25519MLKEM768", func(b *testing.B) { agree(b, kx.FromKEM(hybrid.X25519MLKEM768())) })
}
