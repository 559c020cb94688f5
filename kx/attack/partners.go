package attack

import (
	"io"

	"github.com/neuralkx/neuralkx/internal/schedule"
	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// partners are both sides of an agreement and those who listen to them. The
// sides share their inputs and skip the hashes, which is all that sets them
// apart from two kx.Exchanges.
type partners interface {
	// batch runs one, and reports the rounds that it ended and whether the
	// agreement would now send a tag.
	batch() (rounds int, tagged bool, err error)
	synced() bool
	// states returns what A and B hold, by lane.
	states() (a, b [][]int8)
	// guessers returns the eavesdroppers, by lane, if there is an attack.
	guessers() []guesser
}

type guesser interface{ Guess() []int8 }

// randomness is all that goes into one run.
type randomness struct {
	inputs        [32]byte
	partners, eve io.Reader
}

type ppmPartners struct {
	params   ppm.Params
	attack   *Attack
	rand     randomness
	a, b     *ppm.Machine
	schedule schedule.PPM
	view     PPMView
	eve      Eavesdropper[PPMView]
}

func newPPMPartners(p ppm.Params, attack *Attack, rand randomness) (_ partners, err error) {
	s := &ppmPartners{params: p, attack: attack, rand: rand}
	if s.view.Inputs, err = ppm.NewInputs(p, rand.inputs); err != nil {
		return nil, err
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
	if s.attack != nil {
		s.eve, err = s.attack.PPM(s.params, s.rand.eve)
	}
	return err
}

func (s *ppmPartners) batch() (rounds int, tagged bool, err error) {
	v := &s.view
	a, b := s.a.Evaluate(v.Inputs), s.b.Evaluate(v.Inputs)
	v.A, v.B, v.Steps = a.Tau, b.Tau, v.Inputs.Steps(v.Steps[:0], a.Tau, b.Tau)
	used, over := s.a.Learn(v.Steps, a.Sigma1)
	s.b.Learn(v.Steps, b.Sigma1)
	if s.eve != nil {
		s.eve.Observe(v)
	}
	if over {
		rounds = 1
	}
	tagged, stalled := s.schedule.Next(v.Inputs.Rounds(), used, over)
	v.Inputs.Advance(used)
	if stalled {
		err = s.draw()
	}
	return rounds, tagged, err
}

func (s *ppmPartners) synced() bool {
	var a, b [ppm.MaxG / 8]byte
	return string(s.a.AppendState(a[:0])) == string(s.b.AppendState(b[:0]))
}

func (s *ppmPartners) states() (a, b [][]int8) {
	return [][]int8{unpack(s.a.State(), s.params.G)}, [][]int8{unpack(s.b.State(), s.params.G)}
}

func (s *ppmPartners) guessers() []guesser {
	if s.eve == nil {
		return nil
	}
	return []guesser{s.eve}
}

type treePartners struct {
	params   tpm.Params
	source   *tpm.Source
	a, b     *tpm.Machine
	schedule schedule.VVTPM
	lane     tpm.Inputs
	view     LaneView
	eves     []Eavesdropper[LaneView]
}

func newTreePartners(p tpm.Params, attack *Attack, rand randomness) (_ partners, err error) {
	s := &treePartners{params: p}
	if s.source, err = tpm.NewSource(p, rand.inputs); err != nil {
		return nil, err
	}
	if s.a, err = tpm.New(p, rand.partners); err != nil {
		return nil, err
	}
	if s.b, err = tpm.New(p, rand.partners); err != nil {
		return nil, err
	}
	if attack != nil {
		s.eves = make([]Eavesdropper[LaneView], p.Lanes)
	}
	for i := range s.eves {
		if s.eves[i], err = attack.Lane(p, rand.eve); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *treePartners) batch() (rounds int, tagged bool, err error) {
	x := s.source.Next()
	a, b := s.a.Evaluate(x), s.b.Evaluate(x)
	s.a.Learn(x, a, b)
	s.b.Learn(x, a, b)
	for i, eve := range s.eves {
		s.lane = *x.Lane(i)
		s.view = LaneView{&s.lane, a, b}
		eve.Observe(&s.view)
	}
	return s.params.Batch, s.schedule.Next(s.params.L, s.params.Batch, a, b), nil
}

func (s *treePartners) synced() bool { return s.a.Equal(s.b) }

func (s *treePartners) states() (a, b [][]int8) {
	for lane := range s.params.Lanes {
		a, b = append(a, s.a.AppendWeights(nil, lane)), append(b, s.b.AppendWeights(nil, lane))
	}
	return a, b
}

func (s *treePartners) guessers() (all []guesser) {
	for _, eve := range s.eves {
		all = append(all, eve)
	}
	return all
}
