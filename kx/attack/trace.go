package attack

import (
	"context"
	"slices"
)

// A Point is one moment of a run.
type Point struct {
	Round    int   // as in [Result.Rounds]
	Partners Order // between A and B
	Eve      Order // between A and the guess; zero without an attack
}

// An Order holds the order parameters of two machines, over all lanes.
type Order struct {
	Overlap  float64 // [StateOverlap] or [WeightOverlap]
	Distance float64 // [Distance]
}

// Trace follows the same run as [Experiment.Run]. It yields the start, a point
// whenever every more rounds have passed, and the end. It ends after the given
// rounds, or if that is 0 when the partners synchronise, and in either case at
// the agreement's limit on messages.
func (e *Experiment) Trace(ctx context.Context, seed uint64, run, rounds, every int, yield func(Point)) error {
	s, err := e.start(newRandomness(seed, run))
	if err != nil {
		return err
	}
	for round, due, batches := 0, 0, 0; ; batches++ {
		last := batches+2 >= e.limits.Messages || rounds > 0 && round >= rounds || rounds == 0 && batches > 0 && s.synced()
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
		if err := ctx.Err(); err != nil {
			return err
		}
		n, _, err := s.batch()
		if err != nil {
			return err
		}
		round += n
	}
}

func (r rules) measure(s partners) (p Point, err error) {
	lanesA, lanesB := s.states()
	a := slices.Concat(lanesA...)
	order := func(b []int8) Order { return Order{r.overlap(a, b), Distance(a, b)} }
	p.Partners = order(slices.Concat(lanesB...))
	var guess []int8
	for lane, eve := range s.guessers() {
		if guess = append(guess, eve.Guess()...); len(guess) != (lane+1)*len(lanesA[0]) {
			return Point{}, errGuess
		}
	}
	if guess != nil {
		p.Eve = order(guess)
	}
	return p, nil
}
