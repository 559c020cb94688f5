package ppm_test

import (
	"bytes"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/neuralkx/neuralkx/kx/ppm"
)

// Two partners learn from each other, while Eve tries the simple attack.
func Example() {
	p := ppm.Params{G: 256, N: 4}
	in, err := ppm.NewInputs(p, [32]byte{1})
	if err != nil {
		log.Fatal(err)
	}
	random := rand.NewChaCha8([32]byte{2}) // seeded, for a repeatable run
	var machines [3]*ppm.Machine
	for i := range machines {
		if machines[i], err = ppm.New(p, random); err != nil {
			log.Fatal(err)
		}
	}
	alice, bob, eve := machines[0], machines[1], machines[2]
	same := func(a, b *ppm.Machine) bool { return bytes.Equal(a.AppendState(nil), b.AppendState(nil)) }

	for !same(alice, bob) {
		a, b, e := alice.Evaluate(in), bob.Evaluate(in), eve.Evaluate(in)
		steps := in.Steps(nil, a.Tau, b.Tau)
		eve.Learn(steps, e.Sigma1)
		bob.Learn(steps, b.Sigma1)
		used, _ := alice.Learn(steps, a.Sigma1)
		in.Advance(used)
	}
	fmt.Println("Eve has the state:", same(alice, eve))
	// Output: Eve has the state: false
}
