package attack

import (
	"cmp"
	"context"
	"slices"
)

// A Point is one moment of a run.
type Point struct {
	Round    int   // as in [Result.Rounds]
	Partners Order // between A and B, or the last party of a group
	Eve      Order // between A and the guess; zero without an attack
}

// An Order holds the order parameters of two machines, over all lanes.
type Order struct {
	Overlap  float64 // the share of equal bits of PPMs, or the mean cosine of hidden units
	Distance float64 // the Frobenius norm of their difference
}

// Trace follows the same run as [Experiment.Run]. It yields the start, a point
// whenever every more rounds have passed, and the end. It ends after the given
// rounds, or if that is 0 when the partners synchronise, and in either case at
// the partners' limit.
func (e *Experiment) Trace(ctx context.Context, seed uint64, run, rounds, every int, yield func(Point)) error {
	s, err := e.start(newRandomness(ctx, seed, run), e.seats)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	for round, due, batches := 0, 0, 0; ; batches++ {
		last := batches >= e.maxBatches() || rounds > 0 && round >= rounds || rounds == 0 && batches > 0 && s.synced()
		if last || round >= due {
			p, err := e.rules.measure(s)
			if err != nil {
				return err
			}
			p.Round, due = round, round+max(every, 1)
			yield(p)
		}
		if last {
			return nil
		}
		p, err := s.batch()
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		round += p.rounds
	}
}

func (r rules) measure(s partners) (p Point, err error) {
	lanesA, lanesB := s.states()
	a := slices.Concat(lanesA...)
	order := func(b []int8) Order { return Order{r.overlap(a, b), distance(a, b)} }
	p.Partners = order(slices.Concat(lanesB...))
	var guess []int8
	for lane, eves := range s.guessers() {
		nearest, _, err := r.nearest(lanesA[lane], eves)
		if err != nil {
			return Point{}, err
		}
		guess = append(guess, nearest...)
	}
	if guess != nil {
		p.Eve = order(guess)
	}
	return p, nil
}
