package attack_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/attack"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

func successes(name string, a attack.Attack, runs int) (n int) {
	agreement, err := kx.Parse(name)
	if err != nil {
		log.Fatal(err)
	}
	e, err := attack.NewExperiment(agreement, &a)
	if err != nil {
		log.Fatal(err)
	}
	err = e.Repeat(context.Background(), 1, runs, func(r attack.Result) {
		if r.Success {
			n++
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	return n
}

func Example() {
	fmt.Println(successes("ppm", attack.Probabilistic(), 20), "of 20")
	// Output: 20 of 20
}

// A credulous eavesdropper takes every hidden unit to equal the output.
type credulous struct{ *tpm.Machine }

func (c credulous) Observe(v *attack.LaneView) {
	for round := range v.Inputs.Rounds() {
		tau, _ := v.Output(round)
		c.Hidden()[round] = tpm.Hidden(tau >> 1) // all bits set for -1
	}
	c.Learn(v.Inputs, v.A, v.B)
}

func (c credulous) Guess() []int8 { return c.AppendWeights(nil, 0) }

// An attack of one's own. It breaks a machine with one hidden unit.
func ExampleEavesdropper() {
	a := attack.Attack{
		Name: "credulous", Machines: 1,
		Lane: func(p tpm.Params, rand io.Reader) (attack.Eavesdropper[attack.LaneView], error) {
			m, err := tpm.NewEnsemble(p, 1, rand)
			return credulous{m}, err
		},
	}
	fmt.Println(successes("tpm:k=1,l=3,batch=1", a, 100) > 90, successes("tpm:k=3,l=3,batch=1", a, 100))
	// Output: true 0
}
