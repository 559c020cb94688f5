package attack

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

// A Variant changes the partners' protocol, in the laboratory only. Its parts
// combine freely, and the zero Variant is the agreement itself. Its functions
// may be called from many goroutines; their rand is the partners' secret.
type Variant struct {
	// Start changes the drawn weights of one lane of a partner other than A,
	// given A's. They must stay within -L..L.
	Start func(p tpm.Params, a, other []int8, rand *rand.Rand)
	// Inputs makes what chooses the public inputs of one lane.
	Inputs func(p tpm.Params, rand *rand.Rand) Inputs
	// Register makes what holds one party's private inputs for one lane. Each
	// eavesdropper gets one too. It needs a batch of 1.
	Register func(p tpm.Params) Register
	// Outputs carries the outputs between the partners.
	Outputs Outputs
	// Rule replaces the agreement's learning rule.
	Rule Rule

	// Parties, from 2 to [MaxParties], share the key; 0 means 2. They learn
	// when all their outputs are equal. The eavesdropper follows A.
	Parties int
	// Tree has the parties synchronise in pairs first, then pairs of pairs, and
	// so on. A level begins when all groups of the one before are synchronised.
	Tree bool

	// NoSpareOutputs is the one variant of the PPM. The outputs of a batch that
	// come after the buffer has filled are not sent, as in the PPM paper.
	NoSpareOutputs bool
}

// MaxParties bounds [Variant.Parties].
const MaxParties = 64

// Inputs chooses the inputs of one lane, which everybody then sees.
type Inputs interface {
	// Choose overwrites the random inputs of a batch, through x.Unit(round, 0, k).
	// It returns [LaneView.Field].
	Choose(x *tpm.Inputs, v InputView) (field float64)
}

// An InputView is what the partners know of a lane when they choose its inputs.
type InputView struct {
	machines []*tpm.Machine
	lane     int
	cancellation
}

// Weights returns a copy of those of a party. A is number 0.
func (v InputView) Weights(party int) []int8 { return v.machines[party].AppendWeights(nil, v.lane) }

// A Register holds inputs of one lane that only its owner knows. Calls
// alternate, Load first.
type Register interface {
	// Load overwrites the public inputs of a round with the owner's, through
	// x.Unit(0, 0, k).
	Load(x *tpm.Inputs)
	// Feed tells whether that round was a learning step, and if so, the owner's
	// hidden units.
	Feed(step bool, sigma tpm.Hidden)
}

// Outputs is the channel for the partners' outputs.
type Outputs interface {
	// Send returns what the other partners take the output tau for, and what
	// the eavesdropper hears. All three are +1 or -1.
	Send(tau int, rand *rand.Rand) (received, overheard int)
	// Noise is what the eavesdropper knows of the channel.
	Noise() Noise
}

// A Rule returns weight w after a learning step, given its input x, its hidden
// unit sigma and the output tau. The result is then held within -L..L. A Rule is
// tabulated once, so it must depend on its arguments alone.
type Rule func(w, x, sigma, tau int) int

func (v *Variant) parties() int { return cmp.Or(v.Parties, 2) }

// changesTree reports whether a VVTPM would differ from the agreement.
func (v *Variant) changesTree() bool {
	return v.Start != nil || v.Inputs != nil || v.Register != nil || v.Outputs != nil || v.Rule != nil || v.parties() != 2
}

func (v *Variant) checkTree(p tpm.Params) error {
	switch {
	case v.NoSpareOutputs:
		return fmt.Errorf("%w: only a PPM has spare outputs", ErrParameter)
	case v.parties() < 2 || v.parties() > MaxParties:
		return fmt.Errorf("%w: %d parties are outside 2 to %d", ErrParameter, v.Parties, MaxParties)
	case v.Register != nil && p.Batch != 1:
		return fmt.Errorf("%w: inputs that follow the hidden units, as with feedback, need batch=1", ErrParameter)
	}
	return nil
}
