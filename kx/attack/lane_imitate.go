package attack

import (
	"io"
	"iter"
	"math/bits"
	"slices"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

// laneImitators are the simple, geometric, majority and lane-by-lane attacks.
type laneImitators struct {
	tactic
	machines
	k     int
	steps int

	misses []float32 // by machine: wrong predictions, the old ones faded
	fade   float32
	tally  []int // by choice of hidden units
}

// memory is the least number of steps over which predictions are remembered.
const memory = 64

func newLaneImitators(p tpm.Params, m int, t tactic, rand io.Reader) (*laneImitators, error) {
	ensemble, err := tpm.NewEnsemble(p, m, rand)
	if err != nil {
		return nil, err
	}
	return &laneImitators{
		tactic: t, machines: machines{ensemble}, k: p.K,
		misses: make([]float32, m),
		fade:   1 - 1/float32(max(memory, p.Batch/2)),
		tally:  make([]int, 1<<p.K),
	}, nil
}

func (e *laneImitators) Observe(v *LaneView) {
	if !hasStep(v) {
		return
	}
	_, fields := e.EvaluateFields(v.Inputs)
	m := e.Lanes()
	for round := range v.Inputs.Rounds() {
		tau, step := v.Output(round)
		if !step {
			continue
		}
		hidden := e.Hidden()[round*m:][:m]
		if e.correct {
			e.correctAll(hidden, fields[round*m*e.k:], tau)
		}
		if e.votes(e.steps) {
			e.vote(hidden)
		}
		e.steps++
	}
	e.Learn(v.Inputs, v.A, v.B)
}

func (e *laneImitators) correctAll(hidden []tpm.Hidden, fields []int32, tau int) {
	for i, h := range hidden {
		miss := misses(h, tau)
		hidden[i] = h ^ miss<<weakest(fields[i*e.k:][:e.k])
		// The constant keeps a perfect record out of the slow subnormal numbers.
		e.misses[i] = e.misses[i]*e.fade + float32(miss) + 1e-9
	}
}

func (e *laneImitators) vote(hidden []tpm.Hidden) {
	clear(e.tally)
	for _, h := range hidden {
		e.tally[h]++
	}
	winner := tpm.Hidden(slices.Index(e.tally, slices.Max(e.tally)))
	for i := range hidden {
		hidden[i] = winner
	}
}

func (e *laneImitators) Guess() []int8 {
	return e.AppendWeights(nil, slices.Index(e.misses, slices.Min(e.misses)))
}

// machines are an attacker's candidates for one lane.
type machines struct{ *tpm.Machine }

func (m machines) Candidates() iter.Seq[[]int8] {
	return func(yield func([]int8) bool) {
		var w []int8
		for i := range m.Lanes() {
			if w = m.AppendWeights(w[:0], i); !yield(w) {
				return
			}
		}
	}
}

func hasStep(v *LaneView) bool {
	for round := range v.Inputs.Rounds() {
		if _, step := v.Output(round); step {
			return true
		}
	}
	return false
}

// misses is 1 if the product of the hidden units is not tau, and else 0.
func misses(h tpm.Hidden, tau int) uint8 { return uint8(bits.OnesCount8(h)^tau>>1) & 1 }

// weakest is the first hidden unit whose field is nearest the threshold, which
// lies between 0 and 1. It has no branch, as none could be predicted.
func weakest(fields []int32) uint8 {
	least := int32(1<<31 - 1)
	for k, h := range fields {
		least = min(least, max(h-1, -h)*tpm.MaxK+int32(k))
	}
	return uint8(least) % tpm.MaxK
}
