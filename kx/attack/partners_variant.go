package attack

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/neuralkx/neuralkx/kx/tpm"
)

// variantPartners run a VVTPM under a [Variant].
type variantPartners struct {
	*treePartners
	variant *Variant
	rand    *rand.Rand
	group   int // so many successive parties learn from each other

	choosers []Inputs  // by lane, if the variant has them
	fields   []float64 // by lane: what its chooser returned

	parties    []party
	evesInputs []*privateInputs // by listener, if the variant has registers
	heardB     tpm.Outputs
}

// A party is what one partner has in a batch, beside its machine.
type party struct {
	private *privateInputs // if the variant has registers
	x       *tpm.Inputs

	own       tpm.Outputs
	received  tpm.Outputs // own, as the other partners take it
	overheard tpm.Outputs // own, as the eavesdropper hears it
	peers     tpm.Outputs // equals own where the whole group seems to agree
}

func newVariantPartners(plain *treePartners, v *Variant, rule *ruleTable, rand *rand.Rand) (_ *variantPartners, err error) {
	p := plain.params
	outputs := func() tpm.Outputs { return make(tpm.Outputs, (p.Lanes*p.Batch+7)/8) }
	s := &variantPartners{treePartners: plain, variant: v, rand: rand, group: v.parties(), fields: make([]float64, p.Lanes), heardB: outputs()}
	if v.Tree {
		s.group = 2
	}
	if s.view.rule = rule; v.Outputs != nil {
		s.view.Noise = v.Outputs.Noise()
	}
	for range s.machines {
		s.parties = append(s.parties, party{received: outputs(), overheard: outputs(), peers: outputs()})
	}
	var lanes []int
	for lane := range p.Lanes {
		if lanes = append(lanes, lane); v.Inputs != nil {
			s.choosers = append(s.choosers, v.Inputs(p, rand))
		}
		if err := s.start(lane); err != nil {
			return nil, err
		}
	}
	if v.Register == nil {
		return s, nil
	}
	for i := range s.parties {
		if s.parties[i].private, err = newPrivateInputs(p, v, lanes...); err != nil {
			return nil, err
		}
	}
	s.evesInputs = make([]*privateInputs, len(s.listeners))
	for i, l := range s.listeners {
		if s.evesInputs[i], err = newPrivateInputs(p, v, l.lane); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// start applies [Variant.Start] to a lane.
func (s *variantPartners) start(lane int) error {
	if s.variant.Start == nil {
		return nil
	}
	for _, m := range s.machines[1:] {
		w := m.AppendWeights(nil, lane)
		s.variant.Start(s.params, s.machines[0].AppendWeights(nil, lane), w, s.rand)
		if int(slices.Min(w)) < -s.params.L || int(slices.Max(w)) > s.params.L {
			return fmt.Errorf("%w: Variant.Start gave a weight outside -L..L", ErrParameter)
		}
		m.SetWeights(lane, w)
	}
	return nil
}

func (s *variantPartners) batch() (progress, error) {
	public := s.source.Next()
	for lane, chooser := range s.choosers {
		s.fields[lane] = chooser.Choose(public.Lane(lane), InputView{s.machines, lane, s.view.cancellation})
	}
	for i := range s.parties {
		if s.view.Cancelled() {
			return progress{}, nil
		}
		p := &s.parties[i]
		if p.x = public; p.private != nil {
			p.x = p.private.load(public)
		}
		p.own = s.machines[i].Evaluate(p.x)
		s.send(p)
	}
	for i, m := range s.machines {
		if s.view.Cancelled() {
			return progress{}, nil
		}
		p := &s.parties[i]
		s.summarise(p.peers, p.own, i, func(peer *party) tpm.Outputs { return peer.received })
		s.view.rule.learn(m, p.x, p.own, p.peers, s.view.cancellation)
		if p.private != nil {
			for lane, r := range p.private.registers {
				r.Feed(p.own.At(lane) == p.peers.At(lane), m.Hidden()[lane])
			}
		}
	}
	s.eavesdrop(public)
	s.climb()
	return progress{rounds: s.params.Batch, steps: s.steps(s.parties[0].own, s.parties[0].peers), tagged: true}, nil
}

func (s *variantPartners) send(p *party) {
	if s.variant.Outputs == nil {
		p.received, p.overheard = p.own, p.own
		return
	}
	for i := range s.params.Lanes * s.params.Batch {
		received, overheard := s.variant.Outputs.Send(p.own.At(i), s.rand)
		setSign(p.received, i, received)
		setSign(p.overheard, i, overheard)
	}
}

// summarise makes one peer of the others in the group of party i: dst equals
// own where all their outputs do.
func (s *variantPartners) summarise(dst, own tpm.Outputs, i int, outputs func(*party) tpm.Outputs) {
	clear(dst)
	first := i - i%s.group
	for peer := first; peer < min(first+s.group, len(s.parties)); peer++ {
		if peer != i {
			for at, b := range outputs(&s.parties[peer]) {
				dst[at] |= b ^ own[at]
			}
		}
	}
	for at := range dst {
		dst[at] ^= own[at]
	}
}

// climb joins the groups of a tree in pairs, once each is synchronised.
func (s *variantPartners) climb() {
	if s.group >= len(s.machines) {
		return
	}
	for group := range slices.Chunk(s.machines, s.group) {
		if !allEqual(group) {
			return
		}
	}
	s.group *= 2
}

func (s *variantPartners) eavesdrop(public *tpm.Inputs) {
	v := &s.view
	v.A, v.B = s.parties[0].overheard, s.heardB
	s.summarise(v.B, v.A, 0, func(peer *party) tpm.Outputs { return peer.overheard })
	for i, l := range s.listeners {
		if v.Field = s.fields[l.lane]; s.evesInputs == nil {
			s.show(l, public)
			continue
		}
		private := s.evesInputs[i]
		x, tau, step := private.load(public), v.A.At(l.lane), v.A.At(l.lane) == v.B.At(l.lane)
		guesser, guessesHidden := l.Eavesdropper.(HiddenGuesser)
		var sigma tpm.Hidden
		if step && !guessesHidden {
			sigma = s.corrected(l.Guess(), x.Lane(l.lane), tau)
		}
		if s.show(l, x); step && guessesHidden {
			sigma = guesser.GuessHidden()
		}
		private.registers[0].Feed(step, sigma)
	}
}

// corrected returns the hidden units of weights w in the one round of x, with
// the weakest flipped unless their product is tau.
func (s *variantPartners) corrected(w []int8, x *tpm.Inputs, tau int) (sigma tpm.Hidden) {
	p := s.params
	if len(w) != p.K*p.N {
		return 0 // the verdict reports it
	}
	var fields [tpm.MaxK]int32
	for k := range p.K {
		if fields[k] = int32(localField(x.Unit(0, 0, k), w[k*p.N:][:p.N])); fields[k] <= 0 {
			sigma |= 1 << k
		}
	}
	return correct(sigma, fields[:p.K], tau)
}

// privateInputs are one party's own inputs for some lanes.
type privateInputs struct {
	k         int
	x         *tpm.Inputs
	lanes     []int
	registers []Register // one for each of lanes
}

func newPrivateInputs(p tpm.Params, v *Variant, lanes ...int) (*privateInputs, error) {
	source, err := tpm.NewSource(p, [32]byte{}) // only its memory is used
	if err != nil {
		return nil, err
	}
	in := &privateInputs{k: p.K, x: source.Next(), lanes: lanes}
	for range lanes {
		in.registers = append(in.registers, v.Register(p))
	}
	return in, nil
}

func (in *privateInputs) load(public *tpm.Inputs) *tpm.Inputs {
	for i, lane := range in.lanes {
		for k := range in.k {
			copy(in.x.Unit(0, lane, k), public.Unit(0, lane, k))
		}
		in.registers[i].Load(in.x.Lane(lane))
	}
	return in.x
}
