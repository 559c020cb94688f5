package attack

import (
	"errors"
	"slices"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

// A Verdict says how near an eavesdropper came. A guess succeeds if it is the
// PPM's state or its complement, which give the same secret, or if it has 98%
// of a lane's weights.
type Verdict struct {
	Success bool // her guess succeeded in every lane
	Exact   bool // and had no error at all, so that she has the secret
	Lanes   int  // in which her guess succeeded

	// These use the partners' state to choose among the candidates of an
	// [Ensemble], which she cannot do.
	Any   bool // every lane had a candidate that succeeded
	Whole bool // and those had the same number, as if she had not split the lanes
}

// rules are how one kind of state is compared.
type rules struct {
	errors  func(state, guess []int8) int
	allowed int // errors in a success
	overlap func(a, b []int8) float64
}

var ppmRules = rules{
	errors: func(state, guess []int8) int {
		d := hamming(state, guess)
		return min(d, len(state)-d)
	},
	overlap: StateOverlap,
}

func treeRules(p tpm.Params) rules {
	return rules{
		errors:  hamming,
		allowed: p.K * p.N / 50,
		overlap: func(a, b []int8) float64 { return WeightOverlap(a, b, p.N) },
	}
}

var errGuess = errors.New("attack: a guess differs in length from the state")

func (r rules) judge(s partners) (Verdict, error) {
	eves := s.guessers()
	if len(eves) == 0 {
		return Verdict{}, nil
	}
	states, _ := s.states()
	v, wins := Verdict{Exact: true, Any: true}, map[int]int{}
	for lane, eve := range eves {
		state, guess := states[lane], eve.Guess()
		if len(guess) != len(state) {
			return Verdict{}, errGuess
		}
		wrong := r.errors(state, guess)
		if v.Exact = v.Exact && wrong == 0; wrong <= r.allowed {
			v.Lanes++
		}
		candidates := slices.Values([][]int8{guess})
		if ensemble, ok := eve.(Ensemble); ok {
			candidates = ensemble.Candidates()
		}
		i, found := 0, false
		for c := range candidates {
			if len(c) != len(state) {
				return Verdict{}, errGuess
			}
			if r.errors(state, c) <= r.allowed {
				wins[i]++
				found, v.Whole = true, v.Whole || wins[i] == len(eves)
			}
			i++
		}
		v.Any = v.Any && found
	}
	v.Success = v.Lanes == len(eves)
	return v, nil
}
