package attack

import (
	"io"
	"math/bits"

	"github.com/neuralkx/neuralkx/internal/schedule"
	"github.com/neuralkx/neuralkx/kx/ppm"
)

type ppmPartners struct {
	params   ppm.Params
	seats    []seat
	dice     []io.Reader // by seat
	noSpare  bool
	rand     randomness
	a, b     *ppm.Machine
	schedule schedule.PPM
	agreed   bool // the agreement has ended, so that nobody draws again
	view     PPMView
	eves     []Eavesdropper[PPMView]
	lostWork int64 // of the eavesdroppers before the last draw
}

func newPPMPartners(p ppm.Params, seats []seat, noSpare bool, rand randomness) (_ *ppmPartners, err error) {
	s := &ppmPartners{params: p, seats: seats, noSpare: noSpare, rand: rand, view: PPMView{cancellation: rand.cancellation}}
	if s.view.Inputs, err = ppm.NewInputs(p, rand.inputs); err != nil {
		return nil, err
	}
	for _, seat := range seats {
		s.dice = append(s.dice, rand.diceOf(seat))
	}
	return s, s.draw()
}

// draw gives everyone a fresh start.
func (s *ppmPartners) draw() (err error) {
	if s.a, err = ppm.New(s.params, s.rand.partners); err != nil {
		return err
	}
	if s.b, err = ppm.New(s.params, s.rand.partners); err != nil {
		return err
	}
	s.lostWork, s.eves = s.work(), nil
	for i, seat := range s.seats {
		eve, err := seat.PPM(s.params, s.dice[i])
		if err != nil {
			return err
		}
		s.eves = append(s.eves, eve)
	}
	return nil
}

func (s *ppmPartners) batch() (p progress, err error) {
	v := &s.view
	a, b := s.a.Evaluate(v.Inputs), s.b.Evaluate(v.Inputs)
	v.A, v.B, v.Steps = a.Tau, b.Tau, v.Inputs.Steps(v.Steps[:0], a.Tau, b.Tau)
	v.Sent = append(v.Sent[:0], v.Inputs.Valid()...)
	used, over := s.a.Learn(v.Steps, a.Sigma1)
	s.b.Learn(v.Steps, b.Sigma1)
	for i, steps := range v.Steps {
		inUse := uint64(1)<<min(64, max(0, used-64*i)) - 1
		p.steps += bits.OnesCount64(steps & inUse)
		if s.noSpare {
			v.Sent[i], v.A[i], v.B[i], v.Steps[i] = v.Sent[i]&inUse, v.A[i]&inUse, v.B[i]&inUse, steps&inUse
		}
	}
	for _, eve := range s.eves {
		eve.Observe(v)
	}
	if over {
		p.rounds = 1
	}
	var stalled bool
	p.tagged, stalled = s.schedule.Next(v.Inputs.Rounds(), used, over)
	v.Inputs.Advance(used)
	if s.agreed = s.agreed || p.tagged && s.synced(); stalled && !s.agreed {
		err = s.draw()
	}
	return p, err
}

func (s *ppmPartners) synced() bool {
	var a, b [ppm.MaxG / 8]byte
	return string(s.a.AppendState(a[:0])) == string(s.b.AppendState(b[:0]))
}

func (s *ppmPartners) states() (a, b [][]int8) {
	return [][]int8{unpack(s.a.State(), s.params.G)}, [][]int8{unpack(s.b.State(), s.params.G)}
}

func (s *ppmPartners) guessers() [][]guesser {
	var all []guesser
	for _, eve := range s.eves {
		all = append(all, eve)
	}
	return [][]guesser{all}
}

func (s *ppmPartners) work() int64 { return s.lostWork + workOf(s.guessers()[0]) }
