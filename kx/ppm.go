package kx

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/neuralkx/neuralkx/internal/isa"
	"github.com/neuralkx/neuralkx/internal/schedule"
	"github.com/neuralkx/neuralkx/kx/ppm"
)

var defaultPPM = ppm.Params{G: 256, N: 4}

// ppmAttempts is how often the partners may start from fresh states. An attempt
// ends after schedule.Stall batches.
const ppmAttempts = 32

// PPM returns the agreement of two permutation parity machines. A zero field
// of p takes its default: G = 256, N = 4.
func PPM(p ppm.Params) (KeyAgreement, error) {
	return newPPM(ppm.Params{G: cmp.Or(p.G, defaultPPM.G), N: cmp.Or(p.N, defaultPPM.N)})
}

// DefaultPPM returns the agreement "ppm:g=256,n=4".
func DefaultPPM() KeyAgreement { return defaultPPMAgreement }

var defaultPPMAgreement = newValidPPM(defaultPPM)

func newPPM(p ppm.Params) (KeyAgreement, error) {
	if err := p.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrParameter, err)
	}
	return newValidPPM(p), nil
}

func newValidPPM(p ppm.Params) ppmAgreement {
	return ppmAgreement{
		params: p,
		name:   fmt.Sprintf("ppm:g=%d,n=%d", p.G, p.N),
		limits: Limits{Messages: ppmAttempts * schedule.Stall, MessageBytes: mutualMessageBytes(p.BatchRounds() / 8)},
	}
}

type ppmAgreement struct {
	params ppm.Params
	name   string
	limits Limits
}

func (a ppmAgreement) Name() string       { return a.name }
func (a ppmAgreement) Limits() Limits     { return a.limits }
func (a ppmAgreement) Params() ppm.Params { return a.params }

func (a ppmAgreement) Start(role Role, seed [32]byte, rand io.Reader) (Exchange, error) {
	l, err := startPPMLearner(a.params, seed, rand)
	if err != nil {
		return nil, err
	}
	return newMutual(l, role, seed, a.limits)
}

// idlePPMLearners holds learners that release has erased. The default agreement
// runs in every full handshake, and a new learner for each would be 7 kB of garbage.
var idlePPMLearners sync.Pool

func startPPMLearner(p ppm.Params, seed [32]byte, rand io.Reader) (*ppmLearner, error) {
	if l, ok := idlePPMLearners.Get().(*ppmLearner); ok && l.params == p && l.set == isa.Current() {
		l.rand = rand
		l.inputs.Restart(seed)
		return l, l.machine.Randomize(rand)
	}
	return newPPMLearner(p, seed, rand)
}

func newPPMLearner(p ppm.Params, seed [32]byte, rand io.Reader) (l *ppmLearner, err error) {
	l = &ppmLearner{params: p, set: isa.Current(), rand: rand, peer: make(ppm.Bits, p.BatchRounds()/64)}
	if l.machine, err = ppm.New(p, rand); err != nil {
		return nil, err
	}
	l.inputs, err = ppm.NewInputs(p, seed)
	return l, err
}

type ppmLearner struct {
	params   ppm.Params
	set      isa.Set // whose kernels machine and inputs use
	machine  *ppm.Machine
	inputs   *ppm.Inputs
	rand     io.Reader
	schedule schedule.PPM

	own  ppm.Outputs
	peer ppm.Bits
}

func (l *ppmLearner) batchBytes() int { return 8 * len(l.peer) }

func (l *ppmLearner) appendOutputs(dst []byte) []byte {
	l.own = l.machine.Evaluate(l.inputs)
	for _, word := range l.own.Tau {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

func (l *ppmLearner) learn(peer []byte) (compare bool, err error) {
	for i := range l.peer {
		l.peer[i] = binary.LittleEndian.Uint64(peer[8*i:])
	}
	steps := l.inputs.Steps(l.peer[:0], l.own.Tau, l.peer)
	used, over := l.machine.Learn(steps, l.own.Sigma1)
	l.inputs.Advance(used)
	compare, redraw := l.schedule.Next(l.inputs.Rounds(), used, over)
	if redraw {
		err = l.machine.Randomize(l.rand)
	}
	return compare, err
}

func (l *ppmLearner) appendState(dst []byte) []byte { return l.machine.AppendState(dst) }

func (l *ppmLearner) release() {
	l.erase()
	idlePPMLearners.Put(l)
}

// erase leaves nothing of the run: no state, input, output or key.
func (l *ppmLearner) erase() {
	l.machine.Erase()
	l.inputs.Erase()
	clear(l.peer)
	l.rand, l.schedule, l.own = nil, schedule.PPM{}, ppm.Outputs{}
}
