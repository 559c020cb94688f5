// This is nkxlab with a variant and an attack of its own. The tests build it as
// a separate module.
package main

import (
	"io"
	"math/rand/v2"

	"github.com/neuralkx/neuralkx/cmd/nkxlab/lab"
	"github.com/neuralkx/neuralkx/kx/attack"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

func main() {
	lab.Main(lab.Catalog{
		Variants: []lab.Variant{
			{Name: "stride", Axis: "size of a learning step", Apply: stride},
			{Name: "tilt", Axis: "share of inputs forced to +1", Apply: func(v *attack.Variant, share float64) error {
				v.Inputs = func(p tpm.Params, rand *rand.Rand) attack.Inputs { return tilted{p, rand, share} }
				return nil
			}},
			{Name: "inverted", Axis: "1 to send every output inverted", Apply: func(v *attack.Variant, on float64) error {
				if on != 0 {
					v.Outputs = inverted{}
				}
				return nil
			}},
		},
		Attacks: []lab.Attack{{Name: "stubborn", Settings: lab.Settings{"unit": 0}, Make: newStubborn}},
	})
}

// stride is a learning rule: the random walk, with longer steps.
func stride(v *attack.Variant, size float64) error {
	v.Rule = func(w, x, sigma, tau int) int {
		if sigma != tau {
			return w
		}
		return w + int(size)*x
	}
	return nil
}

// tilted inputs are +1 more often than -1.
type tilted struct {
	tpm.Params
	rand  *rand.Rand
	share float64
}

func (t tilted) Choose(x *tpm.Inputs, _ attack.InputView) (field float64) {
	for round := range x.Rounds() {
		for k := range t.K {
			for j := range t.N {
				if t.rand.Float64() < t.share {
					x.Unit(round, 0, k)[j/8] &^= 1 << (j % 8)
				}
			}
		}
	}
	return 0
}

// inverted outputs fool only an eavesdropper who ignores Noise.
type inverted struct{}

func (inverted) Send(tau int, _ *rand.Rand) (received, overheard int) { return tau, -tau }
func (inverted) Noise() attack.Noise                                  { return attack.Noise{A: 1, B: 1} }

// A stubborn eavesdropper blames every wrong output on the same hidden unit.
type stubborn struct {
	*tpm.Machine
	unit int
}

func newStubborn(s lab.Settings) (attack.Attack, error) {
	return attack.Attack{Machines: 1, Lane: func(p tpm.Params, rand io.Reader) (attack.Eavesdropper[attack.LaneView], error) {
		m, err := tpm.NewEnsemble(p, 1, rand)
		return stubborn{m, int(s["unit"]) % p.K}, err
	}}, nil
}

func (s stubborn) Observe(v *attack.LaneView) {
	own := s.Evaluate(v.Inputs)
	for round := range v.Inputs.Rounds() {
		if tau, _ := v.Output(round); tau != own.At(round) {
			s.Hidden()[round] ^= 1 << s.unit
		}
	}
	v.Learn(s.Machine) // by whichever rule the partners use
}

func (s stubborn) Guess() []int8 { return s.AppendWeights(nil, 0) }
