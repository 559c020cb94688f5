// Package attack simulates eavesdroppers on the neural key agreements.
//
// An [Experiment] runs two partners of its own making, on the machines that
// the agreements use, and shows an [Eavesdropper] the inputs and the outputs
// that they exchange. Nothing here touches a network. In package conn the
// inputs are secret and the outputs encrypted, so these attacks measure what
// the neural secret is worth once everything around it has failed.
//
// docs/papers.md has the results; cmd/nkxlab is the command.
package attack

import (
	"errors"
	"io"
	"iter"

	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// An Eavesdropper follows one run of a PPM, or one lane of a VVTPM. View is
// [PPMView] or [LaneView].
type Eavesdropper[View any] interface {
	// Observe takes the next batch, which it must neither change nor retain.
	Observe(v *View)
	// Guess is her best estimate of what partner A holds after that batch:
	// the G state bits, or the weights in the order of [tpm.Machine.SetWeights].
	Guess() []int8
}

// An Ensemble is an [Eavesdropper] with many candidates for her guess.
// [Result.Any] tells whether one was right, whichever she picked.
type Ensemble interface {
	Candidates() iter.Seq[[]int8]
}

// A PPMView is the public part of one batch of inner rounds.
type PPMView struct {
	Inputs *ppm.Inputs
	A, B   ppm.Bits // the partners' outputs τ
	Steps  ppm.Bits // the rounds in which those are equal
}

// A LaneView is the public part of one batch of one lane.
type LaneView struct {
	Inputs *tpm.Inputs // every lane of a machine reads this lane's inputs
	A, B   tpm.Outputs // of the whole batch, by Inputs.Index
}

// Output returns partner A's output in a round, and whether B's equals it,
// which makes the round a learning step.
func (v *LaneView) Output(round int) (tau int, step bool) {
	i := v.Inputs.Index(round, 0)
	return v.A.At(i), v.A.At(i) == v.B.At(i)
}

// An Attack makes eavesdroppers. Either function is nil if the attack does not
// apply to that machine. Both may be called from many goroutines, and get
// randomness that is independent of the partners'.
type Attack struct {
	Name     string
	Machines int // the budget for each lane

	// PPM is called at the start, and whenever stalled partners start afresh.
	PPM func(p ppm.Params, rand io.Reader) (Eavesdropper[PPMView], error)
	// Lane is called once for each lane. Lanes are independent, so that
	// attacking them one by one loses nothing.
	Lane func(p tpm.Params, rand io.Reader) (Eavesdropper[LaneView], error)

	beliefs bool  // she keeps a distribution for each weight, which costs more
	invalid error // for NewExperiment to report
}

// ErrParameter reports an attack or an experiment outside its limits.
var ErrParameter = errors.New("attack: invalid parameter")
