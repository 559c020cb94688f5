package attack

import (
	"fmt"
	"io"

	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// MaxMachines bounds the budget of an attack.
const MaxMachines = 1 << 20

// Simple learns like a partner, with A's output in place of its own.
func Simple() Attack { return imitate("simple", 1, tactic{}) }

// Geometric is [Simple], but where its output is not A's, it first flips the
// hidden unit whose local field is nearest the threshold.
func Geometric() Attack { return imitate("geometric", 1, tactic{correct: true}) }

// Majority runs m geometric attackers who adopt their commonest hidden units.
// On a PPM they do so at every step, as its paper has it. On a lane they vote at
// every second step after the first hundred, which keeps them from merging.
func Majority(m int) Attack {
	a := imitate("majority", m, tactic{correct: true, voteFrom: 100, voteEvery: 2})
	a.PPM = MajorityAlways(m).PPM
	return a
}

// MajorityAlways is [Majority] with a vote at every step, as both papers
// describe it.
func MajorityAlways(m int) Attack {
	return imitate("majority-always", m, tactic{correct: true, voteEvery: 1})
}

// LaneByLane spends m independent geometric attackers on each lane, and picks
// for each lane the one that has lately predicted A's outputs best.
func LaneByLane(m int) Attack {
	a := imitate("lane-by-lane", m, tactic{correct: true})
	a.PPM = nil
	return a
}

// Genetic breeds up to m machines on each lane. While there is room, each
// splits into one for every choice of hidden units that gives A's output.
// Otherwise those die that predicted fewer than u of the last v learning steps.
// The usual values are u = 10 and v = 20.
func Genetic(m, u, v int) Attack {
	a := Attack{Name: "genetic", Machines: m, invalid: checkBudget(m)}
	if u < 0 || u > v || v < 1 || v > maxHistory {
		a.invalid = fmt.Errorf("%w: u=%d and v=%d must have 0 <= u <= v and 1 <= v <= %d", ErrParameter, u, v, maxHistory)
	}
	a.Lane = func(p tpm.Params, rand io.Reader) (Eavesdropper[LaneView], error) {
		return newPopulation(p, m, u, v, rand)
	}
	return a
}

// Probabilistic keeps a distribution for each of A's state bits or weights,
// and applies Bayes' rule to A's outputs. On a PPM it is the attack of Seoane
// and Ruttor (2012). On a lane it solves for the frozen weights of each batch
// by approximate message passing.
func Probabilistic() Attack {
	return Attack{Name: "probabilistic", Machines: 1, PPM: newStateBelief, Lane: newWeightBelief, beliefs: true}
}

// A tactic is how machines that imitate a partner choose their hidden units.
type tactic struct {
	correct             bool // geometrically
	voteFrom, voteEvery int  // in learning steps; never if voteEvery is 0
}

func (t tactic) votes(step int) bool {
	return t.voteEvery > 0 && step >= t.voteFrom && step%t.voteEvery == 0
}

func imitate(name string, m int, t tactic) Attack {
	return Attack{
		Name: name, Machines: m, invalid: checkBudget(m),
		PPM: func(p ppm.Params, rand io.Reader) (Eavesdropper[PPMView], error) {
			return newPPMImitators(p, m, t, rand)
		},
		Lane: func(p tpm.Params, rand io.Reader) (Eavesdropper[LaneView], error) {
			return newLaneImitators(p, m, t, rand)
		},
	}
}

func checkBudget(m int) error {
	if m < 1 || m > MaxMachines {
		return fmt.Errorf("%w: m=%d is outside 1 to %d", ErrParameter, m, MaxMachines)
	}
	return nil
}
