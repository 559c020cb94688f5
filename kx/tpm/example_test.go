package tpm_test

import (
	"fmt"
	"log"
	"math/rand/v2"
	"slices"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// Two partners synchronise while twenty geometric attackers listen in.
func Example() {
	p := tpm.Params{K: 3, N: 100, L: 3, Lanes: 1, Batch: 1}
	random := rand.NewChaCha8([32]byte{}) // a simulation: keys need crypto/rand
	alice, bob := must(tpm.New(p, random)), must(tpm.New(p, random))
	eve := must(tpm.NewEnsemble(p, 20, random))
	source := must(tpm.NewSource(p, [32]byte{}))

	rounds := 0
	for ; !alice.Equal(bob); rounds++ {
		x := source.Next()
		a, b := alice.Evaluate(x), bob.Evaluate(x)
		alice.Learn(x, a, b)
		bob.Learn(x, a, b)

		// An attacker whose output is wrong flips its least certain unit.
		outputs, fields := eve.EvaluateFields(x.Lane(0))
		for i := range eve.Lanes() {
			if outputs.At(i) != a.At(0) {
				h, weakest := fields[i*p.K:], 0
				for k := range p.K {
					if h[k]*h[k] < h[weakest]*h[weakest] {
						weakest = k
					}
				}
				eve.Hidden()[i] ^= 1 << weakest
			}
		}
		eve.Learn(x.Lane(0), a, b)
	}

	successes := 0
	for i := range eve.Lanes() {
		if slices.Equal(eve.AppendWeights(nil, i), alice.AppendWeights(nil, 0)) {
			successes++
		}
	}
	fmt.Printf("%d rounds; attackers with the exact weights: %d\n", rounds, successes)
	// Output: 207 rounds; attackers with the exact weights: 1
}
